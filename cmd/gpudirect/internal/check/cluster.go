package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func (c *checker) prerequisites(ctx context.Context, r *recorder) string {
	r.addUnseen(c.Cluster.Nodes.Err, c.Cluster.Pools.Err)
	uses := c.machinesInUse()
	var rdma, other, claims, networks bool
	for _, u := range uses {
		isRDMA := c.Table.StackOf(u.machine).RoCE
		rdma, other, claims, networks = rdma || isRDMA, other || !isRDMA, claims || u.dranet, networks || (!u.dranet && !u.hostNetwork)
		if u.dranet {
			c.requireDRANET(ctx, r, u.machine)
		} else if c.Cluster.Networks.Absent && !u.hostNetwork {
			r.fail("NoNetworkAPI", "the cluster has no Network API, so it lacks the Dataplane V2 or multi-networking that %s needs", u.machine.Name).
				fix("those are fixed when a cluster is created, so use another")
		}
		if u.machine.ComputeDomain && c.Cluster.ClusterFacts.DomainObstacle != "" {
			r.warn("NoComputeDomainAPI", "the cluster has no ComputeDomain API, which %s needs for NVLink between nodes", u.machine.Name).
				fix("install NVIDIA's chart nvidia-dra-driver-gpu")
		}
	}
	c.requireComputeClasses(r)
	if rdma && other {
		r.warn("MixedStacks", "the cluster mixes RDMA with TCPX or TCPXO, which Google advises against").fix("give each a cluster of its own")
	}
	if claims && networks {
		r.warn("MixedNICAttachment", "the cluster mixes DRANET with Networks of type Device, which Google does not support").fix("use one or the other")
	}
	for _, g := range c.groups {
		if names := g.namesWhere(func(n *corev1.Node) bool { return !isCOS(n) }); len(names) > 0 {
			r.fail("WrongNodeImage", "GPUDirect needs Container-Optimized OS, which %s (%s) lacks", g, firstFew(names)).fix("make the pool again with the image type COS_CONTAINERD")
		}
		if names := g.namesWhere(func(n *corev1.Node) bool {
			return n.Status.Capacity.Name(facts.GPUResource, "").Value() > int64(g.machine.GPUs)
		}); len(names) > 0 {
			r.fail("SharedGPUs", "%s (%s) offers more than its %d GPUs, so it shares or splits them, and GPUDirect needs whole ones", g, firstFew(names), g.machine.GPUs).
				fix("make the pool again without time-sharing, MPS and MIG")
		}
	}
	if len(uses) == 0 {
		return nothingToCheck
	}
	return "the cluster and its nodes have what " + machineNames(uses) + " needs"
}

// requireComputeClasses is for a class in the input, which counts for wiring whether or not the cluster could store it.
func (c *checker) requireComputeClasses(r *recorder) {
	kind := facts.ComputeClassKind
	class, found := list.Find(c.workloads, func(w *preview.Workload) bool { return w.Is(kind.Group, kind.Kind) })
	if !found {
		return
	}
	if _, err := c.Cluster.RESTMapper().RESTMapping(kind.GroupKind()); meta.IsNoMatchError(err) {
		r.fail("NoComputeClassAPI", "the cluster has no ComputeClass API, so class %s cannot be created", class.Name()).at(class.Where()).
			fix("check the kubeconfig's context, or upgrade GKE")
	}
}

// isCOS gives a node that does not say the benefit of the doubt.
func isCOS(node *corev1.Node) bool {
	image := node.Status.NodeInfo.OSImage
	return image == "" || strings.Contains(image, "Container-Optimized OS")
}

