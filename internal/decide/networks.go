package decide

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

var numberPattern = regexp.MustCompile(`\d{1,9}`)

// networkSet is the Networks of one node's additional NICs.
type networkSet struct {
	// gpu are the GPU NICs', in order, and gvnic is that of an RDMA machine's second gVNIC, if there is one.
	gpu   []string
	gvnic string
}

func (f networkSet) String() string { return f.gpu[0] + " to " + f.gpu[len(f.gpu)-1] }

func (f networkSet) sameGPUNICs(other networkSet) bool { return slices.Equal(f.gpu, other.gpu) }

// networkFinder finds the Networks of a machine's NICs in the cluster.
type networkFinder struct{ *target }

// networkSets returns what the pod's Networks could be, from the best source that has any. There is at least one.
func (d networkFinder) networkSets(own []facts.Interface) ([]networkSet, Reason) {
	if d.pool != nil {
		return []networkSet{{d.pool.Status.Wiring.Networks, d.pool.Status.Wiring.GVNICNetwork}}, Reason{FromPool, "they are the GPUPool's", d.pool.Name}
	}
	if d.job != nil && len(d.job.Networks) > 0 {
		return []networkSet{networksOfJob(d.job)}, Reason{FromJob, "the job's first pod got them", ""}
	}
	defaults := networkSet{gpu: d.machine.Networks}
	if d.exists(d.machine.OptionalNetwork) {
		defaults.gvnic = d.machine.OptionalNetwork
	}
	found, reason := d.setsOfNodes(), Reason{FromNodes, "the pod's nodes are attached to them", ""}
	if d.networks != nil {
		named := networkSet{d.networks, defaults.gvnic}
		if onNodes, ok := list.Find(found, named.sameGPUNICs); ok {
			named = onNodes
		}
		return []networkSet{named}, Reason{FromPod, "the pod names them", v1alpha1.NetworksAnnotation}
	}
	if len(found) == 0 {
		found, reason = d.setsByName(defaults), Reason{FromNetworks, "no node tells, and their names fit the machine", ""}
	}
	// Networks that the pod lists itself settle the matter, and then the table's names do.
	if listed := list.Filter(found, func(f networkSet) bool {
		return slices.ContainsFunc(own, func(n facts.Interface) bool { return slices.Contains(f.gpu, n.Network) })
	}); len(listed) > 0 {
		found = listed
	}
	if i := slices.IndexFunc(found, defaults.sameGPUNICs); i >= 0 {
		if reason.Source == FromNetworks && len(found) > 1 && len(own) <= 1 {
			d.warn(finding.NetworksAssumed.Cause("no node tells the pod's Networks, so %s were taken over %s", defaults, found[(i+1)%len(found)]).
				Fix("if its nodes have others, list them in the annotation %s", v1alpha1.NetworksAnnotation))
		}
		return found[i : i+1], reason
	}
	if len(found) == 0 {
		return []networkSet{defaults}, Reason{FromTable, "they are the machine's usual names", ""}
	}
	return found, reason
}

// setsOfNodes returns what the pod's nodes are attached to. It is the only source that knows the order.
func (d networkFinder) setsOfNodes() (found []networkSet) {
	var seen [][]string
	for _, node := range d.nodes {
		if slices.ContainsFunc(seen, func(networks []string) bool { return slices.Equal(networks, node.Networks) }) {
			continue
		}
		seen = append(seen, node.Networks)
		f := networkSet{gpu: list.Filter(node.Networks, d.suitsGPUNIC)}
		if others := list.Filter(node.Networks, func(name string) bool { return d.isUnpooledNIC(name, false) }); d.stack.RoCE && len(others) == 1 {
			f.gvnic = others[0]
		}
		switch i := slices.IndexFunc(found, f.sameGPUNICs); {
		case len(f.gpu) != d.machine.NICs:
		case i < 0:
			found = append(found, f)
		case found[i].gvnic != f.gvnic:
			found[i].gvnic = "" // The pod must fit all these nodes.
		}
	}
	return found
}

// setsByName is for a machine with no nodes yet. Terraform and xpk number their Networks in NIC order, so it
// looks for names that differ only in one number, which runs without a gap over exactly the machine's NICs.
func (d networkFinder) setsByName(defaults networkSet) (found []networkSet) {
	// Google's gpudirect-webhook made vpc-1 and so on, where Google's guides make vpc1.
	legacy := expandRange(fmt.Sprintf("vpc-[1-%d]", d.machine.NICs))
	switch {
	case list.All(defaults.gpu, d.exists):
		found = append(found, defaults)
	case defaults.gpu[0] == "vpc1" && !d.exists("vpc1") && len(legacy) > 0 && list.All(legacy, d.exists):
		return []networkSet{{gpu: legacy}}
	}
	type member struct {
		number int
		name   string
	}
	families := map[string][]member{}
	for _, name := range list.Filter(d.cluster.Networks, d.suitsGPUNIC) {
		for _, at := range numberPattern.FindAllStringIndex(name, -1) {
			number, _ := strconv.Atoi(name[at[0]:at[1]]) // The pattern admits only numbers that fit.
			family := name[:at[0]] + "#" + name[at[1]:]
			families[family] = append(families[family], member{number, name})
		}
	}
	for _, family := range list.SortedKeys(families) {
		members := families[family]
		slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.number, b.number) })
		f := networkSet{gvnic: defaults.gvnic}
		for i, m := range members {
			if m.number == members[0].number+i {
				f.gpu = append(f.gpu, m.name)
			}
		}
		if len(members) == d.machine.NICs && len(f.gpu) == len(members) && !slices.ContainsFunc(found, f.sameGPUNICs) {
			found = append(found, f)
		}
	}
	return found
}

func (d networkFinder) suitsGPUNIC(network string) bool {
	return d.isUnpooledNIC(network, d.stack.RoCE)
}

// isUnpooledNIC reports whether a Network is a NIC's of the one kind or the other, and not a GPUPool's, whose pods it is kept for.
func (d networkFinder) isUnpooledNIC(network string, rdma bool) bool {
	return slices.Contains(d.cluster.DeviceNetworks, facts.DeviceNetwork{Name: network, RDMA: rdma}) && d.exists(network) && d.poolOf(network) == nil
}

func (d networkFinder) exists(network string) bool {
	return slices.Contains(d.cluster.Networks, network)
}

func (d networkFinder) poolMakes(network string) bool {
	p := d.poolOf(network)
	return p != nil && p.DeletionTimestamp.IsZero()
}

// poolOf returns the GPUPool whose own Network this is, even if it is being deleted, or nil.
func (d networkFinder) poolOf(network string) *v1alpha1.GPUPool {
	found, _ := list.Find(d.cluster.Pools, func(p *v1alpha1.GPUPool) bool {
		wiring := p.Status.Wiring
		return wiring != nil && len(p.Spec.Networks) == 0 && (wiring.GVNICNetwork == network || slices.Contains(wiring.Networks, network))
	})
	return found
}
