package manifest

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// This follows GenerateBasePodSpec in the operator of NVIDIA Dynamo, for v1alpha1. From v1beta1 on it has pod templates.

const dynamoGroup = "nvidia.com"

type dynamoService struct {
	Annotations      map[string]string `json:"annotations"`
	Labels           map[string]string `json:"labels"`
	ExtraPodMetadata metav1.ObjectMeta `json:"extraPodMetadata"`
	ExtraPodSpec     struct {
		corev1.PodSpec `json:",inline"`
		MainContainer  corev1.Container `json:"mainContainer"`
	} `json:"extraPodSpec"`
	Envs          []corev1.EnvVar `json:"envs"`
	EnvFromSecret string          `json:"envFromSecret"`
	Resources     struct {
		Requests dynamoAmounts          `json:"requests"`
		Limits   dynamoAmounts          `json:"limits"`
		Claims   []corev1.ResourceClaim `json:"claims"`
	} `json:"resources"`
	SharedMemory struct {
		Disabled bool `json:"disabled"`
	} `json:"sharedMemory"`
	Replicas  *int32 `json:"replicas"`
	Multinode *struct {
		NodeCount int32 `json:"nodeCount"`
	} `json:"multinode"`
}

type dynamoAmounts struct {
	CPU     *resource.Quantity  `json:"cpu"`
	Memory  *resource.Quantity  `json:"memory"`
	GPU     *resource.Quantity  `json:"gpu"`
	GPUType corev1.ResourceName `json:"gpuType"`
	Custom  corev1.ResourceList `json:"custom"`
}

func (a dynamoAmounts) mergedOver(base corev1.ResourceList) corev1.ResourceList {
	amounts := list.MergeMaps(base, a.Custom)
	for name, amount := range map[corev1.ResourceName]*resource.Quantity{corev1.ResourceCPU: a.CPU, corev1.ResourceMemory: a.Memory, cmp.Or(a.GPUType, facts.GPUResource): a.GPU} {
		if amount != nil {
			amounts[name] = *amount
		}
	}
	return amounts
}

func dynamoPods(o Object) (pods []Template, _ error) {
	sharedEnv, err := decodeField[[]corev1.EnvVar](o, "spec", "envs")
	if err != nil {
		return nil, err
	}
	for name, node := range pairs(field(o.node, "spec", "services")) {
		service, err := decodeIn[dynamoService](o, node)
		if err != nil {
			return nil, err
		}
		count := int64(ptr.Deref(service.Replicas, 1))
		if service.Multinode != nil {
			count *= int64(cmp.Or(service.Multinode.NodeCount, 2))
		}
		pod, err := o.operatorTemplate(service.pod(*sharedEnv), count, name, []*yaml.Node{o.node})
		if err != nil {
			return nil, err
		}
		pods = append(pods, pod)
	}
	return pods, nil
}

// pod leaves out what does not bear on wiring, such as the operator's commands and probes.
func (s *dynamoService) pod(sharedEnv []corev1.EnvVar) *corev1.PodTemplateSpec {
	spec, main := s.ExtraPodSpec.PodSpec, s.ExtraPodSpec.MainContainer
	main.Name, main.Env = cmp.Or(main.Name, "main"), withEnv(withEnv(main.Env, sharedEnv...), s.Envs...)
	main.Resources.Requests, main.Resources.Limits = s.Resources.Requests.mergedOver(main.Resources.Requests), s.Resources.Limits.mergedOver(main.Resources.Limits)
	main.Resources.Claims = append(main.Resources.Claims, s.Resources.Claims...)
	if s.EnvFromSecret != "" {
		main.EnvFrom = append(main.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: s.EnvFromSecret}}})
	}
	if !s.SharedMemory.Disabled {
		const name = "dynamo-shared-memory"
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/dev/shm"})
	}
	spec.Containers = append(spec.Containers, main)
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: list.MergeMaps(s.Labels, s.ExtraPodMetadata.Labels), Annotations: list.MergeMaps(s.Annotations, s.ExtraPodMetadata.Annotations)},
		Spec:       spec,
	}
}
