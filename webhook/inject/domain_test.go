package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const domainJobUID = "0a1b2c3d-0000-4000-8000-00000000abcd"

func draDriver(namespace, tag, gates string) inject.DaemonSet {
	var ds appsv1.DaemonSet
	ds.Namespace, ds.Name = namespace, "kubelet-plugin"
	ds.Spec.Template.Spec.Containers = []corev1.Container{{Name: "compute-domains", Image: "mirror.example/driver" + tag, Env: []corev1.EnvVar{{Name: "FEATURE_GATES", Value: gates}}}}
	return inject.DaemonSetOf(&ds)
}

// ofAnA4XJob is a Job's pod, in a cluster that has the driver with that tag.
func ofAnA4XJob(tag string) given {
	return given{
		gpus: 4, annotations: "~/machine-type: a4x-max",
		metadata: "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: " + domainJobUID + ", controller: true}]",
		cluster:  inject.Cluster{Complete: true, Admitting: true, Namespace: "team", DaemonSets: []inject.DaemonSet{draDriver("nvidia-dra-driver-gpu", tag, "Other=false,")}},
	}
}

func TestAJobGetsAComputeDomain(t *testing.T) {
	for _, tag := range []string{":v25.8.0", ":v25.12.0", ":v0.4.1", ":v1.0.0@sha256:00"} {
		w := ofAnA4XJob(tag).wire(t)
		const name = "gpudirect-domain-" + domainJobUID
		assert.Equal(t, []string{"gpudirect-rdma-8", name}, w.templates(), tag)
		assert.NotContains(t, w.warned(), "ComputeDomain")
		got, err := yaml.Marshal(w.ComputeDomain)
		require.NoError(t, err)
		assert.YAMLEq(t, `{apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain, spec: {numNodes: 0, channel: {resourceClaimTemplate: {name: `+name+`}}},
  metadata: {namespace: team, name: `+name+`, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: `+domainJobUID+`}]}}`, string(got))
	}
	other := ofAnA4XJob(":v25.8.0").claiming(t, "{name: a, exactly: {deviceClassName: fpga.example}}")
	other.main = "resources: {limits: {nvidia.com/gpu: 4}, claims: [{name: mine}]}"
	assert.NotNil(t, other.wire(t).ComputeDomain, "a claim for something else is no channel")
}

func TestWhereAJobGetsNoComputeDomain(t *testing.T) {
	drivers := func(all ...inject.DaemonSet) func(*given) { return func(g *given) { g.cluster.DaemonSets = all } }
	for says, change := range map[string]func(*given){
		`is "v25.3.2"`:                 drivers(draDriver("kube-system", ":v25.8.0", ""), draDriver("kube-system", ":v25.3.2", "")),
		`is ""`:                        drivers(draDriver("kube-system", "@sha256:00", "")),
		"IMEXDaemonsWithDNSNames off":  drivers(draDriver("kube-system", ":v25.8.0", "A=true,IMEXDaemonsWithDNSNames=false,")),
		"is in namespace tenant":       drivers(draDriver("tenant", ":v25.8.0", "")),
		"is not seen":                  drivers(),
		"createComputeDomains: false":  func(g *given) { g.table = "createComputeDomains: false" },
		"can be created: no such kind": func(g *given) { g.cluster.DomainObstacle = "no such kind" },
		"first pod got no":             func(g *given) { g.cluster.JobChoices = []v1alpha1.JobChoice{{NVLinkOff: true}} },
	} {
		g := ofAnA4XJob(":v25.8.0")
		change(&g)
		w := g.wire(t)
		assert.Nil(t, w.ComputeDomain, says)
		assert.Equal(t, []string{"gpudirect-rdma-8"}, w.templates(), says)
		assert.Regexp(t, "NVLink between nodes is off, since .*"+says, w.warned())
		assert.True(t, w.JobChoice.NVLinkOff, says)
	}
	for name, metadata := range map[string]string{
		"a Deployment's pod":   "ownerReferences: [{kind: ReplicaSet, uid: a, controller: true}]",
		"a group of bare pods": "labels: {kueue.x-k8s.io/pod-group-name: a}",
	} {
		g := ofAnA4XJob(":v25.8.0")
		g.metadata = metadata
		w := g.wire(t)
		assert.Nil(t, w.ComputeDomain, name)
		assert.Contains(t, w.codes(), "ComputeDomainMissing", name)
	}
}

func TestThePodsWordOnComputeDomainsWins(t *testing.T) {
	off, named, claimed := ofAnA4XJob(":v25.8.0"), ofAnA4XJob(":v25.8.0"), ofAnA4XJob(":v25.8.0")
	off.annotations += ", ~/compute-domain: 'false'"
	named.annotations += ", ~/compute-domain-channel: ours"
	claimed.spec, claimed.main = "resourceClaims: [{name: c, resourceClaimTemplateName: ours}]", "resources: {limits: {nvidia.com/gpu: 4}, claims: [{name: c}]}"
	for g, want := range map[*given][]string{&off: {"gpudirect-rdma-8"}, &named: {"gpudirect-rdma-8", "ours"}, &claimed: {"gpudirect-rdma-8", "ours"}} {
		w := g.wire(t)
		assert.Nil(t, w.ComputeDomain)
		assert.ElementsMatch(t, want, w.templates())
		assert.NotContains(t, w.codes(), "NVLinkOff")
		assert.False(t, w.JobChoice.NVLinkOff)
	}

	audited := ofAnA4XJob(":v25.8.0")
	audited.annotations, audited.spec = "", "nodeSelector: {"+accelerator+": nvidia-gb300}"
	audited.cluster.NamespaceLabels = map[string]string{v1alpha1.InjectKey: "audit"}
	w := audited.wire(t)
	assert.Equal(t, "rdma", w.Audit.Stack)
	assert.Nil(t, w.ComputeDomain)
}
