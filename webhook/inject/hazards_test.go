package inject_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

func inNamespace(key, value string) inject.Cluster {
	return inject.Cluster{NamespaceLabels: map[string]string{key: value}}
}

// https://github.com/decocms/studio/pull/3335
func TestPodSecurityIsNamedAsTheCause(t *testing.T) {
	const enforce = "pod-security.kubernetes.io/enforce"
	assert.Contains(t, given{mode: "tcpxo", cluster: inNamespace(enforce, "baseline")}.wire(t).warned(),
		"level baseline, which forbids what tcpxo needs (hostPath volumes, NET_ADMIN); use another namespace")
	assert.Empty(t, given{mode: "tcpxo", cluster: inNamespace(enforce, "privileged")}.wire(t).Notices)
	assert.Empty(t, given{mode: "schedule", spec: onMega, cluster: inNamespace(enforce, "restricted")}.wire(t).Notices)
}

// https://github.com/kubeflow/mpi-operator/issues/480
func TestAMeshIsWarnedOfAndNeverSwitchedOff(t *testing.T) {
	for _, c := range []struct {
		cluster        inject.Cluster
		optOut, advice string
	}{
		{inNamespace("istio-injection", "enabled"), "labels: {sidecar.istio.io/inject: 'false'}", `label sidecar.istio.io/inject: "false"`},
		{inNamespace("istio.io/rev", "asm-managed"), "labels: {sidecar.istio.io/inject: 'false'}", "Istio"},
		{inNamespace("istio.io/dataplane-mode", "ambient"), "labels: {istio.io/dataplane-mode: none}", "label istio.io/dataplane-mode: none"},
	} {
		w := given{mode: "tcpxo", cluster: c.cluster}.wire(t)
		assert.Contains(t, w.warned(), c.advice)
		assert.NotContains(t, string(w.raw), "istio")
		assert.Empty(t, given{mode: "tcpxo", cluster: c.cluster, metadata: c.optOut}.wire(t).Notices)
	}
	linkerd := given{mode: "tcpxo", cluster: inject.Cluster{NamespaceAnnotations: map[string]string{"linkerd.io/inject": "enabled"}}}
	assert.Contains(t, linkerd.wire(t).warned(), "linkerd.io/inject: disabled")
	linkerd.annotations = "linkerd.io/inject: disabled"
	assert.Empty(t, linkerd.wire(t).Notices)
}

// https://github.com/kubernetes/kubernetes/pull/91699
func TestALongHostname(t *testing.T) {
	named := func(length int, fqdn string) wired {
		return given{mode: "tcpxo", cluster: inject.Cluster{Namespace: "team"}, spec: "subdomain: set, hostname: " + strings.Repeat("h", length) + fqdn}.wire(t)
	}
	const fits = 64 - len(".set.team.svc.cluster.local")
	assert.Empty(t, named(fits, ", setHostnameAsFQDN: true").Notices)
	assert.Contains(t, named(fits+1, ", setHostnameAsFQDN: true").warned(), "has 65 characters, and the kernel allows 64")
	short := named(fits+1, "")
	assert.Empty(t, short.Notices)
	assert.Nil(t, short.Spec.SetHostnameAsFQDN)
}

func TestAPodWithoutTheRightsOfRootIsTold(t *testing.T) {
	const user = "securityContext: {runAsUser: 1000}"
	assert.Contains(t, given{mode: "tcpxo", spec: "hostUsers: false"}.wire(t).warned(), "hostUsers")
	assert.NotContains(t, given{mode: "tcpxo", spec: "hostUsers: true"}.wire(t).warned(), "hostUsers")
	assert.Contains(t, given{mode: "tcpx", spec: user}.wire(t).warned(), "IPC_LOCK")
	assert.Contains(t, given{mode: "tcpx", main: "securityContext: {runAsNonRoot: true}"}.wire(t).warned(), "IPC_LOCK")
	assert.NotContains(t, given{mode: "tcpx", spec: user, main: "securityContext: {runAsUser: 0}"}.wire(t).warned(), "IPC_LOCK")
	assert.NotContains(t, given{mode: "tcpxo", spec: user}.wire(t).warned(), "IPC_LOCK")
}
