package uninject

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// addDaemon adds the rest of the daemon's fields, since it is the one container that may be replaced.
func (e effects) addDaemon(written *corev1.Container) {
	c := written.DeepCopy()
	e[daemonKey] = c.Name
	e[key{daemonOwner, field, "command"}] = statsFlag.ReplaceAllString(strings.Join(essentialCommands(slices.Concat(c.Command, c.Args)), "\n"), "$1")
	// Ours must not have more of these than theirs.
	e[key{daemonOwner, field, privilege}] = fmt.Sprint(isPrivileged(c))
	for _, amounts := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
		maps.DeleteFunc(amounts, func(name corev1.ResourceName, _ apiresource.Quantity) bool { return facts.IsNetworkResource(name) })
	}
	e[key{daemonOwner, field, "resources"}] = asJSON(c.Resources)

	c.Command, c.Args, c.Env, c.VolumeMounts = nil, nil, nil, nil
	if sc := c.SecurityContext; sc != nil {
		if sc.Privileged = nil; sc.Capabilities != nil && len(sc.Capabilities.Drop) == 0 {
			sc.Capabilities = nil
		}
		if *sc == (corev1.SecurityContext{}) {
			c.SecurityContext = nil
		}
	}
	// The API server has filled these in where the template comes from a cluster.
	if c.TerminationMessagePath == corev1.TerminationMessagePathDefault && c.TerminationMessagePolicy == corev1.TerminationMessageReadFile {
		c.TerminationMessagePath, c.TerminationMessagePolicy = "", ""
	}
	if p := c.StartupProbe; p != nil {
		p.SuccessThreshold = 0 // It can only be 1.
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(asJSON(c)), &fields) // It has just been encoded.
	delete(fields, "name")
	for name, value := range fields {
		e[key{daemonOwner, field, name}] = string(value)
	}
}

var (
	// statsFlag only has the daemon write counters for the exporter, so ours may add it.
	statsFlag  = regexp.MustCompile(` --nic_metric_directory=/tmp(\s|$)`)
	commandEnd = regexp.MustCompile(`[\n;]|&&?`)
	// shellBoilerplate matches a command that only prepares the shell, logs, or passes a signal on.
	shellBoilerplate = regexp.MustCompile(`^(set -[a-z]+|chmod (755|\+x) \S+|echo [^>|(\x60]*|trap \w+ \w+|\w+\(\) \{|\}|if \[ -n \S+ \]|then|fi|\w+=\$!|(kill -TERM|wait) "?\$\w+"?|exit 0)$`)
)

// essentialCommands returns the commands that a command line runs, without the shell that wraps them. Everyone wraps the daemon
// in a script of their own, and any command that is not known to be harmless counts as work.
func essentialCommands(argv []string) []string {
	if len(argv) == 0 || !slices.Contains([]string{"sh", "bash"}, path.Base(argv[0])) {
		return []string{strings.Join(argv, " ")}
	}
	if len(argv) < 3 || argv[1] != "-c" {
		return []string{strings.Join(argv[1:], " ")}
	}
	script := strings.NewReplacer("\\\n", " ", `"$@"`, strings.Join(argv[min(4, len(argv)):], " ")).Replace(argv[2])
	commands := list.Map(commandEnd.Split(script, -1), func(command string) string {
		return strings.TrimPrefix(strings.Join(strings.Fields(command), " "), "exec ")
	})
	return list.Filter(commands, func(command string) bool {
		return command != "" && command[0] != '#' && !shellBoilerplate.MatchString(command)
	})
}
