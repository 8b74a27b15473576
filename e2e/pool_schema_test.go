package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/poolspec"
	"github.com/gpudirect/gpudirect/manifests"
)

// edges returns, as YAML, values on both sides of each bound in a schema, and fails for a number or list that has none.
func edges(t *testing.T, path string, s apiextensionsv1.JSONSchemaProps) (values []string) {
	repeat := func(count int64, format string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
		}
		return strings.Join(items, ", ")
	}
	switch {
	case s.Type == "integer":
		require.True(t, s.Minimum != nil && s.Maximum != nil, "%s is not bounded", path)
		return strings.Fields(fmt.Sprint(int(*s.Minimum)-1, int(*s.Minimum), int(*s.Maximum), int(*s.Maximum)+1, 1<<32))
	case s.Type == "boolean":
		return []string{"true", "false", "null"}
	case s.Type == "string" && s.MaxLength != nil:
		return []string{`""`, `"A b"`, strings.Repeat("a", int(*s.MaxLength)), strings.Repeat("a", int(*s.MaxLength)+1)}
	case s.Type == "string":
		require.NotEmpty(t, s.Enum, "%s is not bounded", path)
		return []string{`""`, string(s.Enum[0].Raw), strings.ToLower(string(s.Enum[0].Raw))}
	case s.Type == "array":
		require.NotNil(t, s.MaxItems, "%s is not bounded", path)
		item := map[string]string{"string": "n#", "object": "{key: k#, effect: NoSchedule}"}[s.Items.Schema.Type]
		values = []string{"", repeat(*s.MaxItems, item), repeat(*s.MaxItems+1, item)}
		values = append(values, edges(t, path+"[]", *s.Items.Schema)...)
		for i := range values {
			values[i] = "[" + values[i] + "]"
		}
		return values
	case s.AdditionalProperties != nil:
		require.NotNil(t, s.MaxProperties, "%s is not bounded", path)
		return []string{"{}", "{" + repeat(*s.MaxProperties, "k#: v") + "}", "{" + repeat(*s.MaxProperties+1, "k#: v") + "}"}
	case path == "spec.namespaceSelector":
		// Its type is Kubernetes' own, so a rule bounds it.
		const exists = "{key: k#, operator: Exists}"
		return []string{
			"{}", "{matchLabels: {" + repeat(64, "k#: v") + "}}", "{matchLabels: {" + repeat(65, "k#: v") + "}}",
			"{matchExpressions: [" + repeat(64, exists) + "]}", "{matchExpressions: [" + repeat(65, exists) + "]}", "{matchExpressions: [{key: k}]}",
			"{matchExpressions: [{key: k, operator: In, values: [" + repeat(1024, "v#") + "]}]}", "{matchExpressions: [{key: k, operator: In, values: [" + repeat(1025, "v#") + "]}]}",
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		for _, value := range edges(t, path+"."+name, s.Properties[name]) {
			values = append(values, "{"+name+": "+value+"}")
		}
	}
	return values
}

// creationRules returns the messages of the CEL rules that a new object must meet.
func creationRules(s apiextensionsv1.JSONSchemaProps) (messages []string) {
	for _, rule := range s.XValidations {
		if !strings.Contains(rule.Rule, "oldSelf") {
			messages = append(messages, rule.Message)
		}
	}
	for _, property := range s.Properties {
		messages = append(messages, creationRules(property)...)
	}
	return messages
}

func TestPlanAndTheAPIServerRefuseTheSamePools(t *testing.T) {
	parallel(t, slots)
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal([]byte(manifests.GPUPoolCRD), &crd))
	schema := *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	changes := []string{
		"metadata: {name: " + strings.Repeat("n", 29) + "}", "metadata: {name: " + strings.Repeat("n", 30) + "}", "metadata: {name: 1st}",
		"metadata: {labels: {a b: c}}", "spec: null", "spec: {zone: null}", "spec: {zone: us-central1}", "spec: {minNodes: 2}", "spec: {minNodes: 3}",
		"spec: {capacity: Reservation}", "spec: {capacity: Reservation, reservation: projects/p/reservations/r/reservationBlocks/b}",
		"spec: {capacity: Reservation, reservation: projects/p/zones/z/reservations/r}", "spec: {networks: [a], addressRange: 10.0.0.0/16}",
		"spec: {dranet: true, networksOnly: true}", "spec: {nodes: {compactPlacement: true, placementPolicy: p}}",
	}
	for _, value := range edges(t, "spec", schema.Properties["spec"]) {
		changes = append(changes, "spec: "+value)
	}
	var refusals strings.Builder
	for _, change := range changes {
		patch, err := yaml.YAMLToJSON([]byte(change))
		require.NoError(t, err)
		file, err := jsonpatch.MergePatch([]byte(fileOf(t, newPool(t, "edge", ""))), patch)
		require.NoError(t, err)
		theirs := shared.Client.Create(t.Context(), new(unmarshal[unstructured.Unstructured](t, file)), client.DryRunAll)
		fmt.Fprintln(&refusals, theirs)
		ours := poolspec.ValidateNew(new(unmarshal[v1alpha1.GPUPool](t, file)), unmarshal[struct{ Spec json.RawMessage }](t, file).Spec)
		assert.Equal(t, theirs == nil, ours == nil, "%.200s\nthe API server: %.300v\nplan: %v", change, theirs, ours)
	}
	for _, message := range creationRules(schema) {
		assert.True(t, strings.Contains(refusals.String(), message), "no pool here breaks the rule %q", message)
	}
}

func TestPoolAlertRules(t *testing.T) {
	parallel(t, slots)
	rules := func(name string) []byte {
		rendered := renderChart(t, "--show-only", "templates/pool-monitoring.yaml", "--set", "provisioner."+name+".enabled=true")
		spec, err := yaml.YAMLToJSON([]byte(rendered))
		require.NoError(t, err)
		return unmarshal[struct{ Spec json.RawMessage }](t, spec).Spec
	}
	assert.JSONEq(t, string(rules("prometheusRule")), string(rules("clusterRules")))
	for _, name := range []string{"podMonitor", "podMonitoring"} {
		assert.Regexp(t, `"port":"metrics".*"app.kubernetes.io/component":"webhook"`, string(rules(name)))
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/pool-alerts")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rendered.yaml"), rules("prometheusRule"), 0o600))
	out, stderr, err := runProgram(t, shared, "", "promtool", "test", "rules", filepath.Join(dir, "tests.yaml"))
	require.NoError(t, err, out+stderr)
}
