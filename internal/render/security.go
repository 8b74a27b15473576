package render

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// grantDaemonRights lets the daemon tune the NICs and the kernel, which takes root.
func grantDaemonRights(d *containerEditor) *finding.Finding {
	if d.plan.Daemon.Privileged {
		if refusal := makePrivileged(d); refusal != nil {
			return refusal
		}
	}
	if refusal := addCapabilities(d, d.plan.Stack.Daemon.Capabilities); refusal != nil {
		return refusal
	}
	if sc := d.SecurityContext; sc != nil && ((sc.RunAsUser != nil && *sc.RunAsUser != 0) || ptr.Deref(sc.RunAsNonRoot, false)) {
		return finding.DaemonConflict.Cause("%s must run as root to program the NICs", d).Fix("remove its runAsUser and runAsNonRoot")
	}
	runAsRoot(d)
	return nil
}

// runAsRoot overrides the user that a container would inherit from the pod.
func runAsRoot(d *containerEditor) {
	if inherited := d.pod.Spec.SecurityContext; inherited.RunAsNonRoot || inherited.RunAsUser != 0 {
		sc := d.securityContext()
		if sc.RunAsUser == nil {
			set(d.edits, d.path+"/securityContext/runAsUser", &sc.RunAsUser, new(int64(0)))
		}
		if sc.RunAsNonRoot == nil {
			set(d.edits, d.path+"/securityContext/runAsNonRoot", &sc.RunAsNonRoot, new(false))
		}
	}
}

// makePrivileged is for hostNetwork pods, which reach the devices in no other way. It needs the pod's consent.
func makePrivileged(c *containerEditor) *finding.Finding {
	if c.IsPrivileged() {
		return nil
	}
	switch sc := c.SecurityContext; {
	case sc != nil && (sc.Privileged != nil || (sc.AllowPrivilegeEscalation != nil && !*sc.AllowPrivilegeEscalation)):
		return finding.NeedsPrivilege.Cause("with hostNetwork, %s needs %s to be privileged, and its securityContext forbids that", c.plan.Mode.Value, c).
			Fix("remove hostNetwork, which is not needed, or allow it")
	case ptr.Deref(c.plan.Settings.Privileged, false):
	case c.plan.Settings.Privileged == nil && list.All(c.workloads(), (*containerEditor).IsPrivileged):
		c.warn(finding.MadePrivileged.Cause("with hostNetwork, %s is privileged, as the pod's GPU containers already are", c).
			Fix("remove hostNetwork, which is not needed, to do without privilege"))
	default:
		return finding.NeedsPrivilege.Cause("with hostNetwork, %s needs %s to be privileged", c.plan.Mode.Value, c).
			Fix(`remove hostNetwork, which is not needed, or set the annotation %s: "true"`, v1alpha1.PrivilegedAnnotation)
	}
	set(c.edits, c.path+"/securityContext/privileged", &c.securityContext().Privileged, new(true))
	return nil
}

func addCapabilities(c *containerEditor, wanted []corev1.Capability) *finding.Finding {
	if c.IsPrivileged() {
		return nil
	}
	for _, capability := range wanted {
		have := ensure(c.edits, c.path+"/securityContext/capabilities", &c.securityContext().Capabilities)
		// Runtimes drop after they add, except for ALL.
		if hasCapability(have.Drop, capability) {
			return finding.NeedsPrivilege.Cause("%s drops the capability %s, which GPUDirect needs", c, capability).Fix("remove it from the drop list")
		}
		if !hasCapability(have.Add, capability) && (!hasCapability(have.Add, "ALL") || hasCapability(have.Drop, "ALL")) {
			appendItem(c.edits, c.path+"/securityContext/capabilities/add", &have.Add, capability)
		}
	}
	return nil
}

func hasCapability(have []corev1.Capability, want corev1.Capability) bool {
	return slices.ContainsFunc(have, func(c corev1.Capability) bool { return strings.EqualFold(string(c), string(want)) })
}

func (c *containerEditor) securityContext() *corev1.SecurityContext {
	return ensure(c.edits, c.path+"/securityContext", &c.SecurityContext)
}
