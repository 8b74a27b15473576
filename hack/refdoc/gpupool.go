package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

const gpuPoolIntroduction = "A GPUPool needs only `machineType`, `zone` and `maxNodes`, as [GPUPools](../pools.md) shows. This page lists every field of\n" +
	"`gpudirect.dev/v1alpha1`. In a cluster, `kubectl explain gpupool.spec` prints the same."

// kubernetesTypes stand in for the fields of types that Kubernetes documents.
var kubernetesTypes = map[string]string{"namespaceSelector": "LabelSelector", "conditions": "list of Condition", "wiring.tolerations": "list of Toleration"}

func writeGPUPool(p *page) error {
	text, err := os.ReadFile("manifests/chart/templates/gpudirect.dev_gpupools.yaml")
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return err
	}
	pool := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	spec := pool.Properties["spec"]
	p.start("GPUPool fields", "the CRD, and so from the comments in api/v1alpha1,", gpuPoolIntroduction)
	p.section("spec", "Under `nodes`, a default that is the cluster's is its default for auto-provisioned nodes, or else what all its other node pools have.")
	p.table("Field", "Type", "Default", "Meaning")
	if err := writeFields(p, "", spec); err != nil {
		return err
	}
	p.section("Rules", "The API server refuses a GPUPool that breaks a rule between fields, with one of these messages.")
	p.table("Message")
	for _, rule := range slices.Concat(pool.XValidations, spec.XValidations, spec.Properties["nodes"].XValidations) {
		p.row(rule.Message)
	}
	p.section("status", "The provisioner writes these.")
	p.table("Field", "Type", "Default", "Meaning")
	return writeFields(p, "", pool.Properties["status"])
}

// writeFields puts the required fields first.
func writeFields(p *page, prefix string, object schema) error {
	optional := slices.DeleteFunc(slices.Sorted(maps.Keys(object.Properties)), func(name string) bool { return slices.Contains(object.Required, name) })
	for _, name := range slices.Concat(object.Required, optional) {
		field, path := object.Properties[name], prefix+name
		// A Go comment starts with the field's Go name.
		goName, meaning, _ := strings.Cut(prose(field.Description), " ")
		if !strings.EqualFold(goName, name) {
			return fmt.Errorf("api/v1alpha1: give the GPUPool's field %s a comment that starts with its name", path)
		}
		byDefault := ""
		if field.Default != nil {
			byDefault = literal(*field.Default)
		} else if slices.Contains(object.Required, name) {
			byDefault = "required"
		}
		typeName, isForeign := kubernetesTypes[path]
		if !isForeign {
			typeName = describeType(field)
		}
		p.row(quoted(path), typeName, byDefault, quoted(name)+" "+meaning)
		if isForeign {
			continue
		}
		if field.Items != nil {
			field, path = *field.Items.Schema, path+"[]"
		}
		if err := writeFields(p, path+".", field); err != nil {
			return err
		}
	}
	return nil
}

func describeType(field schema) string {
	switch {
	case field.Items != nil:
		return "list of " + describeType(*field.Items.Schema)
	case field.AdditionalProperties != nil:
		return "map of " + describeType(*field.AdditionalProperties.Schema)
	case field.Minimum != nil && field.Maximum != nil && *field.Maximum < math.MaxInt32:
		return fmt.Sprintf("%s, %.0f to %.0f", field.Type, *field.Minimum, *field.Maximum)
	case field.Enum == nil:
		return field.Type
	}
	var values []string
	for _, value := range field.Enum {
		values = append(values, literal(value))
	}
	return strings.Join(values, ", ")
}

func literal(value apiextensionsv1.JSON) string { return quoted(strings.Trim(string(value.Raw), `"`)) }
