// Package manifests gives the program those of the chart's files that it must agree with.
package manifests

import _ "embed"

// GPUPoolCRD is the CustomResourceDefinition of GPUPool, as YAML.
//
//go:embed chart/templates/gpudirect.dev_gpupools.yaml
var GPUPoolCRD string
