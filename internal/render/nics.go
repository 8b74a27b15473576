package render

import (
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

func wireNICs(e *editor) {
	switch nics, spec := e.plan.NICs.Value, &e.pod.Spec; {
	case nics.Host:
		// ClusterFirst is what the API server fills in, and under hostNetwork it means the node's DNS.
		if spec.DNSPolicy == "" || spec.DNSPolicy == corev1.DNSClusterFirst {
			set(&e.patch, "/spec/dnsPolicy", &spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet)
		}
	case nics.WithGPUs:
		addPairs(e, nics.Pairs)
	case nics.Claim != nil:
		addClaim(e, nics.Claim)
	case len(nics.Networks) > 0:
		listInterfaces(e, nics)
		if nics.Requested {
			requestNetworks(e, nics.Networks)
		}
	}
}

// addClaim gives a resource claim, if there is one, to the pod and its workloads.
func addClaim(e *editor, claim *corev1.PodResourceClaim) {
	if claim == nil {
		return
	}
	if facts.ClaimIndex(e.pod, claim.Name) < 0 {
		appendItem(&e.patch, "/spec/resourceClaims", &e.pod.Spec.ResourceClaims, *claim)
	}
	for _, c := range e.workloads() {
		if !c.Uses(claim.Name) {
			c.useClaim(claim.Name)
		}
	}
}

// addPairs points the pod's claims for GPUs at our template, and gives the further ones to the same containers.
func addPairs(e *editor, pairs []decide.Pair) {
	claims := &e.pod.Spec.ResourceClaims
	for _, p := range pairs {
		if i := facts.ClaimIndex(e.pod, p.Name); i >= 0 {
			*claims = slices.Clone(*claims) // They may still be the caller's.
			set(&e.patch, "/spec/resourceClaims/"+strconv.Itoa(i)+"/resourceClaimTemplateName", &(*claims)[i].ResourceClaimTemplateName, p.ResourceClaimTemplateName)
			continue
		}
		appendItem(&e.patch, "/spec/resourceClaims", claims, p.PodResourceClaim)
		for _, c := range e.workloads() {
			if c.Uses(p.InPlaceOf) {
				c.useClaim(p.Name)
			}
		}
	}
}

func (c *containerEditor) useClaim(name string) {
	appendItem(c.edits, c.path+"/resources/claims", &c.editResources().Claims, corev1.ResourceClaim{Name: name})
}

func listInterfaces(e *editor, nics decide.NICs) {
	annotations := facts.Meta(e.pod).Annotations
	if _, ok := annotations[facts.DefaultInterfaceAnnotation]; !ok {
		e.annotate(facts.DefaultInterfaceAnnotation, facts.PodInterface.Name)
	}
	lacksDefault := !slices.ContainsFunc(nics.Own, func(n facts.Interface) bool { return n.Name == facts.PodInterface.Name })
	if !lacksDefault && len(nics.Added) == 0 {
		return
	}
	text := append(make([]byte, 0, 1024), '[')
	if lacksDefault {
		text = appendInterface(text, facts.PodInterface)
	}
	// The pod's own entries are carried over as text, with any fields that we do not know.
	var entries []json.RawMessage
	if len(nics.Own) > 0 {
		_ = json.Unmarshal([]byte(annotations[facts.InterfacesAnnotation]), &entries) // It has been read once already.
	}
	for _, entry := range entries {
		text = append(append(append(text, "\n  "...), entry...), ',')
	}
	for _, n := range nics.Added {
		text = appendInterface(text, n)
	}
	e.annotate(facts.InterfacesAnnotation, string(append(text[:len(text)-1], "\n]\n"...)))
}

// appendInterface needs no escaping: both names have been validated.
func appendInterface(text []byte, n facts.Interface) []byte {
	for _, part := range [...]string{"\n  " + `{"interfaceName":"`, n.Name, `","network":"`, n.Network, `"},`} {
		text = append(text, part...)
	}
	return text
}

// requestNetworks does what GKE's own webhook is expected to. Any amount that the pod has stays.
func requestNetworks(e *editor, networks []string) {
	if len(e.pod.Spec.Containers) == 0 {
		return
	}
	first := e.container(facts.Container{})
	valid := list.Filter(networks, facts.IsObjectName)
	for _, name := range facts.NetworkResources(valid) {
		hasIt := func(c facts.Container) bool { return slices.Contains(c.ResourceNames(), name) }
		if !slices.ContainsFunc(facts.Containers(e.pod), hasIt) {
			setKey(first.edits, first.path+"/resources/limits", &first.editResources().Limits, name, resource.MustParse("1"))
		}
	}
}
