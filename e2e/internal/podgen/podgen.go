// Package podgen generates valid pods that opt in, with the features that trip injectors. Values come from
// small sets, so that they often collide with each other and with the wiring.
package podgen

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
)

type target struct {
	mode, machine string
	gpus          int64
	daemon        string
}

var targets = []target{
	{"tcpx", "", 8, "gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.12"},
	{"auto", "a3-edge", 8, "gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.15"},
	{"tcpxo", "", 8, "gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.21"},
	{"True", "a3-mega", 8, "gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.14"},
	{"rdma", "a4", 8, ""},
	{"auto", "a4x", 4, ""},
	{"auto", "a3-mega", 2, ""},
	{"schedule", "g2-standard-24", 2, ""},
	{"env", "a3-high", 0, ""},
}

var volumes = []corev1.Volume{
	{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	{Name: "gpudirect-shm", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "c"}}}},
	{Name: "gpudirect-socket", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}},
	{Name: "gpudirect-sys", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev"}}},
	{Name: "driver", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/home/kubernetes/bin/nvidia/"}}},
}

var variables = []corev1.EnvVar{
	{Name: "A", Value: "$(NCCL_LIB_DIR)/a"},
	{Name: "B", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
	{Name: "EMPTY"},
	{Name: "NCCL_DEBUG", Value: "INFO"},
	{Name: "NCCL_BUFFSIZE", Value: "$(B)"},
	{Name: "NCCL_NET_PLUGIN", Value: "none"},
	{Name: "NCCL_CROSS_NIC", Value: "0"},
	{Name: "NCCL_PROTO", Value: "Simple"},
	{Name: "NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX", Value: "/tmp"},
	{Name: "LD_LIBRARY_PATH"},
	{Name: "LD_LIBRARY_PATH", Value: "/opt/lib:$(A)"},
	{Name: "LD_LIBRARY_PATH", Value: "/usr/local/nvidia/lib64/"},
	{Name: "LD_LIBRARY_PATH", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
}

var annotations = [][2]string{
	{"example.com/a", "c"},
	{"gpudirect.dev/injected", "stale"},
	{"gpudirect.dev/skip-env", "NCCL_DEBUG,LD_LIBRARY_PATH"},
	{"gpudirect.dev/extra-library-path", "/opt/extra"},
	{"gpudirect.dev/allow-env-mismatch", "true"},
	{"gpudirect.dev/sidecar-limits", "memory=1Gi"},
	{"networking.gke.io/default-interface", "eth0"},
	{"networking.gke.io/interfaces", `[{"interfaceName": "eth0", "network": "default"}]`},
}

// Pod generates pods with no name or namespace.
func Pod() *rapid.Generator[*corev1.Pod] {
	return rapid.Custom(func(t *rapid.T) *corev1.Pod {
		target := rapid.SampledFrom(targets).Draw(t, "target")
		pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
		optIn(t, pod, target)
		spec := &pod.Spec
		spec.Volumes = subset(t, "volumes", volumes)
		spec.Tolerations = subset(t, "tolerations", []corev1.Toleration{{Key: "a", Value: "b"}, {Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists}})
		spec.NodeSelector = oneOf(t, "selector", nil, map[string]string{corev1.LabelTopologyZone: "us-central1-a"})
		spec.SecurityContext = oneOf(t, "pod context", nil, &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(1000))})
		spec.HostIPC = rarely(t, "hostIPC")
		if spec.HostNetwork = rarely(t, "hostNetwork"); spec.HostNetwork {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "gpudirect.dev/privileged", "true")
		}
		if rarely(t, "nodeName") {
			spec.NodeName = "unknown-node"
		}

		guaranteed := rapid.Bool().Draw(t, "guaranteed")
		add := func(list *[]corev1.Container, name string, gpus int64) *corev1.Container {
			at := rapid.IntRange(0, len(*list)).Draw(t, "position")
			*list = slices.Insert(*list, at, container(t, name, gpus, guaranteed, spec.Volumes))
			return &(*list)[at]
		}
		if rarely(t, "split") {
			add(&spec.Containers, "main", target.gpus/2)
			add(&spec.Containers, "second", target.gpus/2)
		} else {
			add(&spec.Containers, "main", target.gpus)
		}
		if rapid.Bool().Draw(t, "bystander") {
			add(&spec.Containers, "logs", 0)
		}
		if rapid.Bool().Draw(t, "init") {
			add(&spec.InitContainers, "prepare", oneOf(t, "init GPUs", 0, target.gpus))
		}
		if rarely(t, "proxy") {
			add(&spec.InitContainers, "proxy", 0).RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		if target.daemon != "" && rarely(t, "daemon") {
			daemon := add(oneOf(t, "daemon's list", &spec.InitContainers, &spec.Containers), "rxdm", 0)
			daemon.Image, daemon.Command = "registry.example/"+target.daemon, oneOf(t, "command", nil, []string{"rxdm", "--uds_path=/tmp"})
		}
		choosePlugin(t, pod, target)
		return pod.DeepCopy()
	})
}

// choosePlugin mostly says where the plugin comes from, so that the cluster's installers do not decide.
func choosePlugin(t *rapid.T, pod *corev1.Pod, target target) {
	source := oneOf(t, "plugin", "node", "node", "deliver", "pod", "")
	if source == "" {
		return
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "gpudirect.dev/plugin", source)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "gpudirect.dev/wait-for-plugin", "false")
	if source != "pod" || rarely(t, "in the image") {
		return
	}
	image := "nccl-plugin-gib:v1.0.6"
	if stack, _, found := strings.Cut(target.daemon, "/"); found {
		image = stack + "/nccl-plugin-gpudirecttcpx-dev:" + oneOf(t, "tag", "v1.0.8-1", "v3.1.9", "latest")
	}
	spec := &pod.Spec
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "plugin", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	spec.InitContainers = append(spec.InitContainers, corev1.Container{Name: "copy", Image: image, VolumeMounts: []corev1.VolumeMount{{Name: "plugin", MountPath: "/to"}}})
	main := &spec.Containers[slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "main" })]
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: "plugin", MountPath: oneOf(t, "plugin's path", "/usr/local/gib", "/opt/plugin")})
}

