package sim

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PCIeRoot is the attribute that a GPU shares with the NIC beside it.
const PCIeRoot = "resource.kubernetes.io/pcieRoot"

// publish offers devices of a node to claims, under a class that takes all of the driver's. Each has a PCIe root.
func (s *Simulation) publish(ctx context.Context, slice, node, driver, class, kind string, roots []int) error {
	deviceClass := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: class}, Spec: resourcev1.DeviceClassSpec{
		Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}}},
	}}
	devices := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: slice}, Spec: resourcev1.ResourceSliceSpec{
		Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
	}}
	for i, root := range roots {
		devices.Spec.Devices = append(devices.Spec.Devices, resourcev1.Device{
			Name:       fmt.Sprint(kind, "-", i),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{PCIeRoot: {StringValue: new(fmt.Sprintf("pci0000:%02x", root))}},
		})
	}
	return errors.Join(client.IgnoreAlreadyExists(s.Create(ctx, deviceClass)), client.IgnoreAlreadyExists(s.Create(ctx, devices)))
}

// AddNodeWithClaimedGPUs adds a DRANET node of eight GPUs, which NVIDIA's DRA driver offers in place of the device
// plugin. They are in another order than the NICs, so that the first free of each are no pair.
func (s *Simulation) AddNodeWithClaimedGPUs(ctx context.Context, node *corev1.Node) error {
	const driver = "gpu.nvidia.com"
	node.Labels[DRANETLabel], node.Status.Capacity[gpuResource] = "true", resource.Quantity{}
	return errors.Join(AddNodes(ctx, s, node), s.publish(ctx, node.Name+"-gpus", node.Name, driver, driver, "gpu", []int{7, 6, 5, 4, 3, 2, 1, 0}))
}

// DRADriver returns a DaemonSet shaped like the kubelet plugin of NVIDIA's DRA driver. Nothing runs behind it.
func DRADriver(tag string) *appsv1.DaemonSet {
	driver := nodeAgent("nvidia-dra-driver-gpu-kubelet-plugin")
	driver.Spec.Template.Spec.NodeSelector[acceleratorLabel] = "nvidia-gb200"
	driver.Spec.Template.Spec.Containers = []corev1.Container{{Name: "compute-domains", Image: "nvcr.io/nvidia/k8s-dra-driver-gpu:" + tag}}
	return driver
}
