package manifest

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// inputFacts are those that the input's own objects give.
type inputFacts struct {
	clusterWide inject.Cluster
	byNamespace map[string]*inject.Cluster
}

func (f *inputFacts) in(namespace string) *inject.Cluster {
	if f.byNamespace == nil {
		f.byNamespace = map[string]*inject.Cluster{}
	}
	if f.byNamespace[namespace] == nil {
		f.byNamespace[namespace] = &inject.Cluster{}
	}
	return f.byNamespace[namespace]
}

func (f *inputFacts) applyTo(cluster inject.Cluster, namespace string) inject.Cluster {
	return facts.Apply(facts.Apply(cluster, f.clusterWide), *f.in(namespace))
}

// add passes over an object that wiring does not depend on, and over a GPUPool, which tells nothing without its plan.
func (f *inputFacts) add(namespace string, o Object) error {
	kind, known := list.Find(facts.Kinds, func(kind facts.Kind) bool { return o.Is(kind.Group, kind.Kind) })
	switch {
	case o.Is("", "Namespace"):
		// Read as text, since a bare true is no reason to give up on a Namespace.
		labels, annotations := scalars(o.node, "metadata", "labels"), scalars(o.node, "metadata", "annotations")
		facts.Add(f.in(o.Name()), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations}})
	case o.IsComputeDomain():
		// Only the channel is read: the rest is not ours to judge, and samples leave a placeholder in numNodes.
		channel := metav1.ObjectMeta{Name: scalar(o.node, "spec", "channel", "resourceClaimTemplate", "name")}
		f.addClaimTemplate(namespace, facts.ChannelOf(facts.NewComputeDomain(channel)))
	case !known || kind.ClusterOnly || kind.Kind == "GPUPool":
	case kind.Kind == "DaemonSet":
		// Only NVIDIA's DRA driver counts. What an installer tells depends on all the others, which only a cluster has.
		if ds, err := Decode[appsv1.DaemonSet](o); err == nil && facts.DomainDriverOf(inject.DaemonSetOf(ds)) != nil {
			ds.Namespace = namespace
			facts.Add(&f.clusterWide, ds)
		}
	case kind.Kind == facts.ComputeClassKind.Kind:
		_ = addObject(&f.clusterWide, kind, o) // The pods that select a malformed one are told that it cannot be read.
	case kind.Namespaced:
		return addObject(f.in(namespace), kind, o)
	default:
		return addObject(&f.clusterWide, kind, o)
	}
	return nil
}

func addObject(cluster *inject.Cluster, kind facts.Kind, o Object) (err error) {
	// These are read unstructured, and only a typed decoder names the line at fault.
	switch kind.GroupKind {
	case facts.ClaimTemplateKind:
		_, err = Decode[resourcev1.ResourceClaimTemplate](o)
	case facts.ClaimKind:
		_, err = Decode[resourcev1.ResourceClaim](o)
	}
	object, decodeErr := decodeLike(o, kind.Empty)
	if err := cmp.Or(err, decodeErr); err != nil {
		return err
	}
	if anyVersion, ok := object.(*unstructured.Unstructured); !ok {
		facts.Add(cluster, object)
	} else if err := facts.AddUnstructured(cluster, anyVersion); err != nil {
		return o.document.errorAt(o.node, "%s cannot be read: %v; compare it with `kubectl explain %s`", o, err, strings.ToLower(o.kind))
	}
	return nil
}

// addClaimTemplate reports whether the template is new to the input.
func (f *inputFacts) addClaimTemplate(namespace string, template inject.ClaimTemplate) (isNew bool) {
	cluster := f.in(namespace)
	isNew = !slices.ContainsFunc(cluster.ClaimTemplates, func(t inject.ClaimTemplate) bool { return t.Name == template.Name })
	cluster.ClaimTemplates = append(cluster.ClaimTemplates, template)
	return isNew
}
