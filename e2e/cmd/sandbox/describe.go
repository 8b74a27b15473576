package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// describeWiring sums up a stored pod of the demo's Job, whose template has none of these things.
func describeWiring(out io.Writer, pod *corev1.Pod) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	section := func(title string, perLine int, items []string) {
		for line := range slices.Chunk(items, perLine) {
			fmt.Fprintf(w, "%s\t%s\n", title, strings.Join(line, "  "))
			title = ""
		}
	}
	var selectors, tolerations, nics, mounts, variables []string
	for _, key := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		selectors = append(selectors, key+"="+pod.Spec.NodeSelector[key])
	}
	for _, t := range pod.Spec.Tolerations {
		// The API server's own tolerations have a time limit.
		if t.TolerationSeconds == nil {
			tolerations = append(tolerations, t.Key+":"+string(t.Effect))
		}
	}
	var interfaces networkv1.InterfaceAnnotation
	if err := json.Unmarshal([]byte(pod.Annotations[networkv1.InterfaceAnnotationKey]), &interfaces); err != nil {
		return fmt.Errorf("the pod's interfaces: %w", err)
	}
	for _, i := range interfaces {
		nics = append(nics, i.InterfaceName+"="+*i.Network)
	}
	for _, m := range pod.Spec.Containers[0].VolumeMounts {
		if strings.HasPrefix(m.Name, "gpudirect-") {
			mounts = append(mounts, m.MountPath)
		}
	}
	for _, e := range pod.Spec.Containers[0].Env {
		if e.ValueFrom == nil {
			variables = append(variables, e.Name+"="+e.Value)
		}
	}
	section("Node selector", 1, selectors)
	section("Tolerations", 1, tolerations)
	section("NICs", 3, nics)
	for _, c := range pod.Spec.InitContainers {
		if c.RestartPolicy == nil {
			section("Init container", 1, []string{c.Name, c.Image})
			continue
		}
		section("Sidecar", 1, []string{c.Name, c.Image})
		section("Its devices", 4, strings.Fields(strings.ReplaceAll(pod.Annotations["devices.gke.io/container."+c.Name], "- path:", "")))
	}
	section("Mounts", 3, mounts)
	section("Variables", 1, variables)
	section("Record", 1, []string{pod.Annotations[v1alpha1.InjectedAnnotation]})
	return w.Flush()
}
