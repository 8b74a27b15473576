// Package overlay lays a YAML file over a Go value, strictly and with line numbers.
//
// Mappings merge, lists and scalars replace, and null removes. A map entry with a basedOn key starts
// as a copy of that sibling. Fields are named by their json tags.
package overlay

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/internal/text"
)

const basedOnKey = "basedOn"

// Decoder applies files.
type Decoder struct {
	// NotInherited lists the fields that basedOn does not copy.
	NotInherited []string
}

// Apply lays each document of data over the struct that target points to. The File is never nil.
func (d Decoder) Apply(target any, filename string, data []byte) (*File, error) {
	w := walker{Decoder: d, File: &File{name: filename, lines: map[string]int{}}}
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return w.File, nil
		}
		if err == nil {
			err = checkEntryCount(&document)
		}
		if err == nil {
			// Only a full decode finds repeated keys, alias cycles and alias bombs.
			err = document.Decode(new(any))
		}
		if err != nil {
			return w.File, text.YAMLError(filename, err)
		}
		if err := w.value(reflect.ValueOf(target).Elem(), document.Content[0], nil); err != nil {
			return w.File, err
		}
	}
}

type walker struct {
	Decoder
	*File
}

func (w walker) value(v reflect.Value, node *yaml.Node, at Path) error {
	node = resolveAlias(node)
	switch {
	case isBlank(node):
		// A key whose children are all commented out must not wipe what is there.
		if kind := v.Kind(); kind == reflect.Map || kind == reflect.Struct {
			return nil
		}
		return w.Errorf(at, `has no value; give one, or write null to remove it`)
	case isNull(node) && len(at) > 0:
		v.SetZero()
		return nil
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return w.value(v.Elem(), node, at)
	}
	if parse := scalarParser(v); parse != nil {
		if node.Kind != yaml.ScalarNode {
			return w.Errorf(at, "must be a single value, not a list or a mapping")
		}
		if err := parse(node.Value); err != nil {
			return w.Errorf(at, "%v", err)
		}
		return nil
	}
	if v.Kind() == reflect.Slice {
		return w.list(v, node, at)
	}
	if node.Kind != yaml.MappingNode {
		return w.Errorf(at, `must be a mapping, with one "key: value" on each line`)
	}
	return w.mapping(v, entries(node), at)
}

// scalarParser returns the function that sets v from text, or nil if v is not a scalar.
func scalarParser(v reflect.Value) func(string) error {
	switch target := v.Addr().Interface().(type) {
	case *resource.Quantity:
		return func(amount string) (err error) {
			*target, err = text.ParseQuantity(amount)
			return err
		}
	case encoding.TextUnmarshaler:
		return func(text string) error { return target.UnmarshalText([]byte(text)) }
	case *bool:
		return func(text string) (err error) {
			if *target, err = strconv.ParseBool(text); err != nil {
				return fmt.Errorf("%q is neither true nor false", text)
			}
			return nil
		}
	case *int, *int32:
		return func(text string) error {
			n, err := strconv.ParseUint(text, 10, 16)
			if err != nil {
				return fmt.Errorf("%q is not a whole number from 0 to 65535", text)
			}
			v.SetInt(int64(n))
			return nil
		}
	}
	if v.Kind() == reflect.String {
		return func(text string) error { v.SetString(text); return nil }
	}
	return nil
}

func (w walker) list(v reflect.Value, node *yaml.Node, at Path) error {
	if node.Kind != yaml.SequenceNode {
		return w.Errorf(at, "must be a list, as in [a, b]")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		path := at.Child(strconv.Itoa(i))
		w.lines[path.String()] = item.Line
		if isNull(resolveAlias(item)) {
			return w.Errorf(path, "is empty; give a value or remove the item")
		}
		if err := w.value(v.Index(i), item, path); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) mapping(v reflect.Value, entries []entry, at Path) error {
	set := w.field
	if v.Kind() == reflect.Map {
		set = w.mapEntry
	}
	for _, e := range entries {
		path := at.Child(e.key.Value)
		w.lines[path.String()] = e.key.Line
		if err := set(v, e, path); err != nil {
			return err
		}
	}
	return nil
}

func (w walker) field(v reflect.Value, e entry, at Path) error {
	fields := fieldIndexes(v.Type())
	index, ok := fields[e.key.Value]
	if !ok {
		return w.Errorf(at, "unknown field; %s", text.Suggest(e.key.Value, slices.Collect(maps.Keys(fields))))
	}
	return w.value(v.FieldByIndex(index), e.value, at)
}

func (w walker) mapEntry(m reflect.Value, e entry, at Path) error {
	if m.IsNil() {
		m.Set(reflect.MakeMap(m.Type()))
	}
	key := reflect.ValueOf(e.key.Value).Convert(m.Type().Key())
	elem := reflect.New(m.Type().Elem()).Elem()
	if old := m.MapIndex(key); old.IsValid() {
		elem.Set(old)
	}
	// A nil *string stays in the map, where it hides the same key of another map.
	if isNull(e.value) && !isBlank(e.value) && elem.Type() != reflect.TypeFor[*string]() {
		if !m.MapIndex(key).IsValid() {
			return w.Errorf(at, "there is no such entry to remove; %s", text.Suggest(e.key.Value, keysOf(m)))
		}
		m.SetMapIndex(key, reflect.Value{})
		return nil
	}
	children := entries(e.value)
	var err error
	if i := slices.IndexFunc(children, func(c entry) bool { return c.key.Value == basedOnKey }); i >= 0 && isStructPointer(elem) {
		w.lines[at.Child(basedOnKey).String()] = children[i].key.Line
		if err = w.inherit(elem, m, children[i].value.Value, at.Child(basedOnKey)); err == nil {
			err = w.mapping(elem.Elem(), slices.Delete(children, i, i+1), at)
		}
	} else {
		err = w.value(elem, e.value, at)
	}
	m.SetMapIndex(key, elem)
	return err
}

// inherit sets elem to a deep copy of m[name].
func (w walker) inherit(elem, m reflect.Value, name string, at Path) error {
	base := m.MapIndex(reflect.ValueOf(name))
	if !base.IsValid() {
		return w.Errorf(at, "%q is neither built in nor defined above; %s", name, text.Suggest(name, keysOf(m)))
	}
	data, err := json.Marshal(base.Interface())
	if err != nil {
		return err
	}
	elem.SetZero()
	if err := json.Unmarshal(data, elem.Addr().Interface()); err != nil {
		return err
	}
	for name, index := range fieldIndexes(elem.Type().Elem()) {
		if slices.Contains(w.NotInherited, name) {
			elem.Elem().FieldByIndex(index).SetZero()
		}
	}
	return nil
}

// fieldIndexCache halves the time to load a table, which every command does first.
var fieldIndexCache sync.Map

// fieldIndexes returns where each field of a struct is, by its name in a file.
func fieldIndexes(t reflect.Type) map[string][]int {
	if cached, ok := fieldIndexCache.Load(t); ok {
		return cached.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = f.Index
		}
	}
	fieldIndexCache.Store(t, fields)
	return fields
}

func keysOf(m reflect.Value) (keys []string) {
	for _, key := range m.MapKeys() {
		keys = append(keys, key.String())
	}
	return keys
}

func isStructPointer(v reflect.Value) bool {
	return v.Kind() == reflect.Pointer && v.Type().Elem().Kind() == reflect.Struct
}
