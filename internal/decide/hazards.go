package decide

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
)

// warnOfHazards looks for what would break the wired pod, and is not ours to change.
func warnOfHazards(t *target) {
	warnOfPodSecurity(t)
	warnOfMesh(t)
	warnOfLongHostname(t)
	warnOfUsers(t)
	if len(t.gpuClaims) > 0 && !t.stack.RoCE {
		t.warn(finding.Unconfirmed.Cause("no source shows %s with GPUs from a resource claim", t.stack.Name).Fix("run an NCCL test before a long job"))
	}
}

// warnOfUsers warns where a container lacks the rights of the node's root, and the stack counts on them.
func warnOfUsers(t *target) {
	if isFalse(t.pod.Spec.HostUsers) {
		t.warn(finding.UserNamespace.Cause("with hostUsers: false, the pod's root is not the node's, so it cannot set up the NICs or lock memory as %s needs", t.stack.Name).
			Fix("remove hostUsers"))
	}
	inherited := t.pod.Spec.SecurityContext
	for _, c := range t.workloadContainers() {
		own := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		isRoot := ptr.Deref(own.RunAsUser, inherited.RunAsUser) == 0 && !ptr.Deref(own.RunAsNonRoot, inherited.RunAsNonRoot)
		for _, capability := range t.stack.Capabilities {
			if !isRoot {
				t.warn(finding.CapabilityIneffective.Cause("%s does not run as root, so the capability %s, which %s needs, has no effect in it", c, capability, t.stack.Name).
					Fix("run it as root, or give its program that capability in the image with setcap"))
			}
		}
	}
}

// warnOfPodSecurity does not refuse, since the API server may exempt the pod in ways that cannot be seen.
func warnOfPodSecurity(t *target) {
	const label = "pod-security.kubernetes.io/enforce"
	level := t.cluster.NamespaceLabels[label]
	if level != "baseline" && level != "restricted" {
		return
	}
	needs := []string{"hostPath volumes"}
	capabilities := t.stack.Capabilities
	if t.stack.Daemon != nil {
		capabilities = append(capabilities[:len(capabilities):len(capabilities)], t.stack.Daemon.Capabilities...)
	}
	for _, c := range capabilities {
		// The one capability of ours that both levels allow.
		if c != "NET_BIND_SERVICE" {
			needs = append(needs, string(c))
		}
	}
	t.warn(finding.PodSecurity.Cause("the namespace enforces Pod Security level %s, which forbids what %s needs (%s)", level, t.stack.Name, strings.Join(needs, ", ")).
		Fix("use another namespace, or ask an admin for the label %s=privileged", label))
}

func warnOfMesh(t *target) {
	const (
		istioInject, istioRevision, istioMode = "sidecar.istio.io/inject", "istio.io/rev", "istio.io/dataplane-mode"
		linkerdInject                         = "linkerd.io/inject"
	)
	pod, namespace := facts.Meta(t.pod), t.cluster.NamespaceLabels
	warn := func(mesh, optOut string) {
		t.warn(finding.ServiceMesh.Cause("the pod joins the %s mesh, whose proxy can break MPI's and PyTorch's rendezvous", mesh).Fix("to opt out, give the pod the %s", optOut))
	}
	own := cmp.Or(pod.Labels[istioInject], pod.Annotations[istioInject])
	injected := own == "true" || namespace["istio-injection"] == "enabled" || cmp.Or(pod.Labels[istioRevision], namespace[istioRevision]) != ""
	switch {
	case injected && own != "false" && namespace["istio-injection"] != "disabled":
		warn("Istio", "label "+istioInject+`: "false"`)
	case cmp.Or(pod.Labels[istioMode], namespace[istioMode]) == "ambient":
		warn("Istio", "label "+istioMode+": none")
	case cmp.Or(pod.Annotations[linkerdInject], t.cluster.NamespaceAnnotations[linkerdInject], "disabled") != "disabled":
		warn("Linkerd", "annotation "+linkerdInject+": disabled")
	}
}

func warnOfLongHostname(t *target) {
	// The kernel's limit. The kubelet will not start a pod that is over it.
	const maxHostname = 64
	spec := t.pod.Spec
	if !spec.SetHostnameAsFQDN || spec.Subdomain == "" {
		return
	}
	name := strings.Join([]string{cmp.Or(spec.Hostname, t.pod.Name()), spec.Subdomain, cmp.Or(t.cluster.Namespace, "default"), "svc.cluster.local"}, ".")
	if len(name) > maxHostname {
		t.warn(finding.HostnameTooLong.Cause("with setHostnameAsFQDN, the pod's hostname has %d characters, and the kernel allows %d", len(name), maxHostname).
			Fix("shorten the workload's name, or remove that field"))
	}
}
