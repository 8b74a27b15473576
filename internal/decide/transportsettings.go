package decide

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/facts"
)

var (
	// statementPattern finds `unset NAME`, `NAME=VALUE` and `NAME=${NAME:-VALUE}` in a shell script.
	statementPattern = regexp.MustCompile(`(?:^|[\s;&"'])(unset\s+)?(NCCL_NET_PLUGIN|NCCL_NET|NCCL_IB_DISABLE|LD_LIBRARY_PATH)\b(=\\?["']?(?:\$\{\w+:?-([^}]*)\}|([^\s;&"'\\]*)))?`)
	// remarkPattern finds a comment, and an echo that goes to no file, pipe or command substitution.
	remarkPattern = regexp.MustCompile(`(?m)(^|\s)#.*|\becho [^\n;&|>)\x60]*(;|&&|$)`)
	sourcePattern = regexp.MustCompile(`[\s;&](source|\.)\s+\S`)
)

// variableSetting is a container's word on one of NCCL's variables.
type variableSetting struct {
	value string
	// known is false for a value that comes from a reference.
	set, known bool
}

// transportSettings are a container's variables that choose the transport. What its command line assigns wins over env.
type transportSettings struct {
	transport, plugin, ibDisable variableSetting
	// libraryPath is the container's own directories that come before those that wiring adds.
	libraryPath string
	// replacedPath is set if the command line leaves LD_LIBRARY_PATH with nothing of what it had.
	replacedPath variableSetting
}

func transportSettingsOf(c facts.Container) (all transportSettings) {
	settings := map[string]*variableSetting{TransportVariable: &all.transport, netPluginVariable: &all.plugin, ibDisableVariable: &all.ibDisable}
	for name, s := range settings {
		s.value, s.known = c.LiteralEnv(name)
		s.set = c.HasEnv(name)
	}
	all.libraryPath, _ = c.LiteralEnv(facts.LibraryPathVariable)
	script := strings.Join(slices.Concat(c.Command, c.Args), "\n")
	if !strings.Contains(script, "NCCL_") && !strings.Contains(script, facts.LibraryPathVariable) {
		return all
	}
	script, _ = c.Expand(script, len(c.Env))
	script = remarkPattern.ReplaceAllString(script, " ")
	for _, match := range statementPattern.FindAllStringSubmatch(script, 100) {
		// A script that passes a value on has chosen nothing.
		assigns, isLiteral := match[3] != "", match[3] != "" && !strings.ContainsAny(match[3], "$`")
		switch unset, s, fallback, value := match[1] != "", settings[match[2]], match[4], match[5]; {
		case s == nil && (unset || assigns):
			// What a script appends to the variable comes after the plugin's directory.
			ahead, _, _ := strings.Cut(value, facts.LibraryPathVariable)
			all.libraryPath, all.replacedPath = ahead+":"+all.libraryPath, variableSetting{value, unset || isLiteral, true}
		case s == nil:
		case unset:
			*s = variableSetting{}
		case fallback != "" && !s.set:
			*s = variableSetting{fallback, true, true}
		case isLiteral:
			*s = variableSetting{value, true, true}
		}
	}
	// A file that is sourced later may put the plugin back, as Google's profiles do.
	if all.replacedPath.set && sourcePattern.MatchString(script[strings.LastIndex(script, facts.LibraryPathVariable):]) {
		all.replacedPath = variableSetting{}
	}
	return all
}
