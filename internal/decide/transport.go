package decide

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

const (
	// TransportVariable makes NCCL fail if the transport that it names does not start.
	TransportVariable = "NCCL_NET"
	netPluginVariable = "NCCL_NET_PLUGIN"
	ibDisableVariable = "NCCL_IB_DISABLE"
)

// otherPlugins are in the paths of the net plugins that common images bring: HPC-X's two, and AWS's.
var otherPlugins = []string{"nccl_rdma_sharp_plugin", "nccl_spectrum-x_plugin", "ofi-nccl", "ofi_nccl"}

var (
	// statementPattern finds `unset NAME`, `NAME=VALUE` and `NAME=${NAME:-VALUE}` in a shell script.
	statementPattern = regexp.MustCompile(`(?:^|[\s;&"'])(unset\s+)?(NCCL_NET_PLUGIN|NCCL_NET|NCCL_IB_DISABLE|LD_LIBRARY_PATH)\b(=\\?["']?(?:\$\{\w+:?-([^}]*)\}|([^\s;&"'\\]*)))?`)
	commentPattern   = regexp.MustCompile(`(?m)(^|\s)#.*`)
)

// variableSetting is a container's word on one of NCCL's variables.
type variableSetting struct {
	value string
	// known is false for a value that comes from a reference.
	set, known bool
}

// transportSettingsOf reads the variables that choose the transport. What the command line assigns wins over env.
func transportSettingsOf(c facts.Container) (transport, plugin, ibDisable variableSetting, libraryPath string) {
	settings := map[string]*variableSetting{TransportVariable: &transport, netPluginVariable: &plugin, ibDisableVariable: &ibDisable}
	for name, s := range settings {
		s.value, s.known = c.LiteralEnv(name)
		s.set = c.HasEnv(name)
	}
	libraryPath, _ = c.LiteralEnv(facts.LibraryPathVariable)
	script := strings.Join(slices.Concat(c.Command, c.Args), "\n")
	if !strings.Contains(script, "NCCL_") && !strings.Contains(script, facts.LibraryPathVariable) {
		return transport, plugin, ibDisable, libraryPath
	}
	script, _ = c.Expand(script, len(c.Env))
	for _, match := range statementPattern.FindAllStringSubmatch(commentPattern.ReplaceAllString(script, ""), 100) {
		switch unset, s, assigns, fallback, value := match[1] != "", settings[match[2]], match[3] != "", match[4], match[5]; {
		case s == nil:
			// What a script appends to the variable comes after the plugin's directory.
			ahead, _, _ := strings.Cut(value, facts.LibraryPathVariable)
			libraryPath = ahead + ":" + libraryPath
		case unset:
			*s = variableSetting{}
		case fallback != "" && !s.set:
			*s = variableSetting{fallback, true, true}
		case assigns && !strings.Contains(match[3], "$"):
			// A script that passes a value on has chosen nothing.
			*s = variableSetting{value, true, true}
		}
	}
	return transport, plugin, ibDisable, libraryPath
}

