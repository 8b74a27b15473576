package facts

import (
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// Add adds what an object tells, if it is of a kind that wiring depends on.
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
