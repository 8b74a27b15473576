package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func (c *checker) networks(ctx context.Context, r *recorder) string {
	if r.addUnseen(c.Cluster.ClusterFactsErr) {
		return ""
	}
	var seen []string
	for _, g := range c.groups {
		switch {
		case g.minimalWiring.Stack == "":
			r.addFinding("a pod on "+g.String(), g.minimalWiring.Findings[0], true)
		case g.usesDRANET():
			c.requireDevices(ctx, r, g)
		default:
			c.requireReady(r, g.minimalWiring.Networks)
			requireAdvertised(r, g, g.minimalWiring.Networks, nil)
			seen = append(seen, g.minimalWiring.Networks...)
		}
	}
	for _, pod := range c.pods {
		// A pool's Networks are not Ready until it is built.
		if pod.Pool != nil || len(pod.Networks) == 0 {
			continue
		}
		c.requireReady(r, pod.Networks)
		c.requireNodePoolFor(r, pod)
		seen = append(seen, pod.Networks...)
	}
	slices.Sort(seen)
	switch seen = slices.Compact(seen); {
	case len(c.groups) == 0 && len(seen) == 0:
		return "there is no GPUDirect node to look at"
	case len(c.groups) == 0:
		return text.Count(len(seen), "Network") + " are Ready, and there is no node yet to advertise them"
	case len(seen) == 0:
		return "the nodes offer their NICs to claims"
	}
	return text.Count(len(seen), "Network") + " are Ready, and the nodes advertise them"
}

func (c *checker) requireReady(r *recorder, names []string) {
	for _, network := range c.Cluster.Networks.Items {
		if !slices.Contains(names, network.Name) || meta.IsStatusConditionTrue(network.Status.Conditions, "Ready") {
			continue
		}
		why := "GKE has not judged it"
		if ready := meta.FindStatusCondition(network.Status.Conditions, "Ready"); ready != nil {
			why = ready.Reason
		}
		r.fail("NetworkNotReady", "Network %s is not Ready (%s)", network.Name, why).fix("see `kubectl describe network %s`, and its GKENetworkParamSet", network.Name)
	}
}

// unadvertisedResources returns the extended resources that GKE makes a pod request, and that a node lacks. A pod can
// waive one by giving it a limit of 0.
func unadvertisedResources(node *corev1.Node, networks []string, pod *corev1.Pod) (missing []string) {
	for _, name := range facts.NetworkResources(networks) {
		waived := pod != nil && slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
			limit, set := c.Resources.Limits[name]
			return set && limit.IsZero()
		})
		if !waived && node.Status.Allocatable.Name(name, "").IsZero() {
			missing = append(missing, string(name))
		}
	}
	return missing
}

func requireAdvertised(r *recorder, g *nodeGroup, networks []string, pod *corev1.Pod) {
	var missing []string
	nodes := g.namesWhere(func(n *corev1.Node) bool {
		lacks := unadvertisedResources(n, networks, pod)
		if missing == nil {
			missing = lacks
		}
		return lacks != nil
	})
	if len(nodes) == 0 {
		return
	}
	fix := "check that the pool is attached to those Networks' subnets, which is fixed when it is created"
	if !slices.ContainsFunc(missing, func(name string) bool { return strings.HasSuffix(name, ".IP") }) {
		fix = "only the .IP resources are there, so upgrade the nodes, or give the pod a limit of 0 for each of the others"
	}
	r.fail("NetworkNotAdvertised", "%s (%s) does not advertise %s, so pods stay Pending", g, firstFew(nodes), firstFew(missing)).fix("%s", fix)
}

// requireNodePoolFor looks for one node pool that has the Networks of a pod, which may have named its own.
func (c *checker) requireNodePoolFor(r *recorder, pod *preview.Pod) {
	placement := facts.PlacementOf(pod.WiredFacts)
	groups := slices.DeleteFunc(slices.Clone(c.groups), func(g *nodeGroup) bool {
		return g.machine.Name != pod.Machine || !slices.ContainsFunc(g.nodes, func(n *corev1.Node) bool { return placement.AllowsNode(selectableNode(n)) })
	})
	fits := func(n *corev1.Node) bool { return unadvertisedResources(n, pod.Networks, pod.Wired) == nil }
	if len(groups) > 0 && !slices.ContainsFunc(groups, func(g *nodeGroup) bool { return slices.ContainsFunc(g.nodes, fits) }) {
		requireAdvertised(r, groups[0], pod.Networks, pod.Wired)
	}
}

func (c *checker) requireDevices(ctx context.Context, r *recorder, g *nodeGroup) {
	// DRANET's driver. Which of its devices are RDMA NICs is for the DeviceClass to say.
	published := live.List(ctx, c.Cluster, &resourcev1.ResourceSliceList{}, func(s *resourcev1.ResourceSlice) bool { return s.Spec.Driver == "dra.net" })
	if r.addUnseen(published.Err) {
		return
	}
	devices := map[string]int{}
	for _, slice := range published.Items {
		if slice.Spec.NodeName != nil {
			devices[*slice.Spec.NodeName] += len(slice.Spec.Devices)
		}
	}
	if short := g.namesWhere(func(n *corev1.Node) bool { return devices[n.Name] < g.machine.NICs }); len(short) > 0 {
		r.fail("TooFewDevices", "%s (%s) offers fewer than %d NICs to claims, so pods stay Pending", g, firstFew(short), g.machine.NICs).
			fix("see `kubectl get resourceslices`, and the pods of GKE's networking-dra-driver")
	}
}

// nics counts each node's additional NICs. One too many takes a GPU NIC's place, and the daemon then finds a GPU without one.
func (c *checker) nics(_ context.Context, r *recorder) string {
	r.addUnseen(c.Cluster.Nodes.Err)
	var counted []string
	for _, g := range c.groups {
		if g.usesDRANET() {
			continue
		}
		least, most := g.machine.NICs, g.machine.NICs
		if c.Table.StackOf(g.machine).RoCE {
			most++ // The second gVNIC, which need not have a Network.
		}
		var have int
		if wrong := g.namesWhere(func(n *corev1.Node) bool {
			nics := additionalNICs(n)
			if nics < least || nics > most {
				have = nics
			}
			return nics < least || nics > most
		}); len(wrong) > 0 {
			r.fail("WrongNICCount", "%s (%s) has %d additional NICs, and %s needs exactly %d", g, firstFew(wrong), have, g.machine.Name, most).
				fix("make the pool again, since its networks cannot change")
		}
		counted = append(counted, fmt.Sprintf("%s has %d", g, additionalNICs(g.nodes[0])))
	}
	if len(counted) == 0 {
		return "there is no node to count NICs on, and a node pool with none cannot be seen from here"
	}
	return firstFew(counted) + " additional NICs, as needed"
}

// additionalNICs prefers the node's own list, which also has NICs that no Network stands for.
func additionalNICs(node *corev1.Node) (n int) {
	if nics, err := networkv1.ParseNICInfoAnnotation(node.Annotations[networkv1.NICInfoAnnotationKey]); err == nil && len(nics) > 0 {
		return len(nics) - 1
	}
	for name := range node.Status.Allocatable {
		network, ok := strings.CutPrefix(string(name), networkv1.NetworkResourceKeyPrefix)
		if ok && strings.HasSuffix(network, ".IP") && network != networkv1.DefaultPodNetworkName+".IP" {
			n++
		}
	}
	return max(n, len(inject.NodeOf(node).Networks))
}
