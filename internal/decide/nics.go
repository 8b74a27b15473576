package decide

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// chooseNICs gives the pod the GPU NICs in one of three ways.
func chooseNICs(t *target) (Choice[NICs], *finding.Finding) {
	if t.pod.Spec.HostNetwork {
		if keys := t.networkKeys(); keys != "" {
			t.warn(finding.NetworksIgnored.Cause("the pod has hostNetwork and so uses the node's NICs").Fix("remove the annotation %s", keys))
		}
		return Choice[NICs]{NICs{Host: true}, Reason{FromPod, "the pod is on the node's network", "hostNetwork"}}, nil
	}
	reason, refusal := reasonToClaim(t)
	if refusal != nil {
		return Choice[NICs]{}, refusal
	}
	if reason == (Reason{}) {
		if refusal := checkContainerOrder(t); refusal != nil {
			return Choice[NICs]{}, refusal
		}
		return chooseNetworks(t)
	}
	nics, refusal := t.claimNICs(t.machine)
	return Choice[NICs]{nics, reason}, refusal
}

// networkKeys lists the pod's annotations that name Networks.
func (r *request) networkKeys() string {
	keys := []string{facts.InterfacesAnnotation, v1alpha1.NetworksAnnotation, v1alpha1.LegacyNetworksAnnotation}
	return strings.Join(list.Filter(keys, func(key string) bool { _, ok := facts.Meta(r.pod).Annotations[key]; return ok }), " and ")
}

// acceptsNICs reports whether whatever NICs the pod names are these Networks, or else claimed.
func (r *request) acceptsNICs(f networkSet, claimed bool) bool {
	if r.pod.Spec.HostNetwork {
		return true
	}
	if claimed {
		return r.networkKeys() == "" && !isFalse(r.dranet)
	}
	if _, hasClaim := r.ownNICClaim(); isTrue(r.dranet) || (hasClaim && r.dranet == nil) {
		return false
	}
	own, _ := facts.Interfaces(r.pod) // An annotation that does not parse is refused later, with a better message.
	return (r.networks == nil || slices.Equal(r.networks, f.gpu)) && list.All(own, func(n facts.Interface) bool {
		return n.Name == facts.PodInterface.Name || n.Network == f.gvnic || slices.Contains(f.gpu, n.Network)
	})
}

// reasonToClaim says why the pod gets its NICs by a resource claim. It is empty if it gets Networks.
func reasonToClaim(t *target) (reason Reason, refusal *finding.Finding) {
	hasDRANET := func(n facts.Node) bool { return n.Labels[machineconfig.DRANETLabel] == "true" }
	_, hasNICClaim := t.ownNICClaim()
	switch keys := t.networkKeys(); {
	case isTrue(t.dranet) && !t.stack.RoCE:
		refusal = finding.NetworkConflict.Cause("DRANET is known to work only for RDMA, and %s uses %s", t.machine.Name, t.stack.Name).Fix("remove the annotation %s", v1alpha1.DRANETAnnotation)
	case t.machine.DRANET && (keys != "" || isFalse(t.dranet)):
		refusal = finding.NetworkConflict.Cause("%s gives its NICs only to a resource claim", t.machine.Name).Fix("remove the annotation %s", cmp.Or(keys, v1alpha1.DRANETAnnotation))
	case t.class.usesDRANET() && !t.stack.RoCE:
		refusal = finding.NetworkConflict.Cause("%s turns DRANET on, which is known to work only for RDMA, and %s needs Networks", t.class, t.stack.Name).
			Fix("select a class without nodePoolConfig.dra.networking")
	case t.class.usesDRANET() && (keys != "" || isFalse(t.dranet)):
		refusal = finding.NetworkConflict.Cause("%s gives its NICs only to a resource claim", t.class).Fix("remove the annotation %s", cmp.Or(keys, v1alpha1.DRANETAnnotation))
	case isTrue(t.dranet) && keys != "":
		refusal = finding.NetworkConflict.Cause("annotation %s asks for a resource claim, and %s names Networks", v1alpha1.DRANETAnnotation, keys).Fix("remove one of them")
	case t.machine.DRANET:
		reason = Reason{FromTable, "the machine gives its NICs only to claims", ""}
	case t.class.usesDRANET():
		reason = t.class.reason("the ComputeClass uses DRANET")
	case isTrue(t.dranet):
		reason = Reason{FromPod, "the pod asks for a claim", v1alpha1.DRANETAnnotation}
	case !t.stack.RoCE || keys != "" || isFalse(t.dranet):
	case t.job != nil && hasNICs(t.job) && t.pool == nil:
		if t.job.DRANET {
			reason = Reason{FromJob, "the job's first pod got a claim", ""}
		}
	case t.pool != nil:
		if t.pool.Status.Wiring.DRANET {
			reason = Reason{FromPool, "the GPUPool uses DRANET", t.pool.Name}
		}
	case t.allNodesHave(machineconfig.DRANETLabel, "true"):
		reason = Reason{FromNodes, "the pod's nodes use DRANET", machineconfig.DRANETLabel}
	case t.class.mixesDRANET() && !hasNICClaim:
		// A pod that says which it wants can run in one of the classes, and the scheduler keeps it from the other.
		refusal = finding.NetworkConflict.Cause("ComputeClass %s turns DRANET on and %s does not, so no wiring gives the pod its NICs in both", t.class.withDRANET, t.class.withoutDRANET).
			Fix("select one of them, or give both the same nodePoolConfig.dra.networking")
	case !t.takesAllOf(t.machine) && (slices.ContainsFunc(t.nodes, hasDRANET) || (len(t.nodes) == 0 && t.askedMode.IsStack())):
		reason = Reason{FromPod, "part of a node gets NICs only by claims", ""}
	default:
		reason = t.reasonOfOwnNICClaim()
	}
	return reason, refusal
}

