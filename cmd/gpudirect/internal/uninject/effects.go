package uninject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// effects are what a wired pod gets, without what does not matter to it: the order of most lists, the names of
// volumes, and the spacing within annotations.
type effects map[key]string

// key names an effect. Its container is empty for one on the whole pod.
type key struct {
	container string
	kind      kind
	name      string
}

// kind is a noun for messages.
type kind string

const (
	annotation kind = "annotation"
	capability kind = "capability"
	claim      kind = "claim"
	daemon     kind = "daemon"
	field      kind = "field"
	label      kind = "label"
	mount      kind = "mount"
	pullSecret kind = "pull secret"
	resource   kind = "resource"
	selector   kind = "selector"
	toleration kind = "toleration"
	variable   kind = "variable"
)

const (
	// daemonOwner stands for the daemon's name. No container can have it.
	daemonOwner = "the daemon"
	privilege   = "privileged"
	readOnly    = " read-only"
)

var (
	daemonKey         = key{daemonOwner, daemon, "name"}
	dnsPolicyKey      = key{kind: field, name: "dnsPolicy"}
	variableReference = regexp.MustCompile(`\$\(([^)]*)\)`)
)

// differences returns where other effects fall short of these, or go beyond them.
func (e effects) differences(other effects) (keys []key) {
	for k, value := range e {
		if got, ok := other[k]; !ok || got != value {
			keys = append(keys, k)
		}
	}
	for k := range other {
		// Our daemon may have more than theirs, such as a probe. Naming the machine also selects it.
		if _, ok := e[k]; !ok && k.container != daemonOwner && k != (key{kind: selector, name: corev1.LabelInstanceTypeStable}) {
			keys = append(keys, k)
		}
	}
	return keys
}

// describeDifference names an effect that is otherwise in ours. It returns "" if there is no difference.
func (e effects) describeDifference(ours effects, k key) string {
	switch {
	case k == daemonKey:
		keys := e.differences(ours)
		// The rest follows from those, as a socket's place in the workload does.
		if own := list.Filter(keys, func(k key) bool { return k.container == daemonOwner }); len(own) > 0 {
			keys = own
		}
		names := list.Map(keys, func(k key) string {
			if k.kind == field || k.kind == daemon {
				return k.name
			}
			return string(k.kind) + " " + text.Clip(k.name)
		})
		if slices.Sort(names); len(names) > 0 {
			return "(" + text.List(slices.Compact(names), 4) + ")"
		}
		return ""
	case e[k] == ours[k]:
		return ""
	case e[k]+readOnly == ours[k]:
		return k.name + " (writable)"
	}
	return k.name
}

// effectsOf reads a wired pod, which is attached to the Networks.
func effectsOf(pod *corev1.PodTemplateSpec, networks []string, table *machineconfig.Table) effects {
	e := effects{dnsPolicyKey: string(pod.Spec.DNSPolicy)}
	e.addMetadata(pod)
	for name, value := range pod.Spec.NodeSelector {
		e[key{kind: selector, name: name}] = value
	}
	for _, t := range pod.Spec.Tolerations {
		// GKE gives this taint no other value.
		if t.Key == string(facts.GPUResource) && t.Value == "present" {
			t.Operator, t.Value = corev1.TolerationOpExists, ""
		}
		t.Operator = cmp.Or(t.Operator, corev1.TolerationOpEqual)
		e[key{kind: toleration, name: t.Key}] += asJSON(t)
	}
	for _, secret := range pod.Spec.ImagePullSecrets {
		e[key{kind: pullSecret, name: secret.Name}] = ""
	}
	for _, c := range pod.Spec.ResourceClaims {
		e[key{kind: claim, name: c.Name}] = asJSON(c)
	}
	// GKE's own webhook requests these for each Network in the annotation.
	for _, name := range facts.NetworkResources(networks) {
		e[key{kind: resource, name: string(name)}] = "1"
	}

	containers := ownedContainersOf(pod, table)
	sources, afterDaemon := volumeSources(pod, containers), false
	for _, c := range containers {
		e.addContainer(c, sources)
		if c.owner == daemonOwner {
			e.addDaemon(c.Container)
			afterDaemon = c.init
		} else if c.init {
			e[key{c.owner, field, "place among the init containers"}] = fmt.Sprint(afterDaemon)
		}
	}
	return e
}