// checkTransport warns for whatever keeps NCCL from the stack's plugin, and then takes back our pin, with which NCCL would not start.
func checkTransport(t *target, w *Workload) {
	transport, plugin, ibDisable, libraryPath := transportSettingsOf(w.Container)
	ours, _ := w.Variables.Get(TransportVariable)
	outcome := "GPUDirect is off and NCCL is left with plain TCP"
	if t.stack.RoCE {
		outcome = "NCCL uses the NICs without Google's plugin and its tuning"
	}
	const unread = "%s: %s comes from a reference that cannot be read here, and it can turn GPUDirect off"
	pinsOurs := transport.known && transport.value != "" && (strings.EqualFold(transport.value, t.stack.Transport) || strings.EqualFold(transport.value, ours))
	switch {
	case !transport.set || pinsOurs:
	case !transport.known:
		t.warn(finding.OtherTransport.Cause(unread, w.Container, TransportVariable).Fix("remove it, or see that it is %s", t.stack.Transport))
	case transport.value == "":
		t.warn(finding.OtherTransport.Cause("%s: an empty %s matches no transport, so NCCL will not start", w.Container, TransportVariable).Fix("remove it"))
	case t.stack.RoCE && strings.EqualFold(transport.value, "IB"):
		t.warn(finding.OtherTransport.Cause("%s sets %s=IB, so %s", w.Container, TransportVariable, outcome).Fix("remove it, unless that is meant"))
	default:
		t.warn(finding.OtherTransport.Cause("%s sets %s=%s, which turns GPUDirect off", w.Container, TransportVariable, text.Escape(transport.value)).Fix("remove it, unless that is meant"))
	}
	if t.stack.RoCE && ibDisable.set && ibDisable.value != "0" && (ibDisable.value != "" || !ibDisable.known) {
		t.warn(finding.RDMADisabled.Cause("%s sets %s, which asks NCCL not to use RDMA", w.Container, ibDisableVariable).Fix("remove it"))
	}

	if pinsOurs || isTrue(t.pinTransport) {
		outcome = "NCCL will not start, since " + TransportVariable + " asks for that plugin"
	} else if ours != "" && !transport.set {
		outcome += " (" + TransportVariable + " is not set, or it would fail)"
	}
	switch other := otherPluginFirst(t, w, libraryPath); {
	case plugin.set && !plugin.known:
		t.warn(finding.PluginBypassed.Cause(unread, w.Container, netPluginVariable).Fix("remove it, or write its value out"))
	case plugin.set && !namesOurPlugin(t, w, plugin.value):
		t.warn(finding.PluginBypassed.Cause("%s sets %s=%s, so the %s plugin is not loaded: %s", w.Container, netPluginVariable, text.Quote(plugin.value), t.stack.Name, outcome).
			Fix("remove it, unless that is meant"))
	case other != "" && !path.IsAbs(plugin.value):
		t.warn(finding.PluginBypassed.Cause("%s has %s, with another NCCL plugin, ahead of the %s plugin on LD_LIBRARY_PATH: %s", w.Container, text.Quote(other), t.stack.Name, outcome).
			Fix("take it off the path, or write %s before it", text.Escape(w.pluginLibraries(t))))
	default:
		return
	}
	if !isTrue(t.pinTransport) {
		w.Variables.remove(TransportVariable)
	}
}

// namesOurPlugin reads NCCL_NET_PLUGIN, of whose list NCCL takes the first that starts.
func namesOurPlugin(t *target, w *Workload, value string) bool {
	first, _, _ := strings.Cut(value, ",")
	dir, file := path.Split(first)
	onNode := facts.HostPathAt(t.pod, w.MountCovering(path.Clean(dir)), path.Clean(dir)) != ""
	return file == facts.PluginFile && !isOtherPlugin(dir) && (dir == "" || onNode || slices.Contains(w.LibraryPath, path.Clean(dir)))
}

func isOtherPlugin(dir string) bool {
	return slices.ContainsFunc(otherPlugins, func(name string) bool { return strings.Contains(dir, name) })
}

// otherPluginFirst returns the directory of another plugin that the loader would find before ours, or "".
func otherPluginFirst(t *target, w *Workload, own string) string {
	first, _ := list.Find(slices.Concat(strings.Split(own, ":"), w.LibraryPath), func(dir string) bool {
		dir = path.Clean(dir)
		return isOtherPlugin(dir) || dir == w.PluginPath || slices.Contains(t.stack.LibraryPath, dir)
	})
	if !isOtherPlugin(first) {
		return ""
	}
	return first
}

func (w *Workload) pluginLibraries(t *target) string {
	if w.PluginPath != "" {
		return w.PluginPath
	}
	return path.Join(t.stack.Plugin.NodeDirectory, facts.PluginLibraries)
}
