package facts

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// ComputeClassKind is GKE's. Its Go module has no versions, so we decode the few fields that we read.
var ComputeClassKind = schema.GroupVersionKind{Group: "cloud.google.com", Version: "v1", Kind: "ComputeClass"}

// ComputeClass is what wiring reads of one of GKE's.
type ComputeClass struct {
	Name string

	spec ClassSpec
}

// ClassSpec is the part of a ComputeClass's spec that decides the wiring.
type ClassSpec struct {
	// Priorities are fallbacks, so a pod may land on any.
	Priorities     []ClassPriority `json:"priorities"`
	NodePoolConfig struct {
		DRA struct {
			Networking struct {
				Enabled bool `json:"enabled"`
			} `json:"networking"`
		} `json:"dra"`
	} `json:"nodePoolConfig"`
	WhenUnsatisfiable string `json:"whenUnsatisfiable"`
}

// ClassPriority is one kind of node that a class may give.
type ClassPriority struct {
	MachineType   string   `json:"machineType"`
	MachineFamily string   `json:"machineFamily"`
	NodePools     []string `json:"nodepools"`
	GPU           struct {
		Type    string `json:"type"`
		Count   int64  `json:"count"`
		Sharing *struct {
			Clients       int64  `json:"maxSharedClientsPerGPU"`
			PartitionSize string `json:"gpuPartitionSize"`
		} `json:"gpuSharing"`
	} `json:"gpu"`
	NetworkProfile string `json:"acceleratorNetworkProfile"`
	GPUDirect      string `json:"gpuDirect"`
}

// ComputeClassOf summarizes a ComputeClass.
func ComputeClassOf(object *unstructured.Unstructured) (ComputeClass, error) {
	var whole struct {
		Spec ClassSpec `json:"spec"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &whole)
	return ComputeClass{object.GetName(), whole.Spec}, err
}

// FindClass returns the spec of one of the cluster's classes, or nil.
func FindClass(cluster *Cluster, name string) *ClassSpec {
	if i := slices.IndexFunc(cluster.ComputeClasses, func(c ComputeClass) bool { return c.Name == name }); i >= 0 {
		return &cluster.ComputeClasses[i].spec
	}
	return nil
}

// ClassesOf returns the ComputeClass that a pod selects, or else its namespace's default. An affinity can allow several.
// The cluster's own default class does not count: beside it, a pod may still select a machine.
func ClassesOf(p *Pod, namespaceLabels map[string]string) (names []string, byNamespace bool) {
	if name, selected := p.Spec.NodeSelector[ComputeClassLabel]; selected {
		return []string{name}, false
	}
	for _, term := range PlacementOf(p) {
		names = append(names, term.allowedValues(ComputeClassLabel)...)
	}
	if len(names) > 0 {
		slices.Sort(names)
		return slices.Compact(names), false
	}
	name := namespaceLabels[defaultClassLabel]
	if owner := metav1.GetControllerOfNoCopy(p.ObjectMeta()); owner == nil || owner.Kind != "DaemonSet" {
		name = cmp.Or(namespaceLabels[defaultClassLabel+"-non-daemonset"], name)
	}
	return list.Filter([]string{name}, func(name string) bool { return name != "" }), name != ""
}

// rejectedBesideClass is from docs.cloud.google.com/kubernetes-engine/docs/concepts/about-custom-compute-classes.
var rejectedBesideClass = append([]string{corev1.LabelInstanceTypeStable, machineconfig.AcceleratorLabel}, list.Map([]string{
	"machine-family", "machine-type", "gke-spot", "gke-gpu-driver-version", "reservation-name", "reservation-project", "reservation-affinity",
	"gke-ephemeral-storage-local-ssd", "gke-boot-disk", "gke-boot-disk-size", "gke-node-pool-group-name", "gke-workload-type",
}, func(name string) string { return "cloud.google.com/" + name })...)

// RejectedBesideClass returns the labels that a pod selects, and that GKE rejects if it also has a ComputeClass.
func RejectedBesideClass(p *Pod) []string {
	return list.Filter(rejectedBesideClass, PlacementOf(p).Requires)
}
