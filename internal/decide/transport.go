package decide

import (
	"path"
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

// checkTransport warns for whatever keeps NCCL from the stack's plugin, and then takes back our pin, with which NCCL would not start.
func checkTransport(t *target, w *Workload) {
	settings := transportSettingsOf(w.Container)
	transport, plugin, ibDisable := settings.transport, settings.plugin, settings.ibDisable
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
	switch other := otherPluginFirst(t, w, settings.libraryPath); {
	case plugin.set && !plugin.known:
		t.warn(finding.PluginBypassed.Cause(unread, w.Container, netPluginVariable).Fix("remove it, or write its value out"))
	case plugin.set && !namesOurPlugin(t, w, plugin.value):
		t.warn(finding.PluginBypassed.Cause("%s sets %s=%s, so the %s plugin is not loaded: %s", w.Container, netPluginVariable, text.Quote(plugin.value), t.stack.Name, outcome).
			Fix("remove it, unless that is meant"))
	case other != "" && !path.IsAbs(plugin.value):
		t.warn(finding.PluginBypassed.Cause("%s has %s, with another NCCL plugin, ahead of the %s plugin on LD_LIBRARY_PATH: %s", w.Container, text.Quote(other), t.stack.Name, outcome).
			Fix("take it off the path, or write %s before it", text.Escape(w.pluginLibraries(t))))
	case settings.replacedPath.set && !path.IsAbs(plugin.value) && !hasPlugin(t, w, settings.replacedPath.value):
		// The pin stays: the loader's cache may still have the plugin, and if not, NCCL must fail.
		t.warn(finding.PluginBypassed.Cause("%s: its command takes %s off LD_LIBRARY_PATH, so NCCL may not find the %s plugin", w.Container, text.Escape(w.pluginLibraries(t)), t.stack.Name).
			Fix("keep $LD_LIBRARY_PATH in the value that it exports"))
		return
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
	return file == facts.PluginFile && !isOtherPlugin(dir) && (dir == "" || isOnNode(t, w, dir) || slices.Contains(w.LibraryPath, path.Clean(dir)))
}

// hasPlugin reports whether a library path has a directory that may hold the stack's plugin.
func hasPlugin(t *target, w *Workload, libraryPath string) bool {
	return slices.ContainsFunc(strings.Split(libraryPath, ":"), func(dir string) bool {
		if w.PluginPath != "" {
			return path.Clean(dir) == w.PluginPath
		}
		return slices.Contains(t.stack.LibraryPath, path.Clean(dir)) || isOnNode(t, w, dir)
	})
}

func isOnNode(t *target, w *Workload, dir string) bool {
	dir = path.Clean(dir)
	return facts.HostPathAt(t.pod, w.MountCovering(dir), dir) != ""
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
