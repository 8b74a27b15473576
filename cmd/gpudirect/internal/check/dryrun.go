package check

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
)

// dryRun sends each workload, and then a pod from each of its templates, since the pods' own admission is where most fail.
func (c *checker) dryRun(ctx context.Context, f *findings) string {
	objects := 0
	for _, o := range c.objects {
		hasPods := slices.ContainsFunc(c.pods, func(p *workloadPod) bool { return p.Object == o })
		if !hasPods && len(o.Templates()) == 0 && o.Kind() != "TrainJob" {
			continue
		}
		object, err := manifest.Decode[unstructured.Unstructured](o)
		if err != nil {
			f.fail("%v; correct the file", err)
			continue
		}
		object.SetNamespace(cmp.Or(o.Namespace(), c.Namespace))
		object.SetResourceVersion("")
		c.try(ctx, f, o.Where(), object)
		objects++
	}
	for _, p := range c.pods {
		pod := p.asCreated()
		where := p.Where() + ": its pod"
		if p.IsPod() {
			where = p.Where()
		}
		if c.try(ctx, f, where, pod) && p.isWired() && pod.Annotations[v1alpha1.InjectedAnnotation] == "" {
			f.fail("%s is admitted unwired; install the webhook, use a namespace that it serves, opt in by label if it has webhook.requireLabel, "+
				"or submit the output of `gpudirect inject`", where)
		}
	}
	return "the API server admits " + count(objects, "workload") + ", and a pod from each template"
}

// asCreated returns a pod as a controller would make it from the template.
func (p *workloadPod) asCreated() *corev1.Pod {
	pod := p.written.DeepCopy()
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: p.namespace, GenerateName: "gpudirect-check-", Labels: pod.Labels, Annotations: pod.Annotations}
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

// try reports whether the object was admitted, and then holds the API server's answer.
func (c *checker) try(ctx context.Context, f *findings, where string, object client.Object) bool {
	err := c.cluster.Create(ctx, object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
	case isDeniedByRBAC(err):
		f.blind(err)
	case meta.IsNoMatchError(err):
		f.fail("%s: the cluster has no such kind; install its operator, or correct apiVersion", where)
	case c.awaitsInput(err):
		f.add(Unseen, where+" depends on something that the input has yet to create: "+err.Error(), "apply that first, and check again")
	default:
		f.add(Failed, where+" is rejected: "+err.Error(), "correct what that names")
	}
	return err == nil
}

// awaitsInput reports whether an error is about a missing object that the input declares.
func (c *checker) awaitsInput(err error) bool {
	message := err.Error()
	return slices.ContainsFunc(c.objects, func(o manifest.Object) bool {
		isMissing := strings.Contains(message, "not found") || strings.Contains(message, "does not exist") || strings.Contains(message, "there is no") || strings.Contains(message, "no PriorityClass")
		isNamed := strings.Contains(message, `"`+o.Name()+`"`) || (o.Kind() == "PriorityClass" && strings.Contains(message, o.Name()))
		// A pool's Networks carry its name.
		isPools := o.Kind() == "GPUPool" && strings.Contains(message, "no GPUPool")
		return isMissing && len(o.Templates()) == 0 && (isNamed || isPools)
	})
}
