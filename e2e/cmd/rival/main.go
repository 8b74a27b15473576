// Command rival is a webhook that the benchmarks compare gpudirect with.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

func main() {
	address := flag.String("address", "", "where to listen")
	dir := flag.String("dir", "", "where tls.crt and tls.key are, and what to answer: SIZE.patch, and additions.json")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	http.HandleFunc("/floor/{size}", floor(*dir))
	http.HandleFunc("/allow", func(w http.ResponseWriter, r *http.Request) { answer(w, r, func([]byte) []byte { return nil }) })
	http.HandleFunc("/capture/{size}", capture(*dir))
	http.Handle("/kubebuilder/", &admission.Webhook{Handler: kubebuilder(*dir)})
	log.Fatal(http.ListenAndServeTLS(*address, filepath.Join(*dir, "tls.crt"), filepath.Join(*dir, "tls.key"), nil))
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// answer reads the body, and sends back its UID with whatever fields rest gives.
func answer(w http.ResponseWriter, r *http.Request, rest func(body []byte) []byte) {
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	_, uid, _ := bytes.Cut(body.Bytes(), []byte(`"uid":"`))
	uid, _, _ = bytes.Cut(uid, []byte(`"`))
	out := slices.Concat([]byte(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"`), uid, []byte(`","allowed":true`), rest(body.Bytes()), []byte("}}"))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", fmt.Sprint(len(out)))
	_, _ = w.Write(out) // The caller will notice.
}

// floor does the least that any webhook must: it reads the body and returns a patch that it has ready.
func floor(dir string) http.HandlerFunc {
	var ready sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		size := r.PathValue("size")
		fields, ok := ready.Load(size)
		if !ok {
			patch, err := json.Marshal(must(os.ReadFile(filepath.Join(dir, size+".patch"))))
			fields = append([]byte(`,"patchType":"JSONPatch","patch":`), must(patch, err)...)
			ready.Store(size, fields)
		}
		answer(w, r, func([]byte) []byte { return fields.([]byte) })
	}
}

// capture saves each review as the API server sends it.
func capture(dir string) http.HandlerFunc {
	var count atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, func(body []byte) []byte {
			must(0, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%06d.review", r.PathValue("size"), count.Add(1))), body, 0o600))
			return nil
		})
	}
}

// kubebuilder is the usual way: decode the pod, change it, encode it, and diff.
func kubebuilder(dir string) admission.HandlerFunc {
	additions := sync.OnceValue(func() (pod corev1.Pod) {
		must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "additions.json"))), &pod))
		return pod
	})
	return func(_ context.Context, request admission.Request) admission.Response {
		var pod corev1.Pod
		if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if _, done := pod.Annotations[v1alpha1.InjectedAnnotation]; done {
			return admission.Allowed("")
		}
		add := additions()
		maps.Copy(pod.Annotations, add.Annotations)
		maps.Copy(pod.Labels, add.Labels)
		spec, main := &pod.Spec, &pod.Spec.Containers[0]
		spec.NodeSelector, spec.InitContainers = add.Spec.NodeSelector, add.Spec.InitContainers
		spec.Tolerations, spec.Volumes = append(spec.Tolerations, add.Spec.Tolerations...), append(spec.Volumes, add.Spec.Volumes...)
		main.Env, main.VolumeMounts = slices.Concat(add.Spec.Containers[0].Env, main.Env), append(main.VolumeMounts, add.Spec.Containers[0].VolumeMounts...)
		changed, err := json.Marshal(&pod)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		return admission.PatchResponseFromRaw(request.Object.Raw, changed)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
