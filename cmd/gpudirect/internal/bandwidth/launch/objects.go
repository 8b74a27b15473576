// Package launch runs nccl-tests on pairs of nodes, with nothing but Kubernetes' own controllers.
//
// Each pair is an indexed Job of two pods. The Jobs of a round share a headless Service and a Secret with a
// key. All of them belong to an expiry Job, which runs no pods, and which Kubernetes deletes at its deadline.
// A test's own deadline would not do, since it does not count while the Job waits in a queue.
package launch

import (
	_ "embed"
	"maps"
	"math"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const (
	// Name starts the name of every object, and is the value of its app.kubernetes.io/name label.
	Name = "gpudirect-bandwidth"
	// Container is the one that runs the test.
	Container = "nccl-tests"
	// StartLine is the last that the first pod prints before it hands over to Open MPI.
	StartLine = "Starting the ranks"

	nameLabel  = "app.kubernetes.io/name"
	roundLabel = "app.kubernetes.io/instance"
	keyDir     = "/run/" + Name
	keyFile    = "key"
)

//go:embed pod.sh
var script string

// Spec is what the pods of a round have in common. It has none of the wiring, which is the webhook's to add.
type Spec struct {
	Namespace string
	// Queue is a Kueue LocalQueue, or empty.
	Queue                             string
	Labels, Annotations, NodeSelector map[string]string
	Tolerations                       []corev1.Toleration
	GPUs                              int
	// Requests and Limits are of CPU and memory, and may be empty.
	Requests, Limits corev1.ResourceList
	Test             machineconfig.BandwidthTest
}

// Pod returns one as its Job would make it, for a dry run. With no nodes, the scheduler chooses.
func (s Spec) Pod(nodes []string) *corev1.Pod {
	template := roundSpec{Spec: s, name: Name}.template(Name, nodes)
	template.Namespace, template.GenerateName = s.Namespace, Name+"-"
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// roundSpec makes the objects for pairs that run side by side.
type roundSpec struct {
	Spec
	name string
	// lifetime is how long they last if nobody deletes them.
	lifetime time.Duration
	owners   []metav1.OwnerReference
}

func (r roundSpec) labels() map[string]string {
	return map[string]string{nameLabel: Name, roundLabel: r.name}
}

func (r roundSpec) objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Namespace, Name: name, Labels: r.labels(), OwnerReferences: r.owners}
}

func (r roundSpec) deadlineSeconds() *int64 { return new(int64(math.Ceil(r.lifetime.Seconds()))) }

func (r roundSpec) expiryJob() *batchv1.Job {
	return &batchv1.Job{ObjectMeta: r.objectMeta(r.name), Spec: batchv1.JobSpec{
		Parallelism: new(int32(0)), Completions: new(int32(1)), ActiveDeadlineSeconds: r.deadlineSeconds(), TTLSecondsAfterFinished: new(int32(0)),
		Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "never-run", Image: r.Test.Image}},
		}},
	}}
}

func (r roundSpec) secret(key []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: r.objectMeta(r.name), Immutable: new(true), Data: map[string][]byte{keyFile: key}}
}

// service gives each second pod a name in DNS.
func (r roundSpec) service() *corev1.Service {
	return &corev1.Service{ObjectMeta: r.objectMeta(r.name), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
		Selector: map[string]string{roundLabel: r.name, batchv1.JobCompletionIndexAnnotation: "1"},
	}}
}

func (r roundSpec) job(name string, nodes []string) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: r.objectMeta(name), Spec: batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion), Completions: new(int32(2)), Parallelism: new(int32(2)),
		// With a limit for the whole Job, one pod's failure would delete the other, and its log.
		BackoffLimitPerIndex:  new(int32(0)),
		ActiveDeadlineSeconds: r.deadlineSeconds(),
		Template:              r.template(name, nodes),
	}}
	if r.Queue != "" {
		job.Labels[facts.QueueLabel], job.Spec.Suspend = r.Queue, new(true)
	}
	return job
}

func (r roundSpec) template(job string, nodes []string) corev1.PodTemplateSpec {
	labels := r.labels()
	maps.Copy(labels, r.Labels)
	gpus := corev1.ResourceList{facts.GPUResource: *resource.NewQuantity(int64(r.GPUs), resource.DecimalSI)}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: maps.Clone(r.Annotations)},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Subdomain: r.name, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			NodeSelector: maps.Clone(r.NodeSelector), Tolerations: r.Tolerations, Affinity: r.affinity(nodes),
			Volumes: []corev1.Volume{{Name: keyFile, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: r.name, DefaultMode: new(int32(0o400))}}}},
			Containers: []corev1.Container{{
				Name: Container, Image: r.Test.Image, Command: []string{"bash", "-c", script}, Env: r.env(job),
				VolumeMounts: []corev1.VolumeMount{{Name: keyFile, MountPath: keyDir, ReadOnly: true}},
				Resources:    corev1.ResourceRequirements{Requests: maps.Clone(r.Requests), Limits: list.MergeMaps(r.Limits, gpus)},
			}},
		},
	}
}

// env carries the table's values to the script, so that none is ever read as shell code.
func (r roundSpec) env(job string) []corev1.EnvVar {
	values := map[string]string{
		// Only these make NCCL name its transport.
		"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,NET",
		"TEST_KEY": keyDir + "/" + keyFile, "TEST_PEER": job + "-1." + r.name,
		"TEST_GPUS": strconv.Itoa(r.GPUs), "TEST_PROGRAM": r.Test.Program, "TEST_CPUS": r.Test.CPUs,
	}
	for name, value := range r.Test.Env {
		values[name] = *value
	}
	return list.Map(list.SortedKeys(values), func(name string) corev1.EnvVar { return corev1.EnvVar{Name: name, Value: values[name]} })
}

// affinity holds the pods to the nodes, or else draws them to one zone. Each takes every GPU, so they cannot share a node.
func (r roundSpec) affinity(nodes []string) *corev1.Affinity {
	if len(nodes) == 0 {
		return &corev1.Affinity{PodAffinity: &corev1.PodAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelTopologyZone, LabelSelector: &metav1.LabelSelector{MatchLabels: r.labels()}},
		}}}}
	}
	// A term can name only one node.
	terms := list.Map(nodes, func(node string) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}}}
	})
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms}}}
}
