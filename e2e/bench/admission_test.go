//go:build linux

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/promtext"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// replay returns a measurement of a server's CPU for each of a job's pods. It posts their reviews in turn, one for each list of calls.
func (a *arena) replay(mutator string, z size, count int, calls ...[][]byte) func() time.Duration {
	urls, pid := []string{a.url(mutator, z), a.url(mutator, z)}, a.rivalPID
	switch mutator {
	case ours:
		pid = a.Server.PID()
	case floor:
		urls[1] = "https://" + a.rivalAddress + "/allow" // It need not even find out that the pod is wired.
	}
	verified := make([][][]byte, len(calls))
	for call, reviews := range calls {
		for _, review := range reviews[:min(count, len(reviews))] {
			answer, err := a.post(urls[call], review)
			require.NoError(a.b, err)
			a.checkAnswer(z, review, answer)
			verified[call] = append(verified[call], answer)
		}
	}
	return func() time.Duration {
		// An answer that is not the verified one to the byte is checked in full, once the clock has stopped.
		checks := make([]func(), count*len(calls))
		cpu := cpuPerCall(a.b, pid, count, func(i int) error {
			for call, reviews := range calls {
				pod := i % len(reviews)
				answer, err := a.post(urls[call], reviews[pod])
				if err != nil {
					return err
				}
				if !bytes.Equal(answer, verified[call][pod]) {
					checks[i*len(calls)+call] = func() { a.checkAnswer(z, reviews[pod], answer) }
				}
			}
			return nil
		})
		for _, check := range checks {
			if check != nil {
				check()
			}
		}
		return cpu
	}
}

// checkAnswer wants the usual patch for a pod that is not wired yet, and none for one that is.
func (a *arena) checkAnswer(z size, review, answer []byte) {
	var sent, got admissionv1.AdmissionReview
	require.NoError(a.b, errors.Join(json.Unmarshal(review, &sent), json.Unmarshal(answer, &got)), "%.300s", answer)
	require.True(a.b, got.Response.Allowed && got.Response.UID == sent.Request.UID, "%.300s", answer)
	if isWired(review) {
		require.Empty(a.b, string(got.Response.Patch))
	} else if !bytes.Equal(a.patches[z], got.Response.Patch) {
		want, wantErr := apply(a.patches[z], sent.Request.Object.Raw)
		pod, err := apply(got.Response.Patch, sent.Request.Object.Raw)
		require.NoError(a.b, errors.Join(wantErr, err, samePod(want, pod)))
	}
}

// BenchmarkDirect posts the reviews of a real Job's pods straight to each server.
func BenchmarkDirect(b *testing.B) {
	a := newArena(b, small, large)
	require.NoError(b, a.Hush(b.Context()))
	rows := []string{"REVIEW\tSERVER\tCPU µs FOR A POD\t× FLOOR"}
	for _, z := range []size{small, large} {
		count, first, second := 20*int(z.pods), a.jobs[z].firstCalls, a.jobs[z].secondCalls
		results := interleave(rounds,
			a.replay(floor, z, count, first), a.replay(ours, z, count, first), a.replay(ours, z, count, first, second),
			a.replay(floor, z, count, first, second), a.replay(kubebuilder, z, count/40, first))
		for i, name := range []string{floor, ours, ours + ", both calls", floor + ", both calls", kubebuilder} {
			rows = append(rows, fmt.Sprintf("%s (%d bytes, then %d)\t%s\t%d\t%.1f", z.name, len(first[0]), len(second[0]), name, results[i].median().Microseconds(), results[i].over(results[0])))
		}
		defer goal(b, "CPU for both calls as a multiple of that for the first, at "+z.name, results[2].over(results[1]), 1.6)
		defer goal(b, "CPU as a multiple of the floor's at "+z.name, results[1].over(results[0]), map[size]float64{small: 3, large: 4}[z])
	}
	table(rows...)
}

// BenchmarkAfresh is BenchmarkDirect's first call for pods that share no wiring, up to ten times the large one.
func BenchmarkAfresh(b *testing.B) {
	sizes := []size{small, large, huge}
	a := newArena(b, sizes...)
	require.NoError(b, a.Hush(b.Context()))
	var contenders []func() time.Duration
	for _, z := range sizes {
		var reviews [][]byte
		for _, review := range a.jobs[z].firstCalls {
			reviews = append(reviews, bytes.Replace(review, []byte(`"kind":"Job"`), []byte(`"kind":"PyTorchJob"`), 1))
		}
		contenders = append(contenders, a.replay(floor, z, 12*int(z.pods), reviews), a.replay(ours, z, 12*int(z.pods), reviews))
	}
	results := interleave(rounds, contenders...)
	rows := []string{"REVIEW\tCPU µs FOR A POD\t× FLOOR"}
	for i, z := range sizes {
		rows = append(rows, fmt.Sprintf("%s\t%d\t%.1f", z.name, results[2*i+1].median().Microseconds(), results[2*i+1].over(results[2*i])))
	}
	table(rows...)
	goal(b, "CPU at "+huge.name+" as a multiple of that at "+large.name, results[5].over(results[3]), 10)
}

