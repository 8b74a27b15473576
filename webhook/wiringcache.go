package webhook

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	// maxCachedWirings serves eight Jobs that start at once, each with a first and a second call.
	maxCachedWirings = 16
	// maxCachedSize bounds both a pod, as the reader estimates it, and its patch.
	maxCachedSize = 1 << 20

	// The API server names the volume of the ServiceAccount's token with this prefix and five random characters.
	tokenVolumePrefix     = "kube-api-access-"
	tokenVolumeNameLength = len(tokenVolumePrefix) + 5
)

// wiringCache lets the pods of a Job share the work of decoding and wiring the first. Wiring is a pure function of
// a pod, a table and a cluster, and all three are compared each time, so nothing has to invalidate an entry.
type wiringCache struct{ entries *lru.Cache }

type wiringKey struct {
	job        types.UID
	secondCall bool
}

type wiringEntry struct {
	template podTemplate
	spec     facts.PodSpec
	table    *machineconfig.Table
	cluster  *inject.Cluster
	wiring   wiring
}

// podTemplate is what the pods of a Job have in common: all but their name, their index and their token volume's name.
type podTemplate struct {
	metadata facts.Metadata
	// spec is JSON, cut where the pods differ.
	spec [][]byte
}

func newWiringCache() wiringCache { return wiringCache{lru.New(maxCachedWirings)} }

// decodePod fills in the request's pod. One that repeats an earlier pod of its Job gets that pod's spec.
func (c wiringCache) decodePod(req *request) error {
	req.Pod.Metadata = req.Object.Metadata
	if key, job := wiringKeyOf(req); job != nil {
		if found, ok := c.entries.Get(key); ok && reflect.DeepEqual(found.(*wiringEntry).template, templateOf(req, job)) {
			req.cached = found.(*wiringEntry)
			req.Pod.Spec = req.cached.spec
			return nil
		}
	}
	return req.decodeSpec()
}

// wire returns what wirePod would. The caller must not change what that points to.
func (c wiringCache) wire(req *request, table *machineconfig.Table, cluster inject.Cluster) (wiring, error) {
	if e := req.cached; e != nil {
		if e.table == table && reflect.DeepEqual(e.cluster, &cluster) {
			return e.wiring, nil
		}
		// The new wiring may name the pod's own token volume.
		if err := req.decodeSpec(); err != nil {
			return wiring{}, err
		}
		req.cached = nil
	}
	w, err := wirePod(&req.Pod, table, cluster)
	if key, job := wiringKeyOf(req); job != nil && err == nil && isShareable(&req.Pod, w) {
		w.Findings = slices.Clip(w.Findings) // Callers append to them.
		c.entries.Add(key, &wiringEntry{templateOf(req, job), req.Pod.Spec, table, &cluster, w})
	}
	return w, err
}

// wiringKeyOf returns no job for a pod that is not cached.
func wiringKeyOf(req *request) (_ wiringKey, job *metav1.OwnerReference) {
	job = metav1.GetControllerOfNoCopy(req.Pod.ObjectMeta())
	if job == nil || job.Kind != "Job" || req.size > maxCachedSize {
		return wiringKey{}, nil
	}
	return wiringKey{job.UID, hasRecord(&req.Pod)}, job
}

func templateOf(req *request, job *metav1.OwnerReference) podTemplate {
	const indexKey = batchv1.JobCompletionIndexAnnotation
	meta := *req.Pod.Metadata
	hostname := fmt.Appendf(nil, `"hostname":"%s-%s"`, job.Name, meta.Annotations[indexKey])
	meta.Name, meta.GenerateName, meta.Labels, meta.Annotations = "", "", maps.Clone(meta.Labels), maps.Clone(meta.Annotations)
	delete(meta.Labels, indexKey)
	delete(meta.Annotations, indexKey)

	spec, tail := []byte(req.Object.Spec), []byte(nil)
	if i := bytes.LastIndex(spec, hostname); i >= 0 { // It comes after the volumes and the containers.
		spec, tail = spec[:i], spec[i+len(hostname):]
	}
	parts := [][]byte{spec}
	if i := bytes.Index(spec, []byte(tokenVolumePrefix)); i >= 0 && i+tokenVolumeNameLength <= len(spec) {
		parts = bytes.Split(spec, spec[i:i+tokenVolumeNameLength])
	}
	return podTemplate{meta, append(parts, tail)}
}

// isShareable rules out a wiring that depends on one pod's hostname or names its token volume, and one with an object
// to create, which a client writes into.
func isShareable(pod *inject.Pod, w wiring) bool {
	namesToken := func(f inject.Finding) bool { return strings.Contains(f.Message(), tokenVolumePrefix) }
	return !pod.Spec.SetHostnameAsFQDN && w.ClaimTemplate == nil && w.ComputeDomain == nil && len(w.patch) <= maxCachedSize &&
		!bytes.Contains(w.patch, []byte(tokenVolumePrefix)) && !slices.ContainsFunc(w.Findings, namesToken)
}
