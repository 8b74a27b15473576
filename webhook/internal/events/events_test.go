package events

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
)

// flaky fails its first creations.
type flaky struct {
	client.Client
	failures, calls int
}

func (f *flaky) Create(context.Context, client.Object, ...client.CreateOption) error {
	if f.calls++; f.calls <= f.failures {
		return errors.New("busy")
	}
	return nil
}

func reportOn(owner string) Report {
	return Report{
		Namespace: "team", Admitted: true, Findings: []finding.Finding{*finding.PartOfNode.Cause("a").Fix("b"), *finding.SidecarSized.Cause("c").Fix("d")},
		Pod: &facts.Pod{Metadata: &facts.Metadata{OwnerReferences: []metav1.OwnerReference{{Kind: "PyTorchJob", Name: owner, UID: types.UID(owner), Controller: new(true)}}}},
	}
}

func TestAnEventIsRetriedAndThenNotSentAgain(t *testing.T) {
	for failures, want := range map[int]struct{ calls, dropped int }{0: {1, 0}, 2: {3, 0}, 100: {2 * (maxRetries + 1), 2}} {
		server := &flaky{failures: failures}
		r := New(server, prometheus.NewRegistry())
		r.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[key](0, 0))
		for range 2 {
			r.Report(reportOn("train"))
			r.Report(reportOn("train"))
			for r.queue.Len() > 0 {
				k, _ := r.queue.Get()
				r.process(t.Context(), k)
			}
		}
		assert.Equal(t, want.calls, server.calls)
		assert.EqualValues(t, want.dropped, testutil.ToFloat64(r.dropped))
		assert.Empty(t, r.waiting)
	}
}

func TestWhatWaitsIsBounded(t *testing.T) {
	r := New(nil, prometheus.NewRegistry())
	r.Report(reportOn(strings.Repeat("x", 1<<20)))
	require.Empty(t, r.waiting)
	for i := range maxWaiting + 7 {
		r.Report(reportOn(fmt.Sprint(i)))
	}
	assert.Equal(t, maxWaiting, r.queue.Len())
	assert.EqualValues(t, 7, testutil.ToFloat64(r.dropped))
}

func TestANoteHoldsEachMessageOfItsCodeAndFits(t *testing.T) {
	findings := []finding.Finding{*finding.EnvDiffers.Cause("a").Fix("b"), *finding.PartOfNode.Cause("%s", strings.Repeat("é", maxNote)).Fix("x"), *finding.EnvDiffers.Cause("c").Fix("d")}
	assert.Equal(t, "a; b. c; d", noteOf(finding.EnvDiffers, findings))
	long := noteOf(finding.PartOfNode, findings)
	assert.LessOrEqual(t, len(long), maxNote)
	assert.True(t, utf8.ValidString(long))
}