func canClaimNICs(t *target) bool {
	reason, refusal := reasonToClaim(t)
	return reason != Reason{} || refusal != nil
}

// checkContainerOrder never reorders: other tools go by the first container too.
func checkContainerOrder(t *target) *finding.Finding {
	c, found := list.Find(t.gpuContainers, func(c facts.Container) bool { return !c.Init })
	// Such an entry only names an image for Cloud Storage FUSE's webhook, which takes it off the list.
	first := slices.IndexFunc(t.pod.Spec.Containers, func(c facts.ContainerSpec) bool { return !strings.HasPrefix(c.Name, "gke-gcsfuse-") })
	if !t.stack.RoCE || !found || first < 0 || c.Index <= first {
		return nil
	}
	return finding.GPUContainerNotFirst.Cause("GKE gives the devices of RDMA Networks only to the first container, %q, and the GPUs are in %s", t.pod.Spec.Containers[first].Name, c).
		Fix("list that one first, or use nodes with DRANET")
}

func chooseNetworks(t *target) (choice Choice[NICs], _ *finding.Finding) {
	own, ok := facts.Interfaces(t.pod)
	if !ok {
		return choice, finding.NetworkConflict.Cause(`annotation %s is not a JSON list of {"interfaceName": ..., "network": ...}`, facts.InterfacesAnnotation).
			Fix("correct it, or remove it to have it written for you")
	}
	networks := networkFinder{t}
	networkSets, reason := networks.networkSets(own)
	if len(networkSets[0].gpu) != t.machine.NICs {
		return choice, invalid("annotation %s lists %d Networks, and %s has %d GPU NICs", v1alpha1.NetworksAnnotation, len(networkSets[0].gpu), t.machine.Name, t.machine.NICs).
			Fix("list one for each, in order")
	}
	added, refusal := missingInterfaces(t, own, networkSets[0].gpu)
	_, annotated := facts.Meta(t.pod).Annotations[facts.InterfacesAnnotation]
	switch gvnic := networkSets[0].gvnic; {
	case refusal != nil:
		return choice, refusal
	case len(added) == 0:
		reason = Reason{FromPod, "the pod lists them", facts.InterfacesAnnotation}
	case len(networkSets) > 1:
		return choice, finding.AmbiguousNetworks.Cause("the GPU NICs of %s could be on %s", t.machine.Name, strings.Join(list.Map(networkSets, networkSet.String), ", or on ")).
			Fix("list the right Networks in the annotation %s, or select one node pool", v1alpha1.NetworksAnnotation)
	case gvnic != "" && !annotated && !hasNetwork(added, gvnic):
		added = slices.Insert(added, 0, facts.Interface{Name: "eth1", Network: gvnic})
	}
	nics := NICs{Own: own, Added: added, Networks: make([]string, 0, len(own)+len(added)), Requested: t.table.RequestNetworkResources}
	for _, n := range slices.Concat(own, added) {
		if t.cluster.Complete && n.Network != "" && n.Network != facts.PodInterface.Network && !networks.exists(n.Network) && !networks.poolMakes(n.Network) {
			return choice, missingNetwork(t, n.Network)
		}
		if n.Name != facts.PodInterface.Name && n.Network != "" {
			nics.Networks = append(nics.Networks, n.Network)
		}
	}
	if nics.networkSet = networkSets[0]; !list.All(nics.networkSet.gpu, func(network string) bool { return slices.Contains(nics.Networks, network) }) {
		nics.networkSet = networksOfInterfaces(t, own)
	}
	return Choice[NICs]{nics, reason}, nil
}

