package webhook

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	// maxCachedWirings serves eight Jobs that start at once, each with a first and a second call.
	maxCachedWirings = 16
	// maxCachedSize bounds both a pod, as the reader estimates it, and its patch.
	maxCachedSize = 1 << 20

	// tokenVolumePrefix begins the random name of the volume that the API server adds for the ServiceAccount's token.
	tokenVolumePrefix = "kube-api-access-"
)

// wiring is a result with its patch in JSON.
type wiring struct {
	inject.Result
	patch []byte
}

func wirePod(pod *inject.Pod, table *machineconfig.Table, cluster inject.Cluster) (w wiring, err error) {
	if w.Result, err = inject.Wire(pod, table, cluster); err != nil {
		return w, err
	}
	if w.Stack == "" && w.Audit == nil {
		w.Patch = labelIfCopy(pod)
	}
	if len(w.Patch) > 0 {
		w.patch, err = encodePatch(w.Patch)
	}
	return w, err
}

// labelIfCopy is for a GPU pod that wiring leaves alone, and that has the record of a wired one. The chart's admission
// policy must judge it, and sees only pods that have the label.
func labelIfCopy(pod *inject.Pod) []inject.Operation {
	meta := facts.Meta(pod)
	if _, labelled := meta.Labels[v1alpha1.WiredForLabel]; labelled || !hasRecord(pod) || !facts.MayUseGPUs(pod) {
		return nil
	}
	if meta.Labels == nil {
		return []inject.Operation{{Op: "add", Path: "/metadata/labels", Value: map[string]string{v1alpha1.WiredForLabel: ""}}}
	}
	return []inject.Operation{{Op: "add", Path: "/metadata/labels/" + strings.ReplaceAll(v1alpha1.WiredForLabel, "/", "~1"), Value: ""}}
}

func hasRecord(pod *inject.Pod) bool {
	return facts.Meta(pod).Annotations[v1alpha1.InjectedAnnotation] != ""
}

// wiringCache lets the pods of a Job share one wiring. Wiring is a pure function of a pod, a table and a cluster, and
// all three are compared in full each time, so nothing has to invalidate an entry.
type wiringCache struct{ entries *lru.Cache }

type wiringKey struct {
	job       types.UID
	hasRecord bool
}

type wiringEntry struct {
	pod     *inject.Pod
	table   *machineconfig.Table
	cluster *inject.Cluster
	wiring  wiring
}

func newWiringCache() wiringCache { return wiringCache{lru.New(maxCachedWirings)} }

// wire returns what wirePod would. The caller must not change what that points to.
func (c wiringCache) wire(req *request, table *machineconfig.Table, cluster inject.Cluster) (wiring, error) {
	job := metav1.GetControllerOfNoCopy(req.Object.ObjectMeta())
	if job == nil || job.Kind != "Job" || req.size > maxCachedSize {
		return wirePod(&req.Object, table, cluster)
	}
	key, pod := wiringKey{job.UID, hasRecord(&req.Object)}, withoutIdentity(&req.Object)
	if found, ok := c.entries.Get(key); ok {
		if e := found.(*wiringEntry); e.table == table && reflect.DeepEqual(e.cluster, &cluster) && reflect.DeepEqual(e.pod, pod) {
			return e.wiring, nil
		}
	}
	w, err := wirePod(&req.Object, table, cluster)
	if err == nil && isShareable(w) {
		w.Findings = slices.Clip(w.Findings) // Callers append to them.
		c.entries.Add(key, &wiringEntry{pod, table, &cluster, w})
	}
	return w, err
}

// withoutIdentity returns a copy that lacks what differs between the pods of a Job, and that wiring does not read.
func withoutIdentity(original *inject.Pod) *inject.Pod {
	pod := facts.Clone(original)
	if !pod.Spec.SetHostnameAsFQDN {
		pod.Metadata.Name, pod.Metadata.GenerateName, pod.Spec.Hostname = "", "", ""
	}
	delete(pod.Metadata.Labels, batchv1.JobCompletionIndexAnnotation)
	delete(pod.Metadata.Annotations, batchv1.JobCompletionIndexAnnotation)

	token := slices.IndexFunc(pod.Spec.Volumes, func(v facts.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	if token < 0 {
		return pod
	}
	const placeholder = tokenVolumePrefix + "*" // No valid volume has it.
	name := pod.Spec.Volumes[token].Name
	pod.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	pod.Spec.Volumes[token].Name = placeholder
	for _, c := range facts.Containers(pod) {
		c.VolumeMounts = slices.Clone(c.VolumeMounts)
		for i := range c.VolumeMounts {
			if c.VolumeMounts[i].Name == name {
				c.VolumeMounts[i].Name = placeholder
			}
		}
	}
	return pod
}

// isShareable rules out a wiring that names one pod's token volume, and one with an object to create, which a client writes into.
func isShareable(w wiring) bool {
	namesToken := func(f inject.Finding) bool { return strings.Contains(f.Message(), tokenVolumePrefix) }
	return w.ClaimTemplate == nil && w.ComputeDomain == nil && len(w.patch) <= maxCachedSize &&
		!bytes.Contains(w.patch, []byte(tokenVolumePrefix)) && !slices.ContainsFunc(w.Findings, namesToken)
}
