//go:build linux

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// BenchmarkLargeCluster grows a cluster and a job tenfold, to 2,000 nodes and 5,000 pods. It times check and explain
// at both sizes, and measures the server's memory at the larger.
func BenchmarkLargeCluster(b *testing.B) {
	a := newArena(b, small)
	require.NoError(b, a.Hush(b.Context()))
	job, namespace := a.jobs[small], namespaceOf(ours, small)
	a.grow(1, 200, 500)
	check, explain := []string{"check"}, []string{"explain", "-n", namespace, "job/" + job.name}
	checkBefore, explainBefore := a.command(check, "200"), a.command(explain, "500")
	a.grow(200, 2000, 5000)
	admitted := memoryOf(b, a.Server.PID())
	checkAfter, explainAfter := a.command(check, "2000"), a.command(explain, "5000")

	rows := []string{"COMMAND\tNODES AND PODS\tCPU s\tELAPSED s"}
	for name, runs := range map[string][2]commandTime{"check": {checkBefore, checkAfter}, "explain": {explainBefore, explainAfter}} {
		for i, cluster := range []string{"200 and 500", "2,000 and 5,000"} {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%.2f\t%.2f", name, cluster, runs[i].cpu.Seconds(), runs[i].elapsed.Seconds()))
		}
		defer goal(b, "CPU for "+name+" at ten times the nodes and pods, as a multiple", float64(runs[1].cpu)/float64(runs[0].cpu), 12)
	}
	table(rows...)

	// A start is when it reads the most at once.
	require.NoError(b, a.Server.Terminate())
	require.NoError(b, errors.Join(a.Server.Wait(), a.Server.Start(b.Context())))
	cpu := interleave(rounds, a.replay(floor, small, 2000, job.firstCalls), a.replay(ours, small, 2000, job.firstCalls))
	restarted := memoryOf(b, a.Server.PID())
	table("WHEN\tITS OWN MB\tTHE PROGRAM'S FILE\tPEAK OF BOTH",
		fmt.Sprintf("after admitting the job\t%d\t%d\t%d", admitted.RssAnon/1e6, admitted.RssFile/1e6, admitted.VmHWM/1e6),
		fmt.Sprintf("restarted, under load\t%d\t%d\t%d", restarted.RssAnon/1e6, restarted.RssFile/1e6, restarted.VmHWM/1e6))
	goal(b, "The process's own MB with 2,000 nodes and a job of 5,000 pods", float64(max(admitted.RssAnon, restarted.RssAnon))/1e6, 48)
	goal(b, "CPU in that cluster as a multiple of the floor's at "+small.name, cpu[1].over(cpu[0]), 3)
}

// grow adds nodes and pods of the job until there are so many. A pod runs on each new node, and the rest wait.
func (a *arena) grow(nodesNow, nodes, pods int) {
	ctx, job := a.b.Context(), a.jobs[small]
	name := func(i int) string { return fmt.Sprint("gke-training-mega-3f9a1c2e-", nodesNow+i) }
	load(a.b, nodes-nodesNow, func(i int) error {
		node := sim.GKENode(name(i), "a3-megagpu-8g", "mega", vpcs...)
		// A real GKE node has about 30 labels, and a few are its own.
		for n := range 20 {
			node.Labels[fmt.Sprint("cloud.google.com/gke-simulated-", n)] = "true"
		}
		host := nodesNow + i
		node.Labels["cloud.google.com/gce-topology-subblock"], node.Labels["cloud.google.com/gce-topology-host"] = fmt.Sprintf("%032x", host/16), fmt.Sprintf("%032x", host)
		node.Annotations["container.googleapis.com/instance_id"] = strings.Repeat("1", 19)
		return a.Client.Create(ctx, node)
	})
	bodies := job.nextPods(a.b, pods-job.pods)
	load(a.b, len(bodies), func(i int) error {
		stored, err := a.create(namespaceOf(ours, small), bodies[i])
		if err != nil || i >= nodes-nodesNow {
			return err
		}
		pod := &corev1.Pod{}
		if err := json.Unmarshal(stored, pod); err != nil {
			return err
		}
		return errors.Join(
			a.Client.SubResource("binding").Create(ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: name(i)}}),
			a.Client.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, []byte(`{"status": {"phase": "Running"}}`))))
	})
}

type commandTime struct{ cpu, elapsed time.Duration }

// command returns the median of three runs, each of which must print what shows that it has read the whole cluster.
func (a *arena) command(args []string, prints string) commandTime {
	var cpu, elapsed series
	for range 3 {
		cmd, start := a.Command(a.b.Context(), "gpudirect", args...), time.Now()
		out, err := cmd.CombinedOutput()
		require.NotNil(a.b, cmd.ProcessState, err)
		if !strings.Contains(string(out), prints) {
			a.b.Errorf("%s does not print %q:\n%.3000s", args[0], prints, out)
		}
		cpu, elapsed = append(cpu, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()), append(elapsed, time.Since(start))
	}
	return commandTime{cpu.median(), elapsed.median()}
}
