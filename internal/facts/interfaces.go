package facts

import "encoding/json"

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
