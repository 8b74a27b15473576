package sim

import (
	"context"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CreateNetwork makes a Ready Network of type Device, as an admin would have by hand.
func CreateNetwork(ctx context.Context, c client.Client, name string) error {
	network := &networkv1.Network{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: networkv1.NetworkSpec{
		Type:          networkv1.DeviceNetworkType,
		ParametersRef: &networkv1.NetworkParametersReference{Group: networkv1.GroupName, Kind: "GKENetworkParamSet", Name: name},
	}}
	if err := c.Create(ctx, network); err != nil {
		return err
	}
	network.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue, Reason: "NetworkReady", LastTransitionTime: metav1.Now()}}
	return c.Status().Update(ctx, network)
}

// TCPXOInstaller returns a DaemonSet shaped like Google's installer of the NCCL plugin.
func TCPXOInstaller() *appsv1.DaemonSet {
	const name = "nccl-tcpxo-installer"
	return nodeAgent(name, "nvidia-h100-mega-80gb", corev1.Container{
		Name: name, Image: "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev:v1.0.15",
	})
}

func nodeAgent(name, accelerator string, initContainers ...corev1.Container) *appsv1.DaemonSet {
	labels := map[string]string{"k8s-app": name}
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			NodeSelector:   map[string]string{acceleratorLabel: accelerator},
			Tolerations:    []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			InitContainers: initContainers,
			Containers:     []corev1.Container{{Name: "pause", Image: "pause"}},
		}},
	}}
}