// networksOfInterfaces reads the GPU NICs' Networks from a pod's own full list.
func networksOfInterfaces(t *target, own []facts.Interface) (f networkSet) {
	for i := range t.machine.NICs {
		n, found := list.Find(own, func(n facts.Interface) bool { return n.Name == gpuInterface(t, i) })
		if !found || !facts.IsObjectName(n.Network) {
			return networkSet{}
		}
		f.gpu = append(f.gpu, n.Network)
	}
	return f
}

func gpuInterface(t *target, index int) string {
	return "eth" + strconv.Itoa(t.stack.FirstInterface+index)
}

// missingInterfaces returns what completes a pod's own list. A full list may use any Networks, but a partial
// one must agree with ours, or the rest would be a guess.
func missingInterfaces(t *target, own []facts.Interface, networks []string) ([]facts.Interface, *finding.Finding) {
	wanted := make([]facts.Interface, len(networks))
	for i, network := range networks {
		wanted[i] = facts.Interface{Name: gpuInterface(t, i), Network: network}
	}
	full := list.All(wanted, func(n facts.Interface) bool { return hasInterface(own, n.Name) })
	if t.stack.AnyInterfaceName {
		if list.All(networks, func(network string) bool { return hasNetwork(own, network) }) {
			return nil, nil
		}
		full = len(wanted) <= len(list.Filter(own, func(n facts.Interface) bool {
			return n.Name != facts.PodInterface.Name && n.Network != t.machine.OptionalNetwork && n.Name != "eth1"
		}))
	}
	if full && t.networks == nil && (t.stack.AnyInterfaceName || !slices.ContainsFunc(own, func(n facts.Interface) bool { return isMisplaced(t, n, wanted) })) {
		return nil, nil
	}
	missing := list.Filter(wanted, func(n facts.Interface) bool { return !slices.Contains(own, n) })
	if n, taken := list.Find(missing, func(n facts.Interface) bool { return hasInterface(own, n.Name) || hasNetwork(own, n.Network) }); taken {
		return nil, finding.NetworkConflict.Cause("%s needs %s on Network %s, and annotation %s says otherwise", t.machine.Name, n.Name, n.Network, facts.InterfacesAnnotation).
			Fix("remove that annotation, or list all %d GPU NICs in it and nowhere else", len(wanted))
	}
	return missing, nil
}

// isMisplaced reports whether a GPU NIC is on an interface that neither our variables nor the pod's own name.
func isMisplaced(t *target, n facts.Interface, wanted []facts.Interface) bool {
	return hasNetwork(wanted, n.Network) && !hasInterface(wanted, n.Name) && !slices.ContainsFunc(t.gpuContainers, func(c facts.Container) bool {
		return strings.Contains(c.CommandLine(), "_IFNAME") || slices.ContainsFunc(c.Env, func(e facts.EnvVar) bool { return strings.Contains(e.Value, n.Name) })
	})
}

// missingNetwork refuses a pod that GKE would refuse, or leave Pending, with less to say.
func missingNetwork(t *target, network string) *finding.Finding {
	if t.job != nil && t.pool == nil && t.networkKeys() == "" && (network == t.job.GVNICNetwork || slices.Contains(t.job.Networks, network)) {
		return finding.JobWiringLost.Cause("the job's first pod was wired for Network %s, which no longer exists", network).Fix(fixRestartJob)
	}
	missing := finding.NetworkMissing.Cause("Network %s does not exist, and no GPUPool will make it", text.Quote(network))
	if t.pool != nil {
		return missing.Fix("GPUPool %s expects it, so ask an admin to create it", t.pool.Name)
	}
	if t.class.hasNetworkProfile() && t.stack.RoCE {
		return missing.Fix("the network profile of %s makes no Networks, so set nodePoolConfig.dra.networking.enabled in it", t.class)
	}
	refusal := missing.Fix("list the %d Networks of %s in the annotation %s, or ask an admin for them or for a GPUPool", t.machine.NICs, t.machine.Name, v1alpha1.NetworksAnnotation)
	if t.stack.RoCE {
		refusal.Fix += "; on DRANET nodes, set the annotation " + v1alpha1.DRANETAnnotation + `: "true"`
	}
	return refusal
}

func hasInterface(nics []facts.Interface, name string) bool {
	return slices.ContainsFunc(nics, func(n facts.Interface) bool { return n.Name == name })
}

func hasNetwork(nics []facts.Interface, name string) bool {
	return slices.ContainsFunc(nics, func(n facts.Interface) bool { return n.Network == name })
}
