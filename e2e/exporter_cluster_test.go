package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// Each step builds on the one before. No other test gives the sandbox a node that the DaemonSet runs on.
func TestExporterAsTheChartRunsIt(t *testing.T) {
	t.Parallel() // It is the longest, so it waits for no slot.
	s, err := startMonitored()
	require.NoError(t, err)
	ctx, team, lab := t.Context(), newNamespace(t, s, ""), newNamespace(t, s, "")
	operated := sim.Node("operated", 2)
	operated.Labels["nvidia.com/gpu.present"] = "true"
	mega, walled := sim.GKENode("mega", "a3-megagpu-8g", "mega"), sim.GKENode("walled", "g2-standard-24", "l4")
	mega.Annotations = map[string]string{sim.HotGPUAnnotation: "3"}
	require.NoError(t, sim.AddNodes(ctx, s.Client, mega, operated))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(ctx)
		for _, node := range []*corev1.Node{mega, operated, walled} {
			assert.NoError(t, client.IgnoreNotFound(s.Client.Delete(ctx, node)))
		}
		for _, namespace := range []string{team, lab, sandbox.Namespace} {
			assert.NoError(t, s.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
		}
	})

	// https://github.com/NVIDIA/k8s-device-plugin/issues/605
	t.Run("it takes no GPU and sees all eight", func(t *testing.T) {
		_, err := s.AwaitTop(ctx, func(table string) bool {
			return strings.Contains(table, "8 × Simulated") && strings.Contains(table, "operated")
		})
		require.NoError(t, err)
		train, notebook := newPod(team, 8), newPod(lab, 2)
		train.Name, train.Spec.Tolerations = "train", []corev1.Toleration{{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists}}
		notebook.Name, notebook.Spec.Containers[0].Command = "notebook", []string{"sleep", "infinity"}
		withDaemon("tcpxo")(train)
		train.Spec.InitContainers[0].Args = []string{"--nic_metric_directory=/tmp"}
		train.Annotations = map[string]string{facts.InterfacesAnnotation: `[{"interfaceName": "eth1"}, {"interfaceName": "eth2"}]`}
		for _, pod := range []*corev1.Pod{train, notebook} {
			pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
			require.NoError(t, s.Client.Create(ctx, pod))
		}
		_, err = s.AwaitTop(ctx, regexp.MustCompile(`train +mega +8 +0,1,2,3,4,5,6,7 .*█.*\n.*notebook +operated +2 .*idle`).MatchString)
		require.NoError(t, err)
	})

	t.Run("top shows traffic, and the pod that a fault hurts", func(t *testing.T) {
		table, err := s.AwaitTop(ctx, regexp.MustCompile(`train +tcpxo +2( +[\d.]+ GB/s){2}( +[\d.]+ MB/s){2}\n`).MatchString)
		require.NoError(t, err)
		assert.Regexp(t, `\nmega +3 +thermal_slowdown +`+team+`/train `, table)
	})

	t.Run("top filters by namespace", func(t *testing.T) {
		out, _, err := runProgram(t, s, "", "gpudirect", "top", "-n", team+",absent", "-o", "json")
		require.NoError(t, err)
		var report struct {
			Pods []struct {
				Name      string
				UsedBytes float64
			}
			Nodes []struct{ Name string }
		}
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		require.Len(t, report.Pods, 1)
		assert.EqualValues(t, 8*sim.MemoryOf("train"), report.Pods[0].UsedBytes)
		assert.Equal(t, []struct{ Name string }{{"mega"}}, report.Nodes)
	})

	t.Run("top watches", func(t *testing.T) {
		ctx, cancel := context.WithCancel(ctx)
		cmd := s.Command(ctx, "gpudirect", "top", "--watch", "--interval=10ms", "-o", "json")
		out, err := cmd.StdoutPipe()
		require.NoError(t, errors.Join(err, cmd.Start()))
		for decoder, frames := json.NewDecoder(out), 0; frames < 3; frames++ {
			var report struct{ Pods []any }
			assert.NoError(t, decoder.Decode(&report))
			assert.Len(t, report.Pods, 2)
		}
		cancel()
		assert.Error(t, cmd.Wait(), "it runs until it is stopped")
	})

	// https://github.com/NVIDIA/dcgm-exporter/issues/340
	t.Run("Prometheus names the workloads and answers the dashboard", func(t *testing.T) { checkMonitoring(t, s, team, lab) })

	t.Run("top counts claimed GPUs, and sees them idle", func(t *testing.T) {
		allocatedClaim(t, s, lab, "pair", "gpu.nvidia.com", "gpu-0", "gpu-1")
		pod := newPod(lab, 0)
		pod.Name, pod.Spec.NodeName, pod.Spec.RestartPolicy = "claimant", operated.Name, corev1.RestartPolicyAlways
		claiming("pair")(pod)
		require.NoError(t, s.Client.Create(ctx, pod))
		_, err := s.AwaitTop(ctx, regexp.MustCompile(`claimant +operated +2 .*idle`).MatchString)
		require.NoError(t, err)
	})

	t.Run("top names a firewall and shows the other nodes", func(t *testing.T) {
		require.NoError(t, sim.AddNodes(ctx, s.Client, walled))
		await(t, "its exporter", func(context.Context) error {
			for _, pod := range exporterPods(t, s) {
				if pod.Spec.NodeName == walled.Name && pod.Status.PodIP != "" {
					s.PodNetwork.Block(pod.Status.PodIP)
					return nil
				}
			}
			return errors.New("it is not running")
		})
		out, warnings, err := runProgram(t, s, "", "gpudirect", "top", "--timeout=3s")
		require.NoError(t, err)
		assert.Contains(t, out, "train")
		assert.Regexp(t, "^warning: on walled, .*private cluster's firewall.*allow TCP 9401.*\n$", warnings)
	})

	t.Run("its token is good for nothing else", func(t *testing.T) {
		for _, action := range []string{"get secrets", "list nodes", "patch pods", "list resourceclaims", "get pods --subresource=proxy"} {
			out, _, _ := runProgram(t, s, "", "kubectl", append(strings.Fields("auth can-i -A "+action), "--kubeconfig", s.ExporterKubeconfig())...)
			assert.Equal(t, "no\n", out, action)
		}
		_, stderr, err := runProgram(t, s, "", "gpudirect", "top", "--kubeconfig", s.ExporterKubeconfig())
		require.Error(t, err)
		assert.Contains(t, stderr, "ask for get on pods/proxy in namespace "+sandbox.Namespace)
	})
}

