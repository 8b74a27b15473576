package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// object is a Kubernetes object in a document: the document itself, or an item of a List.
type object struct {
	*yaml.Node
	document *Document
}

func (o object) String() string {
	return strings.TrimSpace(text(o.Node, "kind") + " " + cmp.Or(text(o.Node, "metadata", "name"), text(o.Node, "metadata", "generateName")))
}

func (d *Document) objects(node *yaml.Node) (objects []object) {
	items := field(node, "items")
	if items == nil || !strings.HasSuffix(text(node, "kind"), "List") {
		return []object{{node, d}}
	}
	for _, item := range items.Content {
		objects = append(objects, d.objects(item)...)
	}
	return objects
}

// podsIn finds a pod, or a workload's pod templates, by their shape.
func podsIn(node *yaml.Node) (pods []*yaml.Node) {
	if containers := field(node, "spec", "containers"); containers != nil && containers.Kind == yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	for _, child := range node.Content {
		pods = append(pods, podsIn(child)...)
	}
	return pods
}

type injector struct {
	table *machineconfig.Table
	warn  func(string)
	// namespaces holds the inject label of each Namespace in the input that has one.
	namespaces map[string]map[string]string
	pools      []*v1alpha1.GPUPool
	optedIn    int
}

// Inject wires every pod that opts in. The error lists every refusal.
func Inject(documents []*Document, table *machineconfig.Table, warn func(string)) (Rendered, error) {
	in := injector{table: table, warn: warn, namespaces: map[string]map[string]string{}}
	pools, err := Pools(documents, table, gke.Cluster{})
	if err != nil {
		return nil, err
	}
	for _, pool := range pools {
		in.pools = append(in.pools, pool.asReady())
	}
	expanded := make([]*yaml.Node, len(documents))
	for i, d := range documents {
		expanded[i] = expand(d.node)
		for _, o := range d.objects(expanded[i].Content[0]) {
			if label := field(o.Node, "metadata", "labels", v1alpha1.InjectKey); label != nil && text(o.Node, "kind") == "Namespace" {
				in.namespaces[text(o.Node, "metadata", "name")] = map[string]string{v1alpha1.InjectKey: label.Value}
			}
		}
	}
	var rendered Rendered
	var errs []error
	for i, d := range documents {
		for _, warning := range d.warnings {
			warn(warning)
		}
		// A document that needs no change keeps its anchors.
		result := d.node
		for _, o := range d.objects(expanded[i].Content[0]) {
			changed, err := in.wireObject(o)
			errs = append(errs, err)
			if changed {
				result = expanded[i]
			}
		}
		errs = append(errs, rendered.add(d, result))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if in.optedIn == 0 {
		warn(fmt.Sprintf("nothing was wired; a pod or pod template needs the annotation %s and a request for nvidia.com/gpu", v1alpha1.InjectKey))
	}
	return rendered, nil
}

func (in *injector) wireObject(o object) (changed bool, _ error) {
	var errs []error
	pods, before := podsIn(o.Node), in.optedIn
	for _, pod := range pods {
		podChanged, err := in.wirePod(o, pod)
		changed, errs = changed || podChanged, append(errs, err)
	}
	if key := optInKey(o.Node); key != nil && len(pods) > 0 && pods[0] != o.Node && in.optedIn == before {
		in.warn(o.document.at(key, "%s: %s has no effect here; move it to the pod template's metadata", o, key.Value))
	}
	return changed, errors.Join(errs...)
}

func (in *injector) wirePod(o object, node *yaml.Node) (changed bool, _ error) {
	d := o.document
	cluster := inject.Cluster{NamespaceLabels: in.namespaces[text(o.Node, "metadata", "namespace")], Pools: in.pools}
	if !hasOurKeys(node) && cluster.NamespaceLabels == nil {
		return false, nil
	}
	changed = quoteOurValues(node)
	pod, bad, err := decodeAs[inject.Pod](node, kjson.Unmarshal)
	if err != nil {
		return false, errors.New(d.at(bad, "%s: %v", o, err))
	}
	result, err := inject.Wire(pod, in.table, cluster)
	for _, warning := range result.Warnings {
		in.warn(d.at(node, "%s: %s", o, warning))
	}
	if err != nil || result.Stack != "" {
		in.optedIn++
	}
	if err != nil {
		return false, errors.New(d.at(node, "%s is refused: %v", o, err))
	}
	for _, op := range result.Patch {
		if err := apply(node, op); err != nil {
			return false, errors.New(d.at(node, "%s: %v", o, err))
		}
	}
	return changed || len(result.Patch) > 0, nil
}
