package uninject

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// part is something in a template that might be wiring: where it is written, and which effect it has.
type part struct {
	key      key
	pointers []string
}

// parts are in the groups that are tried together.
type parts struct{ mounts, daemon, annotations, others, placement []part }

func partAt(k key, pointers ...string) part { return part{k, pointers} }

func itemPointer(list string, i int) string { return list + "/" + strconv.Itoa(i) }

// container is one with its place in a template.
type container struct {
	*corev1.Container
	pointer string
	init    bool
}

func containersOf(pod *corev1.PodTemplateSpec) (all []container) {
	for i := range pod.Spec.InitContainers {
		all = append(all, container{&pod.Spec.InitContainers[i], itemPointer("/spec/initContainers", i), true})
	}
	for i := range pod.Spec.Containers {
		all = append(all, container{&pod.Spec.Containers[i], itemPointer("/spec/containers", i), false})
	}
	return all
}

func (u *uninjector) parts() (p parts) {
	spec := &u.written.Spec
	for _, c := range containersOf(u.written) {
		if c.Name == u.daemon {
			// A daemon goes or stays whole. The API server refuses a Job whose rules name a container that it lacks.
			if !slices.Contains(u.namedContainers, c.Name) {
				p.daemon = append(p.daemon, partAt(daemonKey, c.pointer))
			}
			continue
		}
		for i, m := range c.VolumeMounts {
			if !slices.ContainsFunc(u.plugins, func(p facts.OwnPlugin) bool { return p.Volume == m.Name }) {
				p.mounts = append(p.mounts, partAt(mountKey(c.Name, &m), itemPointer(c.pointer+"/volumeMounts", i)))
			}
		}
		p.others = append(p.others, partsOfContainer(c)...)
	}
	for _, name := range list.SortedKeys(u.written.Annotations) {
		if !isSetting(name) {
			p.annotations = append(p.annotations, partAt(key{kind: annotation, name: name}, manifest.Pointer(annotations, name)))
		}
	}
	// Any other label may be one that the workload's selector needs in the template.
	if _, ok := u.written.Labels[v1alpha1.WiredForLabel]; ok {
		p.others = append(p.others, partAt(key{kind: label, name: v1alpha1.WiredForLabel}, manifest.Pointer("/metadata/labels", v1alpha1.WiredForLabel)))
	}
	if spec.DNSPolicy != "" {
		p.others = append(p.others, partAt(dnsPolicyKey, "/spec/dnsPolicy"))
	}
	for i, secret := range spec.ImagePullSecrets {
		p.others = append(p.others, partAt(key{kind: pullSecret, name: secret.Name}, itemPointer("/spec/imagePullSecrets", i)))
	}
	for i, c := range spec.ResourceClaims {
		if !slices.Contains(u.demand.GPUClaims, c.Name) {
			p.others = append(p.others, partAt(key{kind: claim, name: c.Name}, append(u.usesOfClaim(c.Name), itemPointer("/spec/resourceClaims", i))...))
		}
	}
	// Kueue chooses a flavor by the template, before the webhook sees any pod.
	if u.template.Queue() != "" {
		return p
	}
	for i, t := range spec.Tolerations {
		p.placement = append(p.placement, partAt(key{kind: toleration, name: t.Key}, itemPointer("/spec/tolerations", i)))
	}
	for _, name := range list.SortedKeys(spec.NodeSelector) {
		p.placement = append(p.placement, partAt(key{kind: selector, name: name}, manifest.Pointer("/spec/nodeSelector", name)))
	}
	return p
}

func partsOfContainer(c container) (all []part) {
	for i, e := range c.Env {
		all = append(all, partAt(key{c.Name, variable, e.Name}, itemPointer(c.pointer+"/env", i)))
	}
	if sc := c.SecurityContext; sc != nil && sc.Capabilities != nil {
		for i, name := range sc.Capabilities.Add {
			all = append(all, partAt(key{c.Name, capability, string(name)}, itemPointer(c.pointer+"/securityContext/capabilities/add", i)))
		}
	}
	if isPrivileged(c.Container) {
		all = append(all, partAt(key{c.Name, field, privilege}, c.pointer+"/securityContext/privileged"))
	}
	for _, name := range list.Unique(append(list.SortedKeys(c.Resources.Limits), list.SortedKeys(c.Resources.Requests)...)) {
		if facts.IsNetworkResource(name) {
			all = append(all, partAt(key{kind: resource, name: string(name)},
				manifest.Pointer(c.pointer+"/resources/limits", name), manifest.Pointer(c.pointer+"/resources/requests", name)))
		}
	}
	return all
}

// isSetting tells an annotation that is addressed to us from one that wiring writes.
func isSetting(name string) bool {
	return (strings.HasPrefix(name, v1alpha1.Prefix) && !isRecord(name)) || name == v1alpha1.LegacyNetworksAnnotation
}

func isRecord(name string) bool {
	return name == v1alpha1.InjectedAnnotation || name == v1alpha1.NeedsAnnotation || name == v1alpha1.WiredForLabel
}

func mountKey(container string, m *corev1.VolumeMount) key {
	return key{container, mount, facts.MountPath(m)}
}

func (u *uninjector) usesOfClaim(name string) (pointers []string) {
	for _, c := range containersOf(u.written) {
		for i, use := range c.Resources.Claims {
			if use.Name == name {
				pointers = append(pointers, itemPointer(c.pointer+"/resources/claims", i))
			}
		}
	}
	return pointers
}

// volumesFreedBy returns the pointers of the volumes whose every use is among those removed.
func (u *uninjector) volumesFreedBy(removed []string) (pointers []string) {
	gone, freed, used := sets.New(removed...), map[string]bool{}, map[string]bool{}
	for _, c := range containersOf(u.written) {
		for i, m := range c.VolumeMounts {
			if gone.HasAny(c.pointer, itemPointer(c.pointer+"/volumeMounts", i)) {
				freed[m.Name] = true
			} else {
				used[m.Name] = true
			}
		}
		for _, device := range c.VolumeDevices {
			used[device.Name] = true
		}
	}
	for _, c := range u.written.Spec.EphemeralContainers {
		for _, m := range c.VolumeMounts {
			used[m.Name] = true
		}
	}
	for i, v := range u.written.Spec.Volumes {
		if freed[v.Name] && !used[v.Name] {
			pointers = append(pointers, itemPointer("/spec/volumes", i))
		}
	}
	return pointers
}