func exporterPods(t *testing.T, s *sandbox.Sandbox) []corev1.Pod {
	var pods corev1.PodList
	require.NoError(t, s.Client.List(t.Context(), &pods, client.InNamespace(sandbox.Namespace)))
	return pods.Items
}

func TestExporterIsOffUnlessAskedFor(t *testing.T) {
	parallel(t, exporterSlots)
	_, stderr, err := runProgram(t, shared, "", "gpudirect", "top")
	require.Error(t, err)
	assert.Contains(t, stderr, "--set exporter.enabled=true")

	// With null, the chart sees what it does after `helm upgrade --reuse-values` from a release without the exporter.
	for _, args := range [][]string{nil, {"--set", "exporter=null"}} {
		assert.NotContains(t, renderChart(t, args...), "gpudirect-exporter", fmt.Sprint(args))
	}
	_, stderr, err = runProgram(t, shared, "", "helm", "template", "manifests/chart", "--set", "exporter.enabled=true,exporter.port=null")
	require.Error(t, err)
	assert.Contains(t, stderr, "--reset-then-reuse-values")
}

func renderChart(t *testing.T, args ...string) string {
	t.Helper()
	out, stderr, err := runProgram(t, shared, "", "helm", append([]string{"template", "manifests/chart", "--namespace", sandbox.Namespace}, args...)...)
	require.NoError(t, err, stderr)
	return out
}