func optIn(t *rapid.T, pod *corev1.Pod, target target) {
	switch key := oneOf(t, "key", "", "gpudirect", "gpudirect.dev/inject"); key {
	case "":
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "gpudirect.dev/inject", target.mode)
	default:
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, target.mode)
	}
	if target.machine != "" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "gpudirect.dev/machine-type", target.machine)
	}
	for _, annotation := range subset(t, "annotations", annotations) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation[0], annotation[1])
	}
}

func container(t *rapid.T, name string, gpus int64, guaranteed bool, volumes []corev1.Volume) corev1.Container {
	c := corev1.Container{Name: name, Image: "app", Env: rapid.SliceOfN(rapid.SampledFrom(variables), 0, 3).Draw(t, "env")}
	c.Resources.Limits = corev1.ResourceList{}
	if gpus > 0 {
		c.Resources.Limits["nvidia.com/gpu"] = *resource.NewQuantity(gpus, resource.DecimalSI)
	}
	if guaranteed {
		c.Resources.Limits[corev1.ResourceCPU], c.Resources.Limits[corev1.ResourceMemory] = resource.MustParse("2"), resource.MustParse("1Gi")
	}
	if rarely(t, "envFrom") {
		c.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "c"}}}}
	}
	c.SecurityContext = oneOf(t, "context", nil, &corev1.SecurityContext{}, &corev1.SecurityContext{Privileged: new(true)},
		&corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"SYS_PTRACE"}, Drop: []corev1.Capability{"ALL"}}})
	if len(volumes) > 0 {
		for _, path := range subset(t, "paths", []string{"/data", "/tmp", "/dev/shm/", "/dev", "/run", "/run/tcpx", "/usr/local", "/usr/local/nvidia/"}) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{
				Name: rapid.SampledFrom(volumes).Draw(t, "volume").Name, MountPath: path, SubPath: oneOf(t, "subPath", "", "", "sub"),
			})
		}
	}
	return c
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func rarely(t *rapid.T, label string) bool {
	return oneOf(t, label, false, false, false, true)
}

// subset returns up to three of the items, in any order.
func subset[T any](t *rapid.T, label string, items []T) []T {
	return rapid.Permutation(items).Draw(t, label)[:rapid.IntRange(0, min(3, len(items))).Draw(t, label+" count")]
}
