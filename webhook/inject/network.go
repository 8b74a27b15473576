package inject

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

const (
	interfacesAnnotation       = "networking.gke.io/interfaces"
	defaultInterfaceAnnotation = "networking.gke.io/default-interface"
	networkResourcePrefix      = "networking.gke.io.networks/"

	// maxNetworks is far above any machine's NICs. It stops a range from expanding without bound.
	maxNetworks = 64
)

var (
	podInterface = nic{Interface: "eth0", Network: "default"}
	rangePattern = regexp.MustCompile(`^(.*)\[\s*(\d{1,9})\s*-\s*(\d{1,9})\s*\](.*)$`)
)

// nic is an entry of the interfaces annotation.
type nic struct {
	Interface string `json:"interfaceName"`
	Network   string `json:"network"`
}

func (r *request) parseNetworks(value string) error {
	var names []string
	for _, item := range fields(strings.ToLower(value), ",") {
		expanded, err := expandRange(item)
		if err != nil {
			return err
		}
		for _, name := range expanded {
			switch {
			case len(validation.IsDNS1123Subdomain(name)) > 0:
				return fmt.Errorf("%s is not a Network's name; write a range such as vpc-[1-8], or a list such as a,b,c,d", quote(name))
			case name == podInterface.Network || slices.Contains(names, name):
				return fmt.Errorf("%q is taken; list only the GPU NICs, each with a Network of its own", name)
			case len(names) == maxNetworks:
				return errors.New("lists more Networks than any machine has NICs; give one for each GPU NIC")
			}
			names = append(names, name)
		}
	}
	switch {
	case len(names) == 0:
		return errors.New("is empty; write a range such as vpc-[1-8], or remove it")
	case r.networks != nil && !slices.Equal(r.networks, names):
		return fmt.Errorf("differs from %s; remove one of them", v1alpha1.NetworksAnnotation)
	}
	r.networks = names
	return nil
}

// expandRange turns net-[08-10] into net-08, net-09 and net-10.
func expandRange(item string) ([]string, error) {
	parts := rangePattern.FindStringSubmatch(item)
	if parts == nil {
		return []string{item}, nil
	}
	// The pattern admits only numbers that fit.
	first, _ := strconv.Atoi(parts[2])
	last, _ := strconv.Atoi(parts[3])
	if last < first || last-first >= maxNetworks {
		return nil, fmt.Errorf("%s must count upwards, with one Network for each GPU NIC, as in vpc-[1-8]", quote(item))
	}
	var names []string
	for n := first; n <= last; n++ {
		names = append(names, fmt.Sprintf("%s%0*d%s", parts[1], len(parts[2]), n, parts[4]))
	}
	return names, nil
}

func (w *wiring) wireNetworks() *Refusal {
	existing, annotated := w.pod.meta().Annotations[interfacesAnnotation]
	if w.pod.Spec.HostNetwork {
		if annotated || w.networks != nil {
			w.warn("the pod has hostNetwork and so uses the node's NICs; remove its annotations that name Networks")
		}
		// ClusterFirst is what the API server fills in, and under hostNetwork it means the node's DNS.
		if policy := w.pod.Spec.DNSPolicy; policy == "" || policy == corev1.DNSClusterFirst {
			set(&w.patch, "/spec/dnsPolicy", &w.pod.Spec.DNSPolicy, corev1.DNSClusterFirstWithHostNet)
		}
		return nil
	}
	if w.stack.AnyInterfaceName && w.claimsNICs() && !annotated && w.networks == nil {
		w.warn("the pod has a resource claim named for RDMA, so no Networks were added; if that claim is not its NICs, set the annotation %s", v1alpha1.NetworksAnnotation)
		return nil
	}

	wanted, refusal := w.gpuNICs()
	if refusal != nil {
		return refusal
	}
	var have []nic
	var entries []json.RawMessage
	if annotated && (json.Unmarshal([]byte(existing), &have) != nil || json.Unmarshal([]byte(existing), &entries) != nil) {
		return refuse(reasonNetworkConflict, `annotation %s is not a JSON list of {"interfaceName": ..., "network": ...}; correct it, or remove it to have it written for you`, interfacesAnnotation)
	}
	missing, refusal := w.missingNICs(have, wanted)
	if refusal != nil {
		return refusal
	}
	if gvnic := w.gvnicNetwork(); gvnic != "" && !annotated && !hasNetwork(missing, gvnic) {
		missing = slices.Insert(missing, 0, nic{"eth1", gvnic})
	}

	if _, ok := w.pod.meta().Annotations[defaultInterfaceAnnotation]; !ok {
		w.annotate(defaultInterfaceAnnotation, podInterface.Interface)
	}
	// The pod's own entries are carried over as text, with any fields that we do not know.
	var lines []string
	if !hasInterface(have, podInterface.Interface) {
		lines = append(lines, podInterface.json())
	}
	for _, entry := range entries {
		lines = append(lines, string(entry))
	}
	for _, n := range missing {
		lines = append(lines, n.json())
	}
	if len(lines) > len(entries) {
		w.annotate(interfacesAnnotation, "[\n  "+strings.Join(lines, ",\n  ")+"\n]\n")
	}
	if w.table.RequestNetworkResources {
		w.requestNetworkResources(slices.Concat(have, missing))
	}
	return nil
}

