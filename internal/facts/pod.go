// Package facts holds the part of a pod that wiring reads, and summaries of the cluster around it.
//
// Package inject publishes Pod, Cluster and the types in them as aliases. A method exported on one of those is
// public for good, so their helpers are functions.
package facts

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Pod is the part of a pod, or of a pod template, that wiring reads. Fill it by decoding JSON.
// It is never encoded again, so the fields that it lacks cannot be lost.
type Pod struct {
	Metadata *Metadata `json:"metadata"`
	Spec     PodSpec   `json:"spec"`
}

// Metadata is a Pod's.
type Metadata struct {
	Name         string            `json:"name"`
	GenerateName string            `json:"generateName"`
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`

	OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	// ManagedFields is half of a large pod.
	ManagedFields skipped `json:"managedFields"`
}

// PodSpec is a Pod's.
type PodSpec struct {
	NodeName        string                     `json:"nodeName"`
	NodeSelector    map[string]string          `json:"nodeSelector"`
	Tolerations     []corev1.Toleration        `json:"tolerations"`
	SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates"`
	Affinity        struct {
		NodeAffinity struct {
			Required *corev1.NodeSelector `json:"requiredDuringSchedulingIgnoredDuringExecution"`
		} `json:"nodeAffinity"`
	} `json:"affinity"`

	PriorityClassName     string `json:"priorityClassName"`
	ActiveDeadlineSeconds int64  `json:"activeDeadlineSeconds"`

	AutomountServiceAccountToken *bool                         `json:"automountServiceAccountToken"`
	ImagePullSecrets             []corev1.LocalObjectReference `json:"imagePullSecrets"`

	Hostname          string `json:"hostname"`
	Subdomain         string `json:"subdomain"`
	SetHostnameAsFQDN bool   `json:"setHostnameAsFQDN"`

	HostNetwork     bool             `json:"hostNetwork"`
	HostUsers       *bool            `json:"hostUsers"`
	HostIPC         bool             `json:"hostIPC"`
	DNSPolicy       corev1.DNSPolicy `json:"dnsPolicy"`
	SecurityContext struct {
		RunAsUser    int64 `json:"runAsUser"`
		RunAsNonRoot bool  `json:"runAsNonRoot"`
	} `json:"securityContext"`

	Resources      Resources                 `json:"resources"`
	ResourceClaims []corev1.PodResourceClaim `json:"resourceClaims"`
	Volumes        []Volume                  `json:"volumes"`
	InitContainers containerList             `json:"initContainers"`
	Containers     containerList             `json:"containers"`
}

// Volume tells only the two kinds that wiring adds.
type Volume struct {
	Name     string                       `json:"name"`
	HostPath *corev1.HostPathVolumeSource `json:"hostPath,omitempty"`
	EmptyDir *EmptyDir                    `json:"emptyDir,omitempty"`
}

// EmptyDir is a Volume's.
type EmptyDir struct {
	Medium corev1.StorageMedium `json:"medium,omitempty"`
}

// ContainerSpec is encoded only as a container that we add.
type ContainerSpec struct {
	Name            string                        `json:"name"`
	Image           string                        `json:"image"`
	ImagePullPolicy corev1.PullPolicy             `json:"imagePullPolicy,omitempty"`
	RestartPolicy   corev1.ContainerRestartPolicy `json:"restartPolicy,omitempty"`
	Command         []string                      `json:"command,omitempty"`
	Args            []string                      `json:"args,omitempty"`
	Env             envList                       `json:"env,omitempty"`
	EnvFrom         []corev1.EnvFromSource        `json:"envFrom,omitempty"`
	Resources       *Resources                    `json:"resources,omitempty"`
	VolumeMounts    []corev1.VolumeMount          `json:"volumeMounts,omitempty"`
	SecurityContext *corev1.SecurityContext       `json:"securityContext,omitempty"`
	StartupProbe    *corev1.Probe                 `json:"startupProbe,omitempty"`

	TerminationMessagePolicy corev1.TerminationMessagePolicy `json:"terminationMessagePolicy,omitempty"`
}

// Name returns the pod's name, or its prefix if a controller made it and it has none yet.
func (p *Pod) Name() string {
	if name := Meta(p).Name; name != "" {
		return name
	}
	return Meta(p).GenerateName
}

// Pool returns the GPUPool that the pod names, or "".
func (p *Pod) Pool() string {
	return text.Normalize(Meta(p).Annotations[v1alpha1.PoolAnnotation])
}

// Meta returns the pod's metadata, which is empty if it has none.
func Meta(p *Pod) Metadata {
	if p.Metadata == nil {
		return Metadata{}
	}
	return *p.Metadata
}

// Clone copies what wiring edits in place for most pods. A list that it only appends to is clipped, so that the first append copies it.
func Clone(p *Pod) *Pod {
	c := *p
	if p.Metadata != nil {
		c.Metadata = new(*p.Metadata)
		c.Metadata.Labels = maps.Clone(p.Metadata.Labels)
		c.Metadata.Annotations = maps.Clone(p.Metadata.Annotations)
	}
	c.Spec.NodeSelector = maps.Clone(p.Spec.NodeSelector)
	c.Spec.Volumes, c.Spec.Tolerations = slices.Clip(p.Spec.Volumes), slices.Clip(p.Spec.Tolerations)
	c.Spec.ResourceClaims, c.Spec.SchedulingGates = slices.Clip(p.Spec.ResourceClaims), slices.Clip(p.Spec.SchedulingGates)
	c.Spec.ImagePullSecrets = slices.Clip(p.Spec.ImagePullSecrets)
	c.Spec.InitContainers = cloneContainers(p.Spec.InitContainers)
	c.Spec.Containers = cloneContainers(p.Spec.Containers)
	return &c
}

func cloneContainers(specs []ContainerSpec) []ContainerSpec {
	specs = slices.Clone(specs)
	for i := range specs {
		c := &specs[i]
		c.VolumeMounts, c.SecurityContext = slices.Clip(c.VolumeMounts), c.SecurityContext.DeepCopy()
	}
	return specs
}

// On returns the pod as Kueue would make it for a flavor with these node labels. It is not eligible if its own
// placement rules them out, and Kueue then passes the flavor over.
func (p *Pod) On(nodeLabels map[string]string) (placed *Pod, eligible bool) {
	placed = Clone(p)
	if placed.Spec.NodeSelector == nil && len(nodeLabels) > 0 {
		placed.Spec.NodeSelector = map[string]string{}
	}
	maps.Copy(placed.Spec.NodeSelector, nodeLabels)
	return placed, PlacementOf(p).AllowsLabels(nodeLabels)
}

// PodOf returns what wiring reads of a whole pod.
func PodOf(whole *corev1.Pod) (*Pod, error) {
	data, err := json.Marshal(whole)
	pod := &Pod{}
	return pod, errors.Join(err, json.Unmarshal(data, pod))
}

// FindVolume returns the zero value if the pod has none of that name.
func FindVolume(p *Pod, name string) Volume {
	v, _ := list.Find(p.Spec.Volumes, func(v Volume) bool { return v.Name == name })
	return v
}
