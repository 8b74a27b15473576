//go:build linux

package bench

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// BenchmarkBystander measures the API server's CPU for a pod that does not opt in. In each round, it takes gpudirect's
// webhook configuration and policy away, and puts them back in each of their two forms.
func BenchmarkBystander(b *testing.B) {
	a := newArena(b)
	require.NoError(b, a.Hush(b.Context()))
	rows := []string{"POD\tINSTALLED\tAPI SERVER'S CPU µs\t× WITHOUT"}
	forms := []string{"", "webhook.requireLabel=false", "webhook.requireLabel=true"}
	for _, z := range []size{small, large} {
		pod := z.pod()
		pod.Annotations, pod.Spec.Containers[0].Resources = nil, corev1.ResourceRequirements{}
		body, count := encode(b, pod), map[size]int{small: 1500, large: 300}[z]
		create := func(int) error {
			answer, err := a.dryRun("default", body)
			if bytes.Contains(answer, []byte("gpudirect")) {
				return errors.New("a bystander was changed")
			}
			return err
		}
		var contenders []func() time.Duration
		for _, form := range forms {
			contenders = append(contenders, func() time.Duration {
				a.reinstall(form)
				load(b, count/10, create) // The first ones have the expressions compiled.
				return cpuPerCall(b, a.APIServerPID(), count, create)
			})
		}
		results := interleave(rounds, contenders...)
		for i, name := range []string{"nothing", "the defaults", "requireLabel"} {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%.2f", z.name, name, results[i].median().Microseconds(), results[i].over(results[0])))
		}
		const cost = "A bystander's cost as a multiple of that without us, at "
		defer goal(b, cost+z.name+" with requireLabel", results[2].over(results[0]), 1.05)
		defer goal(b, cost+z.name+" with the defaults", results[1].over(results[0]), map[size]float64{small: 1.12, large: 1.25}[z])
	}
	table(rows...)
}

// reinstall removes every webhook and policy. Unless values is empty, it then applies the chart's with those.
func (a *arena) reinstall(values string) {
	ctx := a.b.Context()
	for _, kind := range []client.Object{
		&registrationv1.MutatingWebhookConfiguration{}, &registrationv1.ValidatingAdmissionPolicy{}, &registrationv1.ValidatingAdmissionPolicyBinding{},
	} {
		require.NoError(a.b, a.Client.DeleteAllOf(ctx, kind))
	}
	if values != "" {
		manifest, err := a.Command(ctx, "helm", "template", "gpudirect", "manifests/chart", "--namespace", sandbox.Namespace, "--set", values,
			"--show-only", "templates/webhook.yaml", "--show-only", "templates/policy.yaml").Output()
		require.NoError(a.b, err)
		apply := a.Command(ctx, "kubectl", "create", "--validate=false", "--filename", "-")
		apply.Stdin = bytes.NewReader(manifest)
		created, err := apply.CombinedOutput()
		require.NoError(a.b, err, string(created))
		require.Equal(a.b, strings.Count(string(manifest), "\nkind: "), strings.Count(string(created), "created"))
	}
	time.Sleep(1200 * time.Millisecond) // The API server looks at its policies once a second.
}
