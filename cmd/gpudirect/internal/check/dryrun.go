package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// dryRun sends each workload, and then a pod from each of its templates, since the pods' own admission is where most fail.
func (c *checker) dryRun(ctx context.Context, r *recorder) string {
	objects := 0
	for _, o := range c.workloads {
		if len(o.Pods) == 0 && len(o.Templates()) == 0 && o.RuntimeErr == nil {
			continue
		}
		object, err := manifest.Decode[unstructured.Unstructured](o.Object)
		if err != nil {
			r.fail("InvalidManifest", "%v", err).fix("correct the file")
			continue
		}
		object.SetNamespace(cmp.Or(o.Namespace(), c.Namespace))
		object.SetResourceVersion("")
		// One from kubectl get has been admitted, and holds fields that nobody may create it with.
		if objects++; object.GetUID() != "" {
			continue
		}
		var predicted []finding.Finding
		if len(o.Pods) == 1 && o.Pods[0].IsPod() {
			predicted = o.Pods[0].Findings
		}
		c.createDryRun(ctx, r, o.Where(), "it", object, predicted)
	}
	for _, p := range c.pods {
		if p.IsLiveAndWired() {
			continue
		}
		pod, subject := podFromTemplate(p), "its pod"
		if p.IsPod() {
			subject = "it"
		}
		if c.createDryRun(ctx, r, p.Where(), subject, pod, p.Findings) && p.Stack != "" && !facts.HasWiringRecord(pod.Annotations) {
			r.addFinding(p.Where(), *finding.AdmittedUnwired.Cause("%s is admitted unwired", subject).
				Fix("install the webhook, use a namespace that it serves, opt in by label if it has webhook.requireLabel, or submit the output of `gpudirect inject`"), true)
		}
	}
	return "the API server admits " + text.Count(objects, "workload") + ", and a pod from each template"
}

// podFromTemplate returns a pod as a controller would make it from the template.
func podFromTemplate(p *preview.Pod) *corev1.Pod {
	pod := p.Written.DeepCopy()
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: p.Facts.Namespace, GenerateName: "gpudirect-check-", Labels: pod.Labels, Annotations: pod.Annotations}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			// Some operators supply the image, and a StatefulSet supplies volumes.
			containers[i].Image = cmp.Or(containers[i].Image, "supplied-later")
			for _, mount := range containers[i].VolumeMounts {
				if p.Object.Kind() == "StatefulSet" && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
					pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
				}
			}
		}
	}
	// Volcano and Kubeflow have policies of their own, which they turn into Never.
	if pod.Spec.RestartPolicy == "ExitCode" {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	return pod
}

// createDryRun reports whether the object was admitted, and then holds the API server's answer.
func (c *checker) createDryRun(ctx context.Context, r *recorder, where, subject string, object client.Object, predicted []finding.Finding) bool {
	a := dryRunResponse{c.Cluster.Create(ctx, object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))}
	switch {
	case a.err == nil || apierrors.IsAlreadyExists(a.err):
	case a.isDeniedByRBAC():
		r.addUnseen(a.err)
	case meta.IsNoMatchError(a.err):
		r.fail("UnknownKind", "the cluster has no kind %s", object.GetObjectKind().GroupVersionKind().Kind).at(where).fix("install its operator, or correct apiVersion")
	case slices.ContainsFunc(c.workloads, func(w *preview.Workload) bool { return len(w.Pods) == 0 && a.isMissingObject(w.Object) }) ||
		(a.isFromAWebhook() && c.needsUnappliedClass(object)):
		r.start(Unseen, "DependencyNotApplied", "%s depends on something that the input has yet to create: %v", subject, a.err).at(where).fix("apply that first, and check again")
	case slices.ContainsFunc(predicted, a.isRefusal):
		r.fail("RefusedAsPredicted", "the webhook refuses the pod, as foreseen").at(where).fix("mend what the wiring check found")
	default:
		r.fail("Rejected", "%s is rejected: %v", subject, a.err).at(where).fix("correct what that names")
	}
	return a.err == nil
}

// needsUnappliedClass reports whether the object is a pod whose ComputeClass the input has, and the cluster does not.
func (c *checker) needsUnappliedClass(object client.Object) bool {
	var pod facts.Pod
	data, err := json.Marshal(object)
	if err := errors.Join(err, json.Unmarshal(data, &pod)); err != nil {
		return false
	}
	return slices.ContainsFunc(c.pods, func(p *preview.Pod) bool {
		names, _ := facts.ClassesOf(&pod, p.Facts.NamespaceLabels)
		return p.Facts.Namespace == object.GetNamespace() && slices.ContainsFunc(names, func(name string) bool {
			return facts.FindClass(&p.Facts, name) != nil && facts.FindClass(&c.Cluster.ClusterFacts, name) == nil
		})
	})
}
