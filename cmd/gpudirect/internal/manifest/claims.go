package manifest

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// declaredClaims holds the ResourceClaims and claim templates of the input, by namespace.
type declaredClaims map[string]inject.Cluster

// declare takes in a claim, a template, or a ComputeDomain, which leads to a template. It passes over any other object.
func (d declaredClaims) declare(namespace string, o Object) (err error) {
	switch {
	case o.IsComputeDomain():
		// Only the channel is read: the rest is not ours to judge, and samples leave a placeholder in numNodes.
		channel := metav1.ObjectMeta{Name: scalar(o.node, "spec", "channel", "resourceClaimTemplate", "name")}
		d.addTemplate(namespace, facts.ChannelOf(facts.NewComputeDomain(channel)))
		return nil
	// The typed decoders name the line at fault.
	case o.Is(resourcev1.GroupName, facts.ClaimTemplateKind.Kind):
		_, err = Decode[resourcev1.ResourceClaimTemplate](o)
	case o.Is(resourcev1.GroupName, facts.ClaimKind.Kind):
		_, err = Decode[resourcev1.ResourceClaim](o)
	default:
		return nil
	}
	object, undecoded := Decode[unstructured.Unstructured](o)
	if err := cmp.Or(err, undecoded); err != nil {
		return err
	}
	claims := d[namespace]
	if err := facts.AddUnstructured(&claims, object); err != nil {
		return errors.New(o.document.at(o.node, "%s cannot be read: %v; compare it with `kubectl explain %s`", o, err, strings.ToLower(o.kind)))
	}
	d[namespace] = claims
	return nil
}

// addTemplate reports whether the template is new to the input.
func (d declaredClaims) addTemplate(namespace string, template inject.ClaimTemplate) (isNew bool) {
	claims := d[namespace]
	isNew = !slices.ContainsFunc(claims.ClaimTemplates, func(t inject.ClaimTemplate) bool { return t.Name == template.Name })
	claims.ClaimTemplates = append(claims.ClaimTemplates, template)
	d[namespace] = claims
	return isNew
}

// IsComputeDomain reports whether the object is one of NVIDIA's.
func (o Object) IsComputeDomain() bool {
	return o.Is(facts.ComputeDomainKind.Group, facts.ComputeDomainKind.Kind)
}

// jobName is empty for an object whose pods are no job, and for a runtime, which serves many.
func (o Object) jobName() string {
	if o.Is("", "Pod") || o.Is("apps", "Deployment") || !facts.IsJobKind(o.kind) || o.isRuntime() {
		return ""
	}
	return strings.ToLower(o.kind) + "-" + cmp.Or(o.Name(), strings.TrimSuffix(scalar(o.node, "metadata", "generateName"), "-"))
}

// silentDemand returns what a template asks for, if it opts neither in nor out.
func (t Template) silentDemand(cluster inject.Cluster) (decide.Demand, error) {
	if t.OptsIn() {
		return decide.Demand{}, nil
	}
	// The metadata may have a bare boolean of ours, which is mended or reported later.
	pod, err := decodeIn[inject.Pod](t.Object, mappingOf("spec", field(t.node, "spec")))
	if err != nil {
		return decide.Demand{}, err
	}
	return decide.DemandOf(pod, &cluster), nil
}

// takesOptIn reports whether --opt-in is for the template: it says nothing, and may have GPUs.
func (t Template) takesOptIn(cluster inject.Cluster) (bool, error) {
	demand, err := t.silentDemand(cluster)
	return demand.GPUs > 0 || demand.MayClaimMoreGPUs, err
}

// addNeeded adds to the output what the webhook would have created for an object's pods, each once.
func (in *injector) addNeeded(o Object, result inject.Result) error {
	var errs []error
	add := func(object any, template inject.ClaimTemplate) {
		if in.claims.addTemplate(in.NamespaceOf(o), template) {
			node, err := o.document.nodes.of(object)
			o.document.needed, errs = append(o.document.needed, node), append(errs, err)
		}
	}
	if template := result.ClaimTemplate; template != nil {
		template.Namespace = o.Namespace()
		add(template, inject.ClaimTemplateOf(template))
	}
	if domain := result.ComputeDomain; domain != nil {
		domain.Metadata.Namespace = o.Namespace()
		add(domain, facts.ChannelOf(domain))
	}
	return errors.Join(errs...)
}
