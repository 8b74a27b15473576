package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DRANETLabel makes a node offer its RDMA NICs to claims.
const DRANETLabel = "cloud.google.com/gke-networking-dra-driver"

const dranetDriver = "dra.net"

// attach gives a node a NIC on each Network, and says so as GKE does.
func attach(node *corev1.Node, networks []string) {
	if len(networks) == 0 {
		return
	}
	maps.Copy(node.Status.Allocatable, networkResources(networks))
	nics := networkv1.NICInfoAnnotation{{BirthName: "eth0", BirthIP: "10.128.0.2"}}
	var attached networkv1.NorthInterfacesAnnotation
	for i, network := range networks {
		address := fmt.Sprintf("10.48.%d.2", i)
		nics = append(nics, networkv1.NICInfoRef{BirthName: fmt.Sprint("eth", i+1), BirthIP: address})
		attached = append(attached, networkv1.NorthInterface{Network: network, IpAddress: address})
	}
	// No source promises an order, so nothing may come to depend on one.
	slices.Reverse(attached)
	for key, value := range map[string]any{networkv1.NICInfoAnnotationKey: nics, networkv1.NorthInterfacesAnnotationKey: attached} {
		text, _ := networkv1.MarshalAnnotation(value) // These types always encode.
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, text)
	}
}

// publishNICs is GKE's managed DRANET, as far as the scheduler sees it.
func (s *Simulation) publishNICs(ctx context.Context) error {
	var nodes corev1.NodeList
	errs := []error{s.cache.List(ctx, &nodes, client.MatchingLabels{DRANETLabel: "true"})}
	for _, node := range nodes.Items {
		if s.cache.Get(ctx, client.ObjectKey{Name: node.Name}, &resourcev1.ResourceSlice{}) == nil {
			continue
		}
		roots := []int{0, 1, 2, 3, 4, 5, 6, 7}
		if node.Labels[acceleratorLabel] == "nvidia-gb200" {
			roots = roots[:4]
		}
		errs = append(errs, s.publish(ctx, node.Name, node.Name, dranetDriver, "mrdma.google.com", "nic", roots))
	}
	return errors.Join(errs...)
}
