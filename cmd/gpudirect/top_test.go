package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterOf returns the kubeconfig of an API server with an exporter on each node. Each answers with
// testdata/top/NODE.prom, or else with the fault that its node is named for.
func clusterOf(t *testing.T, nodes ...string) string {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for _, node := range nodes {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: node}, Spec: corev1.PodSpec{NodeName: node}}
		if node != "booting" {
			pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "192.0.2.1"}
		}
		list.Items = append(list.Items, pod)
	}
	var asked atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/pods", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(list))
	})
	mux.HandleFunc("/api/v1/namespaces/system/pods/{target}/proxy/metrics", func(w http.ResponseWriter, r *http.Request) {
		switch target := r.PathValue("target"); target {
		case "http:refusing:9401":
			http.Error(w, "error trying to reach service: dial tcp 192.0.2.1:9401: connect: connection refused", http.StatusServiceUnavailable)
		case "http:new:9401":
			const series = "# TYPE %s gauge\n%[1]s{pod=\"p\",nic=\"eth1\",role=\"gpu\"} %g\n"
			fmt.Fprintf(w, series, "gpu_exporter_problem", 0.0)
			fmt.Fprintf(w, series, "gpu_pod_nic_transmit_bytes_total", 1e12)
			if asked.Add(1) > 1 {
				fmt.Fprintf(w, series, "gpu_pod_nic_transmit_bytes_per_second", 7e9)
			}
		case "http:impostor:9401":
			fmt.Fprintln(w, "up 1")
		case "http:shared:9401", "http:mig:9401", "http:isolated:9401", "http:wired:9401":
			http.ServeFile(w, r, "testdata/top/"+target[len("http:"):len(target)-len(":9401")]+".prom")
		default:
			http.Error(w, "error trying to reach service: dial tcp 192.0.2.1:9401: i/o timeout", http.StatusServiceUnavailable)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil,
		"{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c, kind: Config, apiVersion: v1}\n", server.URL), 0o600))
	return path
}

func TestGoldenTop(t *testing.T) {
	// A node with two exporters, as during a rollout, counts once.
	out, warnings, err := run("", "top", "--kubeconfig", clusterOf(t, "shared", "shared", "mig", "isolated", "wired", "booting", "refusing", "impostor"))
	require.NoError(t, err)
	golden(t, "testdata/top/top.txt", out+"\n"+warnings)
}

func TestTopShowsOnlyTheChosenNamespacesPodsBesideAFault(t *testing.T) {
	out, _, err := run("", "top", "-n", "lab", "--kubeconfig", clusterOf(t, "wired"))
	require.NoError(t, err)
	assert.Contains(t, out, "xid 48,119")
	assert.NotContains(t, out, "team")
}

func TestTopAsksAgainForTheRateOfANewPod(t *testing.T) {
	t.Parallel()
	out, _, err := run("", "top", "--kubeconfig", clusterOf(t, "new"))
	require.NoError(t, err)
	assert.Contains(t, out, "7.0 GB/s")
}

func TestTopSaysOnceThatAFirewallBlocksEveryNode(t *testing.T) {
	_, _, err := run("", "top", "--kubeconfig", clusterOf(t, "a", "b", "c", "d", "e"))
	require.Error(t, err)
	assert.Regexp(t, `^on a, b, c and 2 more, [^\n]*private cluster's firewall[^\n]*$`, err.Error())
}

func TestTopNeedsACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	_, _, err := run("", "top")
	assert.ErrorContains(t, err, "no cluster is configured")
	_, _, err = run("", "top", "--kubeconfig", clusterOf(t), "--context", "other")
	assert.ErrorContains(t, err, `"other" does not exist`)
}
