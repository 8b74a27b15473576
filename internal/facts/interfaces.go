package facts

import (
	"encoding/json"
	"strings"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"
)

// Interface is an entry of a pod's InterfacesAnnotation.
type Interface struct {
	Name    string `json:"interfaceName"`
	Network string `json:"network"`
}

// PodInterface is the one that every pod has.
var PodInterface = Interface{Name: "eth0", Network: "default"}

// Interfaces returns what a pod's annotation lists. It is not ok if there is one that cannot be read.
func Interfaces(p *Pod) (listed []Interface, ok bool) {
	annotation, annotated := Meta(p).Annotations[InterfacesAnnotation]
	if annotated && (len(annotation) > MaxAnnotation || json.Unmarshal([]byte(annotation), &listed) != nil) {
		return nil, false
	}
	return listed, true
}

// NetworkResources returns the extended resources that GKE makes a pod request for each of its Networks.
func NetworkResources(networks []string) (names []corev1.ResourceName) {
	for _, network := range networks {
		name := corev1.ResourceName(networkv1.NetworkResourceKeyPrefix + network)
		names = append(names, name, name+".IP")
	}
	return names
}

// IsNetworkResource reports whether a resource is one of NetworkResources.
func IsNetworkResource(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), networkv1.NetworkResourceKeyPrefix)
}
