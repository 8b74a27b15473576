package chartvalues

import (
	"encoding/json"
	"io"
)

// schema is the part of JSON Schema that the chart uses. It is there to catch typos, so it takes all that the templates can
// use. Helm reads `--set tag=12` as a number, tools that wrap it often quote numbers, and null removes a default.
type schema struct {
	Comment              string   `json:"$comment,omitempty"`
	Dialect              string   `json:"$schema,omitempty"`
	AdditionalProperties *bool    `json:"additionalProperties,omitempty"`
	Description          string   `json:"description,omitempty"`
	Enum                 []any    `json:"enum,omitempty"`
	Items                *schema  `json:"items,omitempty"`
	Maximum              *int     `json:"maximum,omitempty"`
	Minimum              *int     `json:"minimum,omitempty"`
	Pattern              string   `json:"pattern,omitempty"`
	Properties           fields   `json:"properties,omitempty"`
	Type                 []string `json:"type,omitempty"`
}

type fields map[string]schema

func ofType(types ...string) schema { return schema{Type: append(types, "null")} }

func oneOf(values ...any) schema { return schema{Enum: append(values, nil)} }

func listOf(item schema) schema {
	s := ofType("array")
	s.Items = &item
	return s
}

func object(properties fields) schema {
	s := ofType("object")
	s.Properties, s.AdditionalProperties = properties, new(false)
	return s
}

func (s schema) matching(pattern string) schema {
	s.Pattern = pattern
	return s
}

func atLeast(low int) schema {
	s := ofType("integer", "string").matching("^[0-9]+$")
	s.Minimum = &low
	return s
}

func between(low, high int) schema {
	s := atLeast(low)
	s.Maximum = &high
	return s
}

var (
	anything = schema{}
	text     = ofType("string", "number")
	count    = atLeast(0)
	mapping  = ofType("object")
	// A template takes the string "false" as true, so only a value that goes straight into a flag may be that.
	templateBool = oneOf(true, false, "true")
	flagBool     = oneOf(true, false, "true", "false")

	port       = between(1, 65535)
	duration   = ofType("string").matching(`^([0-9.]+(ns|us|µs|ms|s|m|h))*$`)
	pullPolicy = oneOf("Always", "IfNotPresent", "Never", "")
	resources  = object(fields{"requests": mapping, "limits": mapping, "claims": ofType("array")})
	toleration = object(fields{"key": text, "operator": text, "value": text, "effect": text, "tolerationSeconds": count})
	peers      = listOf(object(fields{"ipBlock": mapping, "namespaceSelector": mapping, "podSelector": mapping}))
)

// schemaByPath is for the values whose default does not show what they may be.
var schemaByPath = map[string]schema{
	"image.pullPolicy": pullPolicy,
	"imagePullSecrets": listOf(object(fields{"name": text})),
	// Its template has a better message for a mapping than a schema could give.
	"machineTable":                   anything,
	"webhook.port":                   port,
	"webhook.timeoutSeconds":         between(1, 30),
	"webhook.excludeNamespaces":      listOf(text),
	"webhook.clientNames":            listOf(text),
	"certificate.lifetime":           duration,
	"certificate.caLifetime":         duration,
	"certManager.issuerRef":          object(fields{"name": text, "kind": text, "group": text}),
	"provisioner.enabled":            flagBool,
	"provisioner.resyncInterval":     duration,
	"cleanup.hook":                   oneOf("auto", "always", "never"),
	"networkPolicy.controlPlaneFrom": peers,
	"networkPolicy.metricsFrom":      peers,
	"networkPolicy.apiServerTo":      peers,
	"networkPolicy.apiServerPorts":   listOf(port),
	"networkPolicy.googleTo":         peers,
	"networkPolicy.extraEgress":      listOf(object(fields{"to": peers, "ports": ofType("array")})),
	"exporter.image.pullPolicy":      pullPolicy,
	"exporter.port":                  port,
	"exporter.processLabels":         flagBool,
	"exporter.driverDirectories":     listOf(text),
	"exporter.nvmlTimeout":           duration,
	"exporter.resources":             resources,
	"exporter.affinity":              object(fields{"nodeAffinity": mapping, "podAffinity": mapping, "podAntiAffinity": mapping}),
	"exporter.tolerations":           listOf(toleration),
	"exporter.dashboard.labels":      mapping,
	"legacy.createNetworks":          flagBool,
	"legacy.createNodePool":          flagBool,
	"metrics.port":                   port,
	"logLevel":                       ofType("string").matching(`^(?i:debug|info|warn|error)([+-][0-9]+)?$`),
	"resources":                      resources,
	"env":                            listOf(object(fields{"name": text, "value": ofType("string"), "valueFrom": mapping})),
	"tolerations":                    listOf(toleration),
}

var schemaByYAMLTag = map[string]schema{"!!bool": templateBool, "!!int": count, "!!str": text, "!!seq": ofType("array"), "!!map": mapping}

func schemaOf(v Value) schema {
	s, hasOwnSchema := schemaByPath[v.Path]
	if children := v.Children(); len(children) > 0 {
		s = object(fields{})
		for _, child := range children {
			s.Properties[child.name] = schemaOf(child)
		}
	} else if !hasOwnSchema {
		s = schemaByYAMLTag[v.Default.ShortTag()]
	}
	s.Description = v.Comment
	return s
}

// WriteSchema writes the chart's values.schema.json.
func WriteSchema(out io.Writer, root Value) error {
	s := schemaOf(root)
	s.Dialect, s.Comment = "http://json-schema.org/draft-07/schema#", "Generated from values.yaml by `make generate`."
	// A parent chart passes these two down.
	s.Properties["global"], s.Properties["enabled"] = anything, anything
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(s)
}
