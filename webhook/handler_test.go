package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/events"
	"github.com/gpudirect/gpudirect/webhook/internal/jobwiring"
)

type fixture struct {
	*handler
	logs    strings.Builder
	reports []events.Report
}

func newFixture(t testing.TB) *fixture {
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	f := &fixture{}
	f.handler = &handler{
		reader:  newReader(),
		wirings: newWiringCache(),
		table:   func() *machineconfig.Table { return table },
		effects: func(context.Context, *request, inject.Result) error { return nil },
		report:  func(r events.Report) { f.reports = append(f.reports, r) },
		agree: func(_ context.Context, _ jobwiring.Request, wire jobwiring.WireFunc) (inject.Result, error) {
			return wire(nil)
		},
		facts: func(context.Context, *request, *machineconfig.Table) (inject.Cluster, error) {
			return inject.Cluster{}, nil
		},
		metrics: newMetrics(prometheus.NewRegistry()),
		log:     logr.FromSlogHandler(slog.NewJSONHandler(&f.logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	return f
}

func reviewOf(mode string) string {
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "u1", "kind": {"version": "v1", "kind": "Pod"}, "operation": "CREATE", "namespace": "team",
		"object": {"metadata": {"generateName": "train-", "annotations": {"gpudirect.dev/inject": %q}}, "spec": {"containers": [{
			"name": "main", "env": [{"name": "LD_LIBRARY_PATH", "value": "/private"}], "resources": {"limits": {"nvidia.com/gpu": "8"}}}]}}}}`, mode)
}

func (f *fixture) post(body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	f.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/mutate", strings.NewReader(body)))
	return recorder
}

func (f *fixture) answer(t *testing.T, body string) *admissionv1.AdmissionResponse {
	var out admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(f.post(body).Body.Bytes(), &out))
	require.EqualValues(t, "u1", out.Response.UID)
	return out.Response
}

func (f *fixture) count(stack string, o outcome) int {
	return int(testutil.ToFloat64(f.metrics.admissions.WithLabelValues(stack, string(o))))
}

func TestLogsNameThePodAndHoldNoneOfItsValues(t *testing.T) {
	f := newFixture(t)
	assert.Contains(t, string(f.answer(t, reviewOf("tcpxo")).Patch), "/private")
	assert.Contains(t, f.answer(t, reviewOf("private")).Result.Message, "private")
	assert.Equal(t, http.StatusBadRequest, f.post(strings.Replace(reviewOf("tcpxo"), `"8"`, `"private"`, 1)).Code)

	assert.NotContains(t, f.logs.String(), "private")
	assert.Contains(t, f.logs.String(), `"namespace":"team","pod":"train-","outcome":"wired","stack":"tcpxo"`)
	assert.Contains(t, f.logs.String(), `"reason":"InvalidValue"`)
	assert.Equal(t, []int{1, 1, 1}, []int{f.count("tcpxo", outcomeWired), f.count(noStack, outcomeRefused), f.count(noStack, outcomeError)})
}

func TestOnlyCreationIsMutated(t *testing.T) {
	response := newFixture(t).answer(t, strings.Replace(reviewOf("tcpxo"), "CREATE", "UPDATE", 1))
	assert.True(t, response.Allowed)
	assert.Empty(t, response.Patch)
}

func TestAPodIsRefusedWhileTheClusterCannotBeRead(t *testing.T) {
	f := newFixture(t)
	f.facts = func(context.Context, *request, *machineconfig.Table) (inject.Cluster, error) {
		return inject.Cluster{}, errors.New("no answer")
	}
	response := f.answer(t, reviewOf("tcpxo"))
	assert.False(t, response.Allowed)
	assert.Contains(t, response.Result.Message, "no answer; try again")
}

func TestAPanicFailsOneRequest(t *testing.T) {
	f := newFixture(t)
	working := f.facts
	f.facts = func(context.Context, *request, *machineconfig.Table) (inject.Cluster, error) { panic("boom") }
	// More than the budget would allow, if a panic kept its share.
	body := strings.Replace(reviewOf("tcpxo"), `"uid"`, `"padding": "`+strings.Repeat(" ", maxBody/2)+`", "uid"`, 1)
	for range 5 {
		assert.Equal(t, http.StatusInternalServerError, f.post(body).Code)
	}
	assert.Contains(t, f.logs.String(), "panic: boom")
	f.facts = working
	assert.True(t, f.answer(t, body).Allowed)
	assert.Equal(t, 5, f.count(noStack, outcomeError))
}

func TestAnAuditChangesAndRefusesNothing(t *testing.T) {
	f := newFixture(t)
	f.auditOnly = true
	f.effects = func(context.Context, *request, inject.Result) error { panic("an audit has no effects") }
	for mode, warning := range map[string]string{"tcpxo": "(audit) the pod would be wired for tcpxo", "tcpxoo": "(audit) the pod would be refused: "} {
		response := f.answer(t, reviewOf(mode))
		assert.True(t, response.Allowed)
		assert.Empty(t, response.Patch)
		assert.Contains(t, strings.Join(response.Warnings, "\n"), warning)
	}
	assert.Equal(t, []int{1, 1}, []int{f.count("tcpxo", outcomeWouldWire), f.count(noStack, outcomeWouldRefuse)})
	assert.Len(t, f.reports, 2)

	f.facts = func(context.Context, *request, *machineconfig.Table) (inject.Cluster, error) {
		return inject.Cluster{}, errors.New("no answer")
	}
	assert.True(t, f.answer(t, reviewOf("tcpxo")).Allowed, "failurePolicy: Ignore does not cover a denial")
}

func TestADryRunIsNotReported(t *testing.T) {
	f := newFixture(t)
	assert.False(t, f.answer(t, strings.Replace(reviewOf("tcpxoo"), `"uid"`, `"dryRun": true, "uid"`, 1)).Allowed)
	assert.Empty(t, f.reports)
}