func (e effects) addMetadata(pod *corev1.PodTemplateSpec) {
	for name, value := range pod.Annotations {
		switch canonical := jsontext.Value(value); {
		case isSetting(name):
			continue
		case isRecord(name):
			value = ""
		case name == facts.InterfacesAnnotation && canonical.Canonicalize() == nil:
			value = string(canonical)
		case strings.HasPrefix(name, facts.DevicesAnnotationPrefix):
			value = strings.Join(slices.Sorted(strings.FieldsSeq(value)), " ")
		}
		e[key{kind: annotation, name: name}] = value
	}
	for name, value := range pod.Labels {
		e[key{kind: label, name: name}] = value
	}
}

// ownedContainer is a container with the name that its effects go under.
type ownedContainer struct {
	container
	owner string
}

func ownedContainersOf(pod *corev1.PodTemplateSpec, table *machineconfig.Table) (all []ownedContainer) {
	var images facts.Pod
	for _, c := range containersOf(pod) {
		all = append(all, ownedContainer{c, c.Name})
		images.Spec.Containers = append(images.Spec.Containers, facts.ContainerSpec{Name: c.Name, Image: c.Image})
	}
	for _, d := range facts.Daemons(&images, table) {
		all[d.Index].owner = daemonOwner
	}
	return all
}

// volumeSources describes each volume. A directory of the node is the same by whatever volume, and any other is
// told by who shares it.
func volumeSources(pod *corev1.PodTemplateSpec, containers []ownedContainer) map[string]string {
	users := map[string][]string{}
	for _, c := range containers {
		for _, m := range c.VolumeMounts {
			// Our containers share nothing through the volume that hides the token from each of them.
			if facts.MountPath(&m) != facts.TokenDirectory {
				users[m.Name] = append(users[m.Name], c.owner+":"+facts.MountPath(&m))
			}
		}
	}
	sources := map[string]string{}
	for _, v := range pod.Spec.Volumes {
		if host := v.HostPath; host != nil {
			sources[v.Name] = path.Clean(host.Path) + " " + string(ptr.Deref(host.Type, ""))
		} else {
			sources[v.Name] = text.Digest(asJSON(v.VolumeSource)+fmt.Sprint(slices.Sorted(slices.Values(users[v.Name]))), 64)
		}
	}
	return sources
}

func (e effects) addContainer(c ownedContainer, sources map[string]string) {
	for _, m := range c.VolumeMounts {
		k, source, suffix := mountKey(c.owner, &m), cmp.Or(sources[m.Name], m.Name), ""
		if m.ReadOnly {
			suffix = readOnly
		}
		m.Name, m.MountPath, m.ReadOnly = "", "", false
		e[k] += source + asJSON(m) + suffix
	}
	for _, v := range c.Env {
		// $(NAME) expands only to what is set above it.
		value := []string{asJSON(v)}
		for _, match := range variableReference.FindAllStringSubmatch(v.Value, -1) {
			value = append(value, e[key{c.owner, variable, match[1]}])
		}
		k := key{c.owner, variable, v.Name}
		e[k] = text.Digest(e[k]+strings.Join(value, ","), 64)
	}
	if isPrivileged(c.Container) {
		e[key{c.owner, field, privilege}] = "true"
	} else if sc := c.SecurityContext; sc != nil && sc.Capabilities != nil {
		for _, name := range sc.Capabilities.Add {
			e[key{c.owner, capability, string(name)}] = ""
		}
	}
	for _, use := range c.Resources.Claims {
		e[key{c.owner, claim, use.Name}] += "," + use.Request
	}
	for _, amounts := range []corev1.ResourceList{c.Resources.Requests, c.Resources.Limits} {
		for name, amount := range amounts {
			if facts.IsNetworkResource(name) {
				e[key{kind: resource, name: string(name)}] = amount.String()
			}
		}
	}
}

func isPrivileged(c *corev1.Container) bool {
	return c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
}

// asJSON is for Kubernetes' own types, which always encode.
func asJSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}
