package manifest

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/facts"
)

// Object is a Kubernetes object in a document: the document itself, or an item of a List.
type Object struct {
	node             *yaml.Node
	document         *Document
	apiVersion, kind string
}

// Objects returns those of all the documents.
func Objects(documents []*Document) (objects []Object) {
	for _, d := range documents {
		objects = append(objects, d.objects...)
	}
	return objects
}

// objectsIn unpacks Lists. The items of a typed one, such as a JobList, need not repeat its type.
func (d *Document) objectsIn(node *yaml.Node, in Object) (objects []Object) {
	o := Object{node, d, cmp.Or(scalar(node, "apiVersion"), in.apiVersion), cmp.Or(scalar(node, "kind"), strings.TrimSuffix(in.kind, "List"))}
	if !o.isList() {
		return []Object{o}
	}
	for _, item := range items(node, "items") {
		objects = append(objects, d.objectsIn(item, o)...)
	}
	return objects
}

func (o Object) isList() bool {
	return o.kind == "List" || (strings.HasSuffix(o.kind, "List") && field(o.node, "items") != nil)
}

func (o Object) String() string {
	return strings.TrimSpace(o.kind + " " + cmp.Or(o.Name(), scalar(o.node, "metadata", "generateName")))
}

// Kind returns the object's kind.
func (o Object) Kind() string { return o.kind }

// Is reports whether the object has that API group and kind. One with no apiVersion is of any group.
func (o Object) Is(group, kind string) bool { return o.kind == kind && o.inGroup(group) }

func (o Object) inGroup(group string) bool {
	return o.apiVersion == "" || schema.FromAPIVersionAndKind(o.apiVersion, o.kind).Group == group
}

// Name returns the object's name.
func (o Object) Name() string { return scalar(o.node, "metadata", "name") }

// Namespace returns the object's namespace, or "" if it gives none.
func (o Object) Namespace() string { return scalar(o.node, "metadata", "namespace") }

// Where returns the object's file, line, kind and name.
func (o Object) Where() string { return o.place(o.node).String() }

// Decode reads an object as kubectl would. The error names the file and the line at fault.
func Decode[T any](o Object) (*T, error) { return decodeIn[T](o, o.nodeWithType()) }

// decodeLike is Decode for the type of an empty object.
func decodeLike(o Object, empty runtime.Object) (object runtime.Object, _ error) {
	_, err := decodeWith[any](o, o.nodeWithType(), func(data []byte, _ any) error {
		object = empty.DeepCopyObject()
		return kjson.Unmarshal(data, object)
	})
	return object, err
}

// nodeWithType adds the apiVersion and kind that an item of a typed List may lack.
func (o Object) nodeWithType() *yaml.Node {
	node := clone(o.node)
	for key, value := range map[string]string{"apiVersion": o.apiVersion, "kind": o.kind} {
		if field(node, key) == nil && node.Kind == yaml.MappingNode && value != "" {
			node.Content = append(node.Content, stringNode(key), stringNode(value))
		}
	}
	return node
}

// decodeField gives the zero value for a field that is not there.
func decodeField[T any](o Object, path ...string) (*T, error) {
	if node := field(o.node, path...); node != nil {
		return decodeIn[T](o, node)
	}
	return new(T), nil
}

func decodeIn[T any](o Object, node *yaml.Node) (*T, error) {
	return decodeWith[T](o, node, kjson.Unmarshal)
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