func machineNames(uses []machineUse) string {
	names := list.Map(uses, func(u machineUse) string { return u.machine.Name })
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func (c *checker) requireDRANET(ctx context.Context, r *recorder, m *machineconfig.Machine) {
	err := c.Cluster.Get(ctx, client.ObjectKey{Name: inject.RDMADeviceClass}, &resourcev1.DeviceClass{})
	if !kube.IsAbsent(err) {
		r.addUnseen(err)
		return
	}
	// GKE may install the class only with the first pool that uses it.
	status := Warning
	if slices.ContainsFunc(c.groups, (*nodeGroup).usesDRANET) || meta.IsNoMatchError(err) {
		status = Failed
	}
	r.start(status, "NoDeviceClass", "there is no DeviceClass %s, so pods on %s cannot claim their NICs", inject.RDMADeviceClass, m.Name).
		fix("GKE's managed DRANET needs Dataplane V2 and version %s", machineconfig.DRANETVersion)
}

// managedInstallerVersion is the first in which GKE itself installs the RDMA plugin.
const managedInstallerVersion = "1.36.2-gke.1368000"

func isGKE(version string) bool { return strings.Contains(version, "-gke.") }

func (c *checker) gkeVersion(_ context.Context, r *recorder) string {
	r.addUnseen(c.Cluster.Nodes.Err, c.Cluster.Pools.Err)
	var seen []string
	judge := func(what, version string, u machineUse) {
		if !isGKE(version) {
			return
		}
		seen = append(seen, version)
		needed := machineconfig.NeededVersion(version, u.machine.NodePool.GKEVersions...)
		if u.dranet && needed == "" {
			needed = machineconfig.NeededVersion(version, machineconfig.DRANETVersion)
		}
		if needed != "" {
			r.fail("OldGKEVersion", "%s has GKE %s, on which %s does not work", what, version, u.machine.Name).fix("upgrade it to %s or later", needed)
		}
	}
	uses := c.machinesInUse()
	for _, u := range uses {
		judge("the control plane", c.Cluster.Version, u)
	}
	if isGKE(c.Cluster.Version) && slices.ContainsFunc(c.pods, func(p *preview.Pod) bool { return p.ManagedInstaller }) {
		if needed := machineconfig.NeededVersion(c.Cluster.Version, managedInstallerVersion); needed != "" {
			r.fail("OldGKEVersion", "the control plane has GKE %s, which does not install the NCCL plugin for gpuDirect: rdma", c.Cluster.Version).
				fix("upgrade it to %s or later, or take gpuDirect out of the ComputeClass", needed)
		}
	}
	for _, g := range c.groups {
		for _, node := range g.nodes {
			judge(g.String(), node.Status.NodeInfo.KubeletVersion, machineUse{machine: g.machine, dranet: g.usesDRANET()})
		}
	}
	if len(uses) == 0 {
		return nothingToCheck
	}
	if len(seen) == 0 && len(r.results) == 0 {
		r.warn("NotGKE", "neither the API server (%s) nor a GPU node has a version of GKE", c.Cluster.Version).
			fix("GPUDirect's wiring is for GKE only, so check the kubeconfig's context")
	}
	slices.Sort(seen)
	return firstFew(slices.Compact(seen)) + " will do for " + machineNames(uses)
}

// pools passes on what the provisioner has found, which alone can see into Google Cloud.
func (c *checker) pools(_ context.Context, r *recorder) string {
	r.addUnseen(c.Cluster.Pools.Err)
	var states []string
	for _, pool := range c.Cluster.Pools.Items {
		switch state := pool.State(); {
		case state.Reason == "":
			r.fail("PoolWithoutStatus", "GPUPool %s has no status", pool.Name).fix("check that the chart has provisioner.enabled, and that its pods run")
		case v1alpha1.IsRoutineState(state.Reason):
			states = append(states, fmt.Sprintf("%s (%s)", pool.Name, state.Reason))
		case pool.IsReady():
			r.warn("PoolDegraded", "GPUPool %s works, but reports %s: %s", pool.Name, state.Reason, state.Message).fix("`kubectl describe gpupool %s` has its events", pool.Name)
		default:
			r.fail("PoolFailed", "GPUPool %s reports %s: %s", pool.Name, state.Reason, state.Message).fix("`kubectl describe gpupool %s` has its events", pool.Name)
		}
	}
	if len(states) == 0 {
		return "there is no GPUPool"
	}
	return "nothing is wrong with " + firstFew(states)
}
