package facts

import (
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// Cluster is what is known about the cluster. The zero value means nothing is.
type Cluster struct {
	// Complete is set when the lists were read from a cluster, so that what they lack does not exist.
	Complete bool
	// Admitting is set for a pod that is being created. A queue has then had its say on placement, which it
	// has not for a manifest.
	Admitting bool
	// Queued is set for a template that Kueue will read with its wiring.
	Queued bool

	// Namespace is the pod's, and the next five describe it.
	Namespace            string
	NamespaceLabels      map[string]string
	NamespaceAnnotations map[string]string
	ClaimTemplates       []ClaimTemplate
	LimitRanges          []LimitRange
	// Claims are ResourceClaims. Those that the pod names directly are enough.
	Claims []ClaimTemplate

	Nodes []Node
	// Networks names the Network objects that exist, and DeviceNetworks describes those that stand for a NIC.
	Networks       []string
	DeviceNetworks []DeviceNetwork
	// Pools are the GPUPools, in name order.
	Pools          []*v1alpha1.GPUPool
	DaemonSets     []DaemonSet
	ComputeClasses []ComputeClass
	// Flavors are those that Kueue may yet give a pod that is created before it has one.
	Flavors []Flavor
	// DomainObstacle says why no ComputeDomain can be created, if that is known.
	DomainObstacle string

	// Workload names the job of a template in a manifest, as in jobset-train. Its pods have no owner yet to tell it.
	Workload string
	// JobReleases are the plugin releases that the other pods of the pod's job were wired for.
	JobReleases []string
	// JobChoices are what its first pods were wired for, the oldest first.
	JobChoices []v1alpha1.JobChoice
}

// DeviceNetwork is a Network that hands a whole NIC to a pod.
type DeviceNetwork struct {
	Name string
	RDMA bool
}

// DeviceNetworkOf returns the Network that GKE has found to use a parameter set, if that is a NIC's.
func DeviceNetworkOf(params *networkv1.GKENetworkParamSet) (DeviceNetwork, bool) {
	n := DeviceNetwork{Name: params.Status.NetworkName, RDMA: params.Spec.DeviceMode == networkv1.RDMA}
	return n, n.Name != "" && params.Spec.DeviceMode != ""
}
