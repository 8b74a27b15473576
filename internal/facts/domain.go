package facts

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
)

// ComputeDomainKind is NVIDIA's, from kubernetes-sigs/dra-driver-nvidia-gpu.
var ComputeDomainKind = schema.GroupVersionKind{Group: "resource.nvidia.com", Version: "v1beta1", Kind: "ComputeDomain"}

// ComputeDomain joins the nodes of a job by NVLink. NVIDIA's driver makes the template that it names.
type ComputeDomain struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            struct {
		// NumNodes is written out even at zero, since v25.8.0 has no default.
		NumNodes int `json:"numNodes"`
		Channel  struct {
			ResourceClaimTemplate struct {
				Name string `json:"name"`
			} `json:"resourceClaimTemplate"`
		} `json:"channel"`
	} `json:"spec"`
}

// NewComputeDomain returns one that takes any number of nodes. Its channel's template has the same name.
func NewComputeDomain(meta metav1.ObjectMeta) *ComputeDomain {
	domain := &ComputeDomain{Metadata: meta}
	domain.SetGroupVersionKind(ComputeDomainKind)
	domain.Spec.Channel.ResourceClaimTemplate.Name = meta.Name
	return domain
}

// ChannelOf summarizes the template that the driver will make for a domain.
func ChannelOf(domain *ComputeDomain) ClaimTemplate {
	return ClaimTemplate{Name: domain.Spec.Channel.ResourceClaimTemplate.Name, NVIDIA: true}
}

// DNSNamesFeatureGate is the driver's feature gate that lets nodes join a domain one by one. It is on by default.
const DNSNamesFeatureGate = "IMEXDaemonsWithDNSNames"

// DomainDriver is the part of NVIDIA's DRA driver that serves ComputeDomains on a node.
type DomainDriver struct {
	// Tag is its image's, and is empty for one that has only a digest.
	Tag     string
	GateOff bool
}

// DomainDriverOf returns nil unless the DaemonSet is the driver's kubelet plugin.
func DomainDriverOf(d DaemonSet) *DomainDriver { return d.domainDriver }

// findDomainDriver goes by the container's name. That has stayed the same, and the image's and the DaemonSet's have not.
func findDomainDriver(containers []corev1.Container) *DomainDriver {
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "compute-domains" })
	if i < 0 {
		return nil
	}
	driver := &DomainDriver{}
	_, driver.Tag = SplitImage(containers[i].Image)
	for _, e := range containers[i].Env {
		for gate := range strings.SplitSeq(e.Value, ",") {
			if name, value, _ := strings.Cut(gate, "="); e.Name == "FEATURE_GATES" && strings.TrimSpace(name) == DNSNamesFeatureGate {
				on, _ := strconv.ParseBool(strings.TrimSpace(value))
				driver.GateOff = !on
			}
		}
	}
	return driver
}

// HasDNSNamesFeatureGate reports whether the tag is of a release that has DNSNamesFeatureGate. After v25.12.0, their numbers start again at v0.4.0.
func (d DomainDriver) HasDNSNamesFeatureGate() bool {
	v, err := version.ParseGeneric(d.Tag)
	return err == nil && v.AtLeast(version.MajorMinor(0, 4)) && (v.Major() != 25 || v.Minor() >= 8)
}
