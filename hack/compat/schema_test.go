package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// schema is the part of JSON Schema that the chart and the CRDs use.
type schema struct {
	limits
	Properties           map[string]schema
	Items                *schema
	AdditionalProperties json.RawMessage
}

// limits is what one field accepts, and so one line of a baseline.
type limits struct {
	Type     oneOrMore `json:"type,omitempty"`
	Enum     []any     `json:"enum,omitempty"`
	Required []string  `json:"required,omitempty"`
	// Closed is set where unknown fields are refused, or by a CRD dropped.
	Closed  bool   `json:"closed,omitempty"`
	Default any    `json:"default,omitempty"`
	Pattern string `json:"pattern,omitempty"`
	Format  string `json:"format,omitempty"`

	Minimum   *float64 `json:"minimum,omitempty"`
	Maximum   *float64 `json:"maximum,omitempty"`
	MinLength *float64 `json:"minLength,omitempty"`
	MaxLength *float64 `json:"maxLength,omitempty"`
	MinItems  *float64 `json:"minItems,omitempty"`
	MaxItems  *float64 `json:"maxItems,omitempty"`
}

type oneOrMore []string

func (o *oneOrMore) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(o))
}

func (s schema) addTo(t *testing.T, fields map[string]limits, path string) {
	s.Closed = len(s.Properties) > 0 || string(s.AdditionalProperties) == "false"
	fields[path] = s.limits
	for name, property := range s.Properties {
		property.addTo(t, fields, path+"."+name)
	}
	if s.Items != nil {
		s.Items.addTo(t, fields, path+"[]")
	}
	if strings.HasPrefix(string(s.AdditionalProperties), "{") {
		decode[schema](t, s.AdditionalProperties).addTo(t, fields, path+".*")
	}
}

// narrowings says how a field accepts less than it did, or means something else.
func narrowings(was, is limits) (found []string) {
	note := func(broken bool, keyword string, from, to any) {
		if broken {
			found = append(found, fmt.Sprintf("%s was %s and is %s", keyword, encode(from), encode(to)))
		}
	}
	note(is.Type != nil && (was.Type == nil || !within(was.Type, is.Type)), "type", was.Type, is.Type)
	note(is.Enum != nil && (was.Enum == nil || !within(was.Enum, is.Enum)), "enum", was.Enum, is.Enum)
	note(!within(is.Required, was.Required), "required", was.Required, is.Required)
	note(is.Closed && !was.Closed, "closed", was.Closed, is.Closed)
	note(!reflect.DeepEqual(was.Default, is.Default), "default", was.Default, is.Default)
	note(is.Pattern != "" && is.Pattern != was.Pattern, "pattern", was.Pattern, is.Pattern)
	note(is.Format != "" && is.Format != was.Format, "format", was.Format, is.Format)
	bound := func(keyword string, from, to *float64) {
		note(to != nil && (from == nil || (*to != *from && *to > *from == strings.HasPrefix(keyword, "min"))), keyword, from, to)
	}
	bound("minimum", was.Minimum, is.Minimum)
	bound("maximum", was.Maximum, is.Maximum)
	bound("minLength", was.MinLength, is.MinLength)
	bound("maxLength", was.MaxLength, is.MaxLength)
	bound("minItems", was.MinItems, is.MinItems)
	bound("maxItems", was.MaxItems, is.MaxItems)
	return found
}

func within[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(one T) bool { return !slices.Contains(all, one) })
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return data
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal(data, &value))
	return value
}

func read[T any](t *testing.T, file string) T {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return decode[T](t, data)
}

// withoutNewBounds lets pass the bounds that refuse only what never worked. Only the provisioner writes a status, and a
// number too large for its field stopped the last release from reading any pool.
func withoutNewBounds(path string, is limits) limits {
	if path == "v1alpha1/GPUPool.spec.gpusPerNode" {
		is.Maximum = nil
	} else if strings.HasPrefix(path, "v1alpha1/GPUPool.status.") {
		is.Minimum, is.Maximum, is.MaxItems = nil, nil, nil
	}
	return is
}

func holdFields(t *testing.T, file string, current map[string]limits) {
	t.Helper()
	var text strings.Builder
	for _, path := range slices.Sorted(maps.Keys(current)) {
		fmt.Fprintf(&text, "%s: %s\n", path, encode(current[path]))
	}
	released := decode[map[string]limits](t, []byte(baseline(t, file, text.String())))
	var breaks []string
	for _, path := range slices.Sorted(maps.Keys(released)) {
		if is, ok := current[path]; !ok {
			breaks = append(breaks, "gone: "+path)
		} else if found := narrowings(released[path], withoutNewBounds(path, is)); found != nil {
			breaks = append(breaks, path+": "+strings.Join(found, "; "))
		}
	}
	failOnBreaks(t, file, breaks)
}

// The schema stands for values.yaml, from which `make verify` checks that it is generated.
func TestReleasedChartValues(t *testing.T) {
	fields := map[string]limits{}
	read[schema](t, root+"/manifests/chart/values.schema.json").addTo(t, fields, "Values")
	holdFields(t, "baseline/values.yaml", fields)
}

func TestReleasedCRDs(t *testing.T) {
	type crd struct {
		Metadata struct{ Name string }
		Spec     struct {
			Scope    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Served bool
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	files, err := filepath.Glob(root + "/manifests/chart/templates/gpudirect.dev_*.yaml")
	require.NoError(t, err)
	fields := map[string]limits{}
	for _, file := range files {
		c := read[crd](t, file)
		for _, version := range c.Spec.Versions {
			if name := version.Name + "/" + c.Spec.Names.Kind; version.Served {
				fields[fmt.Sprintf("%s is %s, scope %s", name, c.Metadata.Name, c.Spec.Scope)] = limits{}
				version.Schema.OpenAPIV3Schema.addTo(t, fields, name)
			}
		}
	}
	holdFields(t, "baseline/crds.yaml", fields)
}

func TestAFieldMayAcceptMoreButNotLess(t *testing.T) {
	for narrow, wide := range map[string]string{
		"type: string":     "type: [string, number]",
		"type: object":     "{}",
		"enum: [a]":        "enum: [a, b]",
		"enum: [b]":        "{}",
		"required: [a, b]": "required: [a]",
		"closed: true":     "{}",
		"pattern: ^a":      "{}",
		"format: int32":    "{}",
		"minimum: 1":       "minimum: 0",
		"maximum: 1":       "maximum: 2",
		"minLength: 1":     "{}",
		"maxLength: 1":     "{}",
		"minItems: 2":      "minItems: 1",
		"maxItems: 0":      "{}",
	} {
		less, more := decode[limits](t, []byte(narrow)), decode[limits](t, []byte(wide))
		assert.Empty(t, narrowings(less, more), narrow)
		assert.Len(t, narrowings(more, less), 1, narrow)
	}
	assert.Equal(t, []string{`default was "Retain" and is "Delete"`}, narrowings(limits{Default: "Retain"}, limits{Default: "Delete"}))
}
