package pods

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Stack is a kind of GPUDirect.
type Stack string

// The stacks.
const (
	TCPX  Stack = "tcpx"
	TCPXO Stack = "tcpxo"
	RDMA  Stack = "rdma"
)

const (
	recordAnnotation           = "gpudirect.dev/injected"
	needsAnnotation            = "gpudirect.dev/needs"
	interfacesAnnotation       = "networking.gke.io/interfaces"
	defaultInterfaceAnnotation = "networking.gke.io/default-interface"
	// daemonImage is in the name of both stacks' daemon.
	daemonImage = "tcpgpudmarxd"
)

var statsFlag = regexp.MustCompile(`-nic_metric_directory[= ]["']?(/[^\s"';&|]*)`)

// Network describes a running pod that has, or may have, GPU NICs of its own.
type Network struct {
	Namespace, Pod string
	// Stack is empty if the pod does not say. It is RDMA then, if its NICs are.
	Stack Stack
	// Primary is the name of the NIC that every pod has.
	Primary string
	// ContainerID is of the container through which to look: the daemon's, if there is one.
	ContainerID string
	// StatsDirectory is where the TCPXO daemon writes its counters, or is empty if it was not told to.
	StatsDirectory string
}

// daemonOf returns the container that receives for TCPX or TCPXO, whether the webhook added it or the user did.
func daemonOf(p *corev1.Pod) *corev1.Container {
	recorded := annotationField(p.Annotations[needsAnnotation], "daemon")
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if c.Name == recorded || strings.Contains(c.Image, daemonImage) {
			return &c
		}
	}
	return nil
}

func stackOf(p *corev1.Pod, daemon *corev1.Container) Stack {
	switch recorded := Stack(annotationField(p.Annotations[recordAnnotation], "stack")); {
	case recorded == TCPX, recorded == TCPXO, recorded == RDMA:
		return recorded
	case daemon == nil:
		return ""
	case strings.Contains(daemon.Image, "gpudirect-tcpx/"): // People copy one stack's container name into the other's pods.
		return TCPX
	case strings.Contains(daemon.Image+daemon.Name, string(TCPXO)):
		return TCPXO
	}
	return TCPX
}

// networkOf returns nil for a pod on the node's network, since those NICs also carry others' traffic.
func networkOf(p *corev1.Pod, daemon *corev1.Container, holdsGPUs bool) *Network {
	n := &Network{Namespace: p.Namespace, Pod: p.Name, Stack: stackOf(p, daemon), Primary: cmp.Or(p.Annotations[defaultInterfaceAnnotation], "eth0")}
	mayHaveNICs := len(p.Spec.ResourceClaims) > 0 || holdsGPUs && p.Annotations[interfacesAnnotation] != ""
	if p.Spec.HostNetwork || n.Stack == "" && !mayHaveNICs {
		return nil
	}
	if daemon != nil {
		if match := statsFlag.FindStringSubmatch(strings.Join(slices.Concat(daemon.Command, daemon.Args), " ")); match != nil {
			n.StatsDirectory = match[1]
		}
	}
	for _, status := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if _, id, ok := strings.Cut(status.ContainerID, "://"); ok && status.State.Running != nil && (daemon == nil || daemon.Name == status.Name) {
			n.ContainerID = id
			return n
		}
	}
	return nil
}

// annotationField reads an annotation such as "machine=a3-megagpu-8g,stack=tcpxo".
func annotationField(annotation, key string) string {
	for pair := range strings.SplitSeq(annotation, ",") {
		if value, ok := strings.CutPrefix(pair, key+"="); ok {
			return value
		}
	}
	return ""
}
