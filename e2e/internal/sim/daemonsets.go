package sim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TCPXOInstaller returns a DaemonSet shaped like Google's installer of the NCCL plugin.
func TCPXOInstaller() *appsv1.DaemonSet {
	const name = "nccl-tcpxo-installer"
	return nodeAgent(name, corev1.Container{Name: name, Image: "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev:v1.0.15"})
}

// DeviceInjector returns a DaemonSet named like Google's NRI device injector.
func DeviceInjector() *appsv1.DaemonSet { return nodeAgent("device-injector") }

func nodeAgent(name string, initContainers ...corev1.Container) *appsv1.DaemonSet {
	labels := map[string]string{"k8s-app": name}
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			NodeSelector:   map[string]string{acceleratorLabel: "nvidia-h100-mega-80gb"},
			Tolerations:    []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			InitContainers: initContainers,
			Containers:     []corev1.Container{{Name: "pause", Image: "pause"}},
		}},
	}}
}
