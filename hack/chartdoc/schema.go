package main

import (
	"encoding/json"
	"io"
	"maps"
)

type schema map[string]any

// A schema is there to catch typos, so it takes all that the templates can use. Helm reads `--set tag=12` as a
// number, tools that wrap it often quote numbers, and null removes a default.
func of(types ...string) schema { return schema{"type": append(types, "null")} }

func (s schema) with(key string, value any) schema {
	s = maps.Clone(s)
	s[key] = value
	return s
}

func oneOf(values ...any) schema { return schema{"enum": append(values, nil)} }

func listOf(item schema) schema { return of("array").with("items", item) }

func object(properties schema) schema {
	return of("object").with("properties", properties).with("additionalProperties", false)
}

func between(low, high int) schema { return count.with("minimum", low).with("maximum", high) }

var (
	anything = schema{}
	text     = of("string", "number")
	count    = of("integer", "string").with("pattern", "^[0-9]+$").with("minimum", 0)
	mapping  = of("object")
	// A template takes the string "false" as true, so only a value that goes straight into a flag may be that.
	toggle = oneOf(true, false, "true")
	flag   = oneOf(true, false, "true", "false")

	port       = between(1, 65535)
	duration   = of("string").with("pattern", `^([0-9.]+(ns|us|µs|ms|s|m|h))*$`)
	pullPolicy = oneOf("Always", "IfNotPresent", "Never", "")
	resources  = object(schema{"requests": mapping, "limits": mapping, "claims": of("array")})
	toleration = object(schema{"key": text, "operator": text, "value": text, "effect": text, "tolerationSeconds": count})
	peers      = listOf(object(schema{"ipBlock": mapping, "namespaceSelector": mapping, "podSelector": mapping}))
)

// rules are for the values whose default does not show what they may be.
var rules = map[string]schema{
	"image.pullPolicy": pullPolicy,
	"imagePullSecrets": listOf(object(schema{"name": text})),
	// Its template has a better message for a mapping than a schema could give.
	"machineTable":                   anything,
	"webhook.port":                   port,
	"webhook.timeoutSeconds":         between(1, 30),
	"webhook.excludeNamespaces":      listOf(text),
	"webhook.clientNames":            listOf(text),
	"certificate.lifetime":           duration,
	"certificate.caLifetime":         duration,
	"certManager.issuerRef":          object(schema{"name": text, "kind": text, "group": text}),
	"provisioner.enabled":            flag,
	"provisioner.resyncInterval":     duration,
	"cleanup.hook":                   oneOf("auto", "always", "never"),
	"networkPolicy.controlPlaneFrom": peers,
	"networkPolicy.metricsFrom":      peers,
	"networkPolicy.apiServerTo":      peers,
	"networkPolicy.apiServerPorts":   listOf(port),
	"networkPolicy.googleTo":         peers,
	"networkPolicy.extraEgress":      listOf(object(schema{"to": peers, "ports": of("array")})),
	"exporter.image.pullPolicy":      pullPolicy,
	"exporter.port":                  port,
	"exporter.processLabels":         flag,
	"exporter.driverDirectories":     listOf(text),
	"exporter.nvmlTimeout":           duration,
	"exporter.resources":             resources,
	"exporter.affinity":              object(schema{"nodeAffinity": mapping, "podAffinity": mapping, "podAntiAffinity": mapping}),
	"exporter.tolerations":           listOf(toleration),
	"exporter.dashboard.labels":      mapping,
	"legacy.createNetworks":          flag,
	"legacy.createNodePool":          flag,
	"metrics.port":                   port,
	"logLevel":                       of("string").with("pattern", `^(?i:debug|info|warn|error)([+-][0-9]+)?$`),
	"resources":                      resources,
	"env":                            listOf(object(schema{"name": text, "value": of("string"), "valueFrom": mapping})),
	"tolerations":                    listOf(toleration),
}

var byDefault = map[string]schema{"!!bool": toggle, "!!int": count, "!!str": text, "!!seq": of("array"), "!!map": mapping}

func schemaOf(v value) schema {
	s := rules[v.path]
	if children := v.children(); len(children) > 0 {
		properties := schema{}
		for _, child := range children {
			properties[child.name] = schemaOf(child)
		}
		if v.path == "" {
			// A parent chart passes these two down.
			properties["global"], properties["enabled"] = anything, anything
		}
		s = object(properties)
	} else if s == nil {
		s = byDefault[v.node.ShortTag()]
	}
	if v.comment == "" {
		return s
	}
	return s.with("description", v.comment)
}

func writeSchema(out io.Writer, root value) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(schemaOf(root).
		with("$schema", "http://json-schema.org/draft-07/schema#").
		with("$comment", "Generated from values.yaml by `make generate`."))
}