// json needs no escaping: both names have been validated.
func (n nic) json() string {
	return `{"interfaceName":"` + n.Interface + `","network":"` + n.Network + `"}`
}

// gvnicNetwork returns the Network of an RDMA machine's second gVNIC, if there is one.
func (w *wiring) gvnicNetwork() string {
	if w.pool != nil {
		return w.pool.Status.Wiring.GVNICNetwork
	}
	if w.exists(w.machine.OptionalNetwork) {
		return w.machine.OptionalNetwork
	}
	return ""
}

func (w *wiring) exists(network string) bool { return slices.Contains(w.cluster.Networks, network) }

func (w *wiring) gpuNetworks() []string {
	switch {
	case w.networks != nil:
		return w.networks
	case w.pool != nil:
		return w.pool.Status.Wiring.Networks
	}
	// Google's gpudirect-webhook made vpc-1 and so on, where Google's guides make vpc1.
	legacy, _ := expandRange(fmt.Sprintf("vpc-[1-%d]", w.machine.NICs))
	if w.machine.Networks[0] == "vpc1" && !w.exists("vpc1") && len(legacy) > 0 && all(legacy, w.exists) {
		return legacy
	}
	return w.machine.Networks
}

func (w *wiring) gpuNICs() ([]nic, *Refusal) {
	networks := w.gpuNetworks()
	if len(networks) != w.machine.NICs {
		return nil, refuse(reasonInvalidValue, "annotation %s lists %d Networks, and %s has %d GPU NICs; list one for each, in order",
			v1alpha1.NetworksAnnotation, len(networks), w.machine.Name, w.machine.NICs)
	}
	nics := make([]nic, len(networks))
	for i, network := range networks {
		nics[i] = nic{"eth" + strconv.Itoa(w.stack.FirstInterface+i), network}
	}
	return nics, nil
}

// missingNICs returns what completes a pod's own list. A full list may use any Networks, but a partial
// one must agree with ours, or the rest would be a guess.
func (w *wiring) missingNICs(have, wanted []nic) (missing []nic, _ *Refusal) {
	full := all(wanted, func(n nic) bool { return hasInterface(have, n.Interface) })
	if w.stack.AnyInterfaceName {
		if all(wanted, func(n nic) bool { return hasNetwork(have, n.Network) }) {
			return nil, nil
		}
		others := filter(have, func(n nic) bool {
			return n.Interface != podInterface.Interface && n.Network != w.machine.OptionalNetwork && n.Interface != "eth1"
		})
		full = len(others) >= len(wanted)
	}
	if full && w.networks == nil {
		return nil, nil
	}
	for _, n := range wanted {
		switch {
		case slices.Contains(have, n):
		case hasInterface(have, n.Interface) || hasNetwork(have, n.Network):
			return nil, refuse(reasonNetworkConflict, "%s needs %s on Network %s, and annotation %s says otherwise; remove that annotation, or list all %d GPU NICs in it and nowhere else",
				w.machine.Name, n.Interface, n.Network, interfacesAnnotation, len(wanted))
		default:
			missing = append(missing, n)
		}
	}
	return missing, nil
}

func hasInterface(nics []nic, name string) bool {
	return slices.ContainsFunc(nics, func(n nic) bool { return n.Interface == name })
}

func hasNetwork(nics []nic, name string) bool {
	return slices.ContainsFunc(nics, func(n nic) bool { return n.Network == name })
}

// requestNetworkResources does what GKE's own webhook is expected to. Any amount that the pod has stays.
func (w *wiring) requestNetworkResources(nics []nic) {
	containers := w.containers()
	first := containers[len(w.pod.Spec.InitContainers):]
	if len(first) == 0 {
		return
	}
	c := first[0]
	for _, n := range nics {
		if n.Interface == podInterface.Interface || len(validation.IsDNS1123Subdomain(n.Network)) > 0 {
			continue
		}
		for _, suffix := range []string{"", ".IP"} {
			name := corev1.ResourceName(networkResourcePrefix + n.Network + suffix)
			if !slices.ContainsFunc(containers, func(c *slot) bool { return c.hasResource(name) }) {
				resources := ensure(c.patch, c.path+"/resources", &c.Resources)
				setKey(c.patch, c.path+"/resources/limits", &resources.Limits, name, resource.MustParse("1"))
			}
		}
	}
}

func (w *wiring) claimsNICs() bool {
	return slices.ContainsFunc(w.gpuContainers(), func(c *slot) bool { return w.hasClaim(c, isRDMA) })
}

// hasClaim reports whether the container uses one of the pod's resource claims that matches.
func (w *wiring) hasClaim(c *slot, matches func(corev1.PodResourceClaim) bool) bool {
	return slices.ContainsFunc(w.pod.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool {
		return matches(claim) && slices.ContainsFunc(c.Resources.Claims, func(used corev1.ResourceClaim) bool { return used.Name == claim.Name })
	})
}

// isRDMA goes by name, as Google's DRANET samples allow: a pod does not show its claims' device class.
func isRDMA(claim corev1.PodResourceClaim) bool {
	return strings.Contains(claim.Name, "rdma") || (claim.ResourceClaimTemplateName != nil && strings.Contains(*claim.ResourceClaimTemplateName, "rdma"))
}

func isNotRDMA(claim corev1.PodResourceClaim) bool { return !isRDMA(claim) }