// BenchmarkJob measures all that gpudirect spends while the Job controller starts a job, with GKE's webhook and without.
// That includes the JobWiring, and watching the pods once they are stored.
func BenchmarkJob(b *testing.B) {
	const pods, withGKE, alone = 100, "default", "alone"
	a := newArena(b)
	require.NoError(b, a.CreateNamespace(b.Context(), alone, nil))
	var warden registrationv1.MutatingWebhookConfiguration
	require.NoError(b, a.Client.Get(b.Context(), client.ObjectKey{Name: sim.WardenName}, &warden))
	warden.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: withGKE}}
	require.NoError(b, a.Client.Update(b.Context(), &warden))

	calls := map[string]float64{}
	jobIn := func(namespace string) func() time.Duration {
		return func() time.Duration {
			callsBefore, cpuBefore := a.admissions(), cpuOf(b, a.Server.PID())
			a.runJob(namespace, small.job(pods))
			cpu := cpuOf(b, a.Server.PID()) - cpuBefore
			calls[namespace] = (a.admissions() - callsBefore) / pods
			return cpu / pods
		}
	}
	results := interleave(rounds, jobIn(alone), jobIn(withGKE))
	table("LATER WEBHOOK\tCALLS FOR A POD\tOUR CPU µs FOR A POD",
		fmt.Sprintf("none\t%.2f\t%d", calls[alone], results[0].median().Microseconds()),
		fmt.Sprintf("GKE's\t%.2f\t%d", calls[withGKE], results[1].median().Microseconds()))
	goal(b, "Calls for a pod that no later webhook changes", calls[alone], 1)
	goal(b, "CPU with GKE's webhook as a multiple of that without", results[1].over(results[0]), 1.6)
}

func (a *arena) admissions() float64 {
	text, err := a.Server.Metrics(a.b.Context())
	require.NoError(a.b, err)
	scrape, err := promtext.Parse(strings.NewReader(text))
	require.NoError(a.b, err)
	return scrape.Sum("gpudirect_admissions_total")[""]
}

// throughAPIServer returns a measurement of the median time to create a pod of a job. Every pod is checked afterwards.
func (a *arena) throughAPIServer(mutator string, z size, count int) func() time.Duration {
	job, namespace := a.jobs[z], namespaceOf(mutator, z)
	want, err := a.dryRun(namespaceOf(ours, z), job.nextPods(a.b, 1)[0])
	require.NoError(a.b, err)
	require.NoError(a.b, sandbox.Await(a.b.Context(), mutator+" to take effect", func(context.Context) error {
		got, err := a.dryRun(namespace, job.nextPods(a.b, 1)[0])
		return errors.Join(err, samePod(want, got))
	}))
	return func() time.Duration {
		pods := job.nextPods(a.b, count)
		took := load(a.b, count, func(i int) (err error) {
			pods[i], err = a.create(namespace, pods[i])
			return err
		})
		for _, pod := range pods {
			require.NoError(a.b, samePod(want, pod))
		}
		return series(took).median()
	}
}

func BenchmarkThroughTheAPIServer(b *testing.B) {
	// One round is off by a tenth, and the goal is finer than that. The rivals have no goal.
	const manyRounds, fewRounds = 41, 7
	a := newArena(b, small, large)
	require.NoError(b, a.Hush(b.Context()))
	rows := []string{"REVIEW\tMUTATOR\tMEDIAN ms\t× FLOOR"}
	for _, z := range []size{small, large} {
		require.NoError(b, a.Client.Delete(b.Context(), &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "bench-" + namespaceOf(capture, z)}}))
		a.register(floor, z, namespaceOf(floor, z))
		a.register(kubebuilder, z, namespaceOf(kubebuilder, z))
		a.registerPolicy(z)
	}
	for _, z := range []size{small, large} {
		count := map[size]int{small: 96, large: 32}[z]
		overFloor := func(mutator string, rounds int) float64 {
			results := interleave(rounds, a.throughAPIServer(floor, z, count), a.throughAPIServer(mutator, z, count))
			ratio := results[1].over(results[0])
			rows = append(rows, fmt.Sprintf("%s\t%s\t%.1f\t%.2f", z.name, mutator, results[1].median().Seconds()*1000, ratio))
			return ratio
		}
		defer goal(b, "The median as a multiple of the floor's at "+z.name, overFloor(ours, manyRounds), 1.05)
		overFloor(policy, fewRounds)
		overFloor(kubebuilder, fewRounds)
	}
	table(rows...)
}
