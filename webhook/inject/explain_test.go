package inject_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

func TestExplainGivesEachChoiceItsSource(t *testing.T) {
	var pod inject.Pod
	require.NoError(t, json.Unmarshal(given{mode: "auto"}.bringing(tcpxPlugin+":v3.1.9", "/p").json(t), &pod))
	table, err := builtinTable()
	require.NoError(t, err)
	_, choices, err := inject.Explain(&pod, table, withPools(inject.Cluster{}, highPool("a", "r-a")))
	require.NoError(t, err)
	got := map[string]string{}
	for _, c := range choices {
		got[c.Name] = c.Value + " by " + c.Source
	}
	assert.Subset(t, got, map[string]string{
		"stack": "tcpx by Pod", "pool": "a by Pool", "nics": "a1,a2,a3,a4 by Pool", "plugin": "pod by Pod", "release": "v3.1.9 by Pod", "daemon": "tcpx-daemon v2.0.12 by Table",
	})
}

func TestAuditChangesNothingAndRefusesNothing(t *testing.T) {
	cluster := withPools(inject.Cluster{NamespaceLabels: map[string]string{"gpudirect.dev/inject": "Audit"}}, highPool("a", "r-a"))
	w := given{metadata: ofAJob, cluster: cluster}.wire(t)
	assert.Equal(t, inject.Result{Audit: &inject.Audit{Stack: "tcpx"}, Findings: w.Findings, Warnings: w.Warnings}, w.Result)
	assert.Contains(t, w.codes(), "WouldBeWired")

	w = given{gpus: 99, cluster: cluster}.wire(t)
	assert.Equal(t, []string{"NoMachine"}, w.codes())
	assert.NotEmpty(t, given{mode: "tcpx", cluster: cluster}.wire(t).Patch, "the pod's word wins")
}
