package facts

import (
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/machineconfig"
)

// DaemonSet is what tells whether a DaemonSet installs a plugin, which one, and where.
type DaemonSet struct {
	Namespace, Name string

	containers []image
	placement  Placement
	// rollingOut is set while some nodes have an earlier template.
	rollingOut   bool
	domainDriver *DomainDriver
}

// image is a container's, taken apart once and not for each pod.
type image struct{ container, whole, repository, base, tag string }

// DaemonSetOf summarizes a DaemonSet.
func DaemonSetOf(ds *appsv1.DaemonSet) DaemonSet {
	spec, status := ds.Spec.Template.Spec, ds.Status
	var pod Pod
	pod.Spec.NodeSelector = spec.NodeSelector
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		pod.Spec.Affinity.NodeAffinity.Required = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	summary := DaemonSet{Namespace: ds.Namespace, Name: ds.Name, placement: PlacementOf(&pod), rollingOut: status.CurrentNumberScheduled > 0 &&
		(status.ObservedGeneration < ds.Generation || status.UpdatedNumberScheduled < status.CurrentNumberScheduled)}
	summary.domainDriver = findDomainDriver(spec.Containers)
	for _, c := range slices.Concat[[]corev1.Container](spec.InitContainers, spec.Containers) {
		repository, tag := SplitImage(c.Image)
		summary.containers = append(summary.containers, image{c.Name, c.Image, repository, path.Base(repository), tag})
	}
	return summary
}

func (d DaemonSet) String() string { return d.Namespace + "/" + d.Name }

// RunsOn reports whether the DaemonSet selects a node.
func (d DaemonSet) RunsOn(node Node) bool { return d.placement.AllowsNode(node) }

// MayRunOn reports whether it could select some node of a machine.
func (d DaemonSet) MayRunOn(m *machineconfig.Machine) bool {
	return d.placement.AllowsAnyTypeOf(m)
}

// MayRunWith reports whether a DaemonSet could select a node that has these labels, and any others.
func MayRunWith(d DaemonSet, labels map[string]string) bool { return d.placement.AllowsLabels(labels) }

// IsRollingOut reports whether some nodes have an earlier template of the DaemonSet.
func IsRollingOut(d DaemonSet) bool { return d.rollingOut }
