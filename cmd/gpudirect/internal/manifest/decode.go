package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// decodeWith reads a node of an object as kubectl would. The error names the line at fault.
func decodeWith[T any](o Object, node *yaml.Node, unmarshal func([]byte, any) error) (*T, error) {
	decode := func(node *yaml.Node) (value *T, _ error) {
		data, err := toJSON(node)
		if value = new(T); err == nil {
			err = unmarshal(data, value)
		}
		return value, err
	}
	value, err := decode(node)
	if err == nil {
		return value, nil
	}
	bad, path, err := findBadValue(node, err, func(part *yaml.Node) error { _, err := decode(part); return err })
	return nil, o.document.errorAt(bad, "%s: %s %s", o, strings.Join(path, "."), describeDecodeError(err, bad))
}

// findBadValue narrows a node that fails to decode down to the one value that does, since the decoders know no lines.
func findBadValue(node *yaml.Node, err error, decode func(*yaml.Node) error) (bad *yaml.Node, path []string, _ error) {
	only := func(content ...*yaml.Node) error { return decode(&yaml.Node{Kind: node.Kind, Content: content}) }
	if node.Kind == yaml.ScalarNode || only() != nil {
		return node, nil, err
	}
	width := entryWidth(node)
	for entry := range slices.Chunk(node.Content, width) {
		if err := only(entry...); err != nil {
			key, value := slices.Clip(entry[:width-1]), entry[width-1]
			bad, path, err = findBadValue(value, err, func(part *yaml.Node) error { return only(append(key, part)...) })
			if len(key) > 0 {
				path = slices.Insert(path, 0, key[0].Value)
			}
			return bad, path, err
		}
	}
	return node, nil, err
}

func describeDecodeError(err error, bad *yaml.Node) string {
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric) {
		return "must be an amount such as 8, 500m or 4Gi"
	}
	if errors.Is(err, errUnknownField) {
		return "is not a known field; `kubectl explain gpupool.spec` lists them"
	}
	typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return "cannot be read: " + err.Error()
	}
	switch kind := typeErr.Type.Kind(); {
	case kind == reflect.String && bad.Kind == yaml.ScalarNode:
		return fmt.Sprintf("must be a string; write %q, with the quotes", bad.Value)
	case kind == reflect.Slice:
		return "must be a list"
	case kind == reflect.Map || kind == reflect.Struct:
		return "must be a mapping"
	case kind == reflect.Bool:
		return "must be true or false, without quotes"
	case kind == reflect.String:
		return "must be a string"
	}
	return "must be a whole number, without quotes"
}
