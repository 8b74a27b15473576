package facts

import (
	"cmp"
	"slices"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Kind is a kind of object that wiring depends on.
type Kind struct {
	schema.GroupKind
	// Empty has the type that Add takes. It is unstructured where clusters serve different versions.
	Empty runtime.Object
	// Namespaced is set if only those in the pod's own namespace count.
	Namespaced bool
	// ClusterOnly is set if wiring reads what a cluster fills in, so that a manifest's object tells nothing.
	ClusterOnly bool
	// MayBeForbidden is set if few pods refer to the kind. Each of those is told what could not be read.
	MayBeForbidden bool
}

// Kinds are what a reader of facts must list. It also needs the pod's Namespace.
var Kinds = []Kind{
	{GroupKind: schema.GroupKind{Kind: "Node"}, Empty: &corev1.Node{}, ClusterOnly: true},
	{GroupKind: schema.GroupKind{Group: networkv1.GroupName, Kind: "Network"}, Empty: &networkv1.Network{}},
	{GroupKind: schema.GroupKind{Group: networkv1.GroupName, Kind: "GKENetworkParamSet"}, Empty: &networkv1.GKENetworkParamSet{}, ClusterOnly: true},
	{GroupKind: schema.GroupKind{Group: v1alpha1.GroupVersion.Group, Kind: "GPUPool"}, Empty: &v1alpha1.GPUPool{}},
	// An installer in any namespace serves the pods of all.
	{GroupKind: schema.GroupKind{Group: appsv1.GroupName, Kind: "DaemonSet"}, Empty: &appsv1.DaemonSet{}},
	{GroupKind: ComputeClassKind.GroupKind(), Empty: &unstructured.Unstructured{}, MayBeForbidden: true},
	{GroupKind: ClaimTemplateKind, Empty: &unstructured.Unstructured{}, Namespaced: true},
	{GroupKind: ClaimKind, Empty: &unstructured.Unstructured{}, Namespaced: true, MayBeForbidden: true},
	{GroupKind: schema.GroupKind{Kind: "LimitRange"}, Empty: &corev1.LimitRange{}, Namespaced: true},
}

// Add adds what a Namespace, or an object of one of the Kinds, tells.
func Add(c *Cluster, object any) {
	switch o := object.(type) {
	case *corev1.Node:
		c.Nodes = append(c.Nodes, NodeOf(o))
	case *networkv1.Network:
		c.Networks = append(c.Networks, o.Name)
	case *networkv1.GKENetworkParamSet:
		if network, isNIC := DeviceNetworkOf(o); isNIC {
			c.DeviceNetworks = append(c.DeviceNetworks, network)
		}
	case *v1alpha1.GPUPool:
		c.Pools = append(c.Pools, o)
	case *appsv1.DaemonSet:
		c.DaemonSets = append(c.DaemonSets, DaemonSetOf(o))
	case *corev1.Namespace:
		c.Namespace, c.NamespaceLabels, c.NamespaceAnnotations = o.Name, o.Labels, o.Annotations
	case *unstructured.Unstructured:
		_ = AddUnstructured(c, o) // Only the pods that refer to a malformed one are told of it.
	case *corev1.LimitRange:
		c.LimitRanges = append(c.LimitRanges, LimitRangeOf(o))
	}
}

// AddUnstructured adds a ComputeClass, a claim or a claim template, in any version. One that is malformed is left out.
func AddUnstructured(c *Cluster, object *unstructured.Unstructured) error {
	if object.GetKind() == ComputeClassKind.Kind {
		class, err := ComputeClassOf(object)
		if err == nil {
			c.ComputeClasses = append(c.ComputeClasses, class)
		}
		return err
	}
	switch claim, err := claimOfAnyVersion(object); {
	case err != nil:
		return err
	case object.GetKind() == ClaimKind.Kind:
		c.Claims = append(c.Claims, claim)
	default:
		c.ClaimTemplates = append(c.ClaimTemplates, claim)
	}
	return nil
}

// Apply returns the facts of a cluster once the objects of a manifest have been applied to it.
func Apply(c, manifest Cluster) Cluster {
	if len(manifest.NamespaceLabels)+len(manifest.NamespaceAnnotations) > 0 {
		c.NamespaceLabels = list.MergeMaps(c.NamespaceLabels, manifest.NamespaceLabels)
		c.NamespaceAnnotations = list.MergeMaps(c.NamespaceAnnotations, manifest.NamespaceAnnotations)
	}
	// These are looked up by name, and the first wins.
	c.Networks = slices.Concat(manifest.Networks, c.Networks)
	c.ComputeClasses = slices.Concat(manifest.ComputeClasses, c.ComputeClasses)
	c.ClaimTemplates = slices.Concat(manifest.ClaimTemplates, c.ClaimTemplates)
	c.Claims = slices.Concat(manifest.Claims, c.Claims)

	c.Pools = replaceByName(c.Pools, manifest.Pools, (*v1alpha1.GPUPool).GetName)
	c.DaemonSets = replaceByName(c.DaemonSets, manifest.DaemonSets, DaemonSet.String)
	c.LimitRanges = replaceByName(c.LimitRanges, manifest.LimitRanges, func(r LimitRange) string { return r.Name })
	return c
}

// replaceByName returns a new list in order of name.
func replaceByName[T any](old, replacements []T, name func(T) string) []T {
	both := slices.Concat(replacements, old)
	slices.SortStableFunc(both, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	return slices.CompactFunc(both, func(a, b T) bool { return name(a) == name(b) })
}
