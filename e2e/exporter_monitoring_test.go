package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// monitoringObject has the fields that we read of any of the chart's objects for monitoring.
type monitoringObject struct {
	Data map[string]string
	Spec struct {
		Selector                       metav1.LabelSelector
		Endpoints, PodMetricsEndpoints []scrapeEndpoint
		TargetLabels                   struct{ Metadata *[]string }
		Groups                         json.RawMessage
	}
}

type scrapeEndpoint struct {
	Port        string
	HonorLabels bool
	Relabelings []relabeling
}

type relabeling struct {
	Action       string   `json:"action,omitempty"`
	SourceLabels []string `json:"source_labels,omitempty"`
	Regex        string   `json:"regex,omitempty"`
	TargetLabel  string   `json:"target_label,omitempty"`
}

// monitoring returns the object that the value exporter.NAME.enabled adds to the chart.
func monitoring(t *testing.T, name string) (object monitoringObject) {
	t.Helper()
	rendered := renderChart(t, "--show-only", "templates/exporter-monitoring.yaml", "--set", "exporter.enabled=true,exporter."+name+".enabled=true")
	require.NoError(t, yaml.Unmarshal([]byte(rendered), &object))
	return object
}

// scrapeConfig is the part of what an operator makes of a monitor that decides the labels. It copies the
// metadata from the exporter's pod. The rules are those of generatePodMonitorConfig in
// prometheus-operator/prometheus-operator, and of pod_config.go in GoogleCloudPlatform/prometheus-engine.
func scrapeConfig(t *testing.T, s *sandbox.Sandbox, selector metav1.LabelSelector, endpoint scrapeEndpoint, metadata ...string) string {
	const pod = "__meta_kubernetes_pod_"
	podLabel := func(key string) string { return pod + "label_" + regexp.MustCompile(`\W`).ReplaceAllString(key, "_") }
	rules := []relabeling{{Action: "keep", SourceLabels: []string{pod + "container_port_name"}, Regex: endpoint.Port}}
	for key, value := range selector.MatchLabels {
		rules = append(rules, relabeling{Action: "keep", SourceLabels: []string{podLabel(key)}, Regex: value})
	}
	sources := map[string]string{"namespace": "__meta_kubernetes_namespace", "pod": pod + "name", "container": pod + "container_name", "node": pod + "node_name"}
	for _, label := range metadata {
		rules = append(rules, relabeling{SourceLabels: []string{sources[label]}, TargetLabel: label})
	}
	rules = append(rules, endpoint.Relabelings...)

	// Debian's Prometheus cannot discover pods, so these are the targets as discovery would give them.
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	var groups []group
	for _, exporter := range exporterPods(t, s) {
		container := exporter.Spec.Containers[0]
		local, err := s.PodNetwork.Resolve(fmt.Sprint(exporter.Status.PodIP, ":", container.Ports[0].ContainerPort))
		require.NoError(t, err)
		labels := map[string]string{
			sources["namespace"]: exporter.Namespace, sources["pod"]: exporter.Name, sources["container"]: container.Name,
			sources["node"]: exporter.Spec.NodeName, pod + "container_port_name": container.Ports[0].Name,
		}
		for key, value := range exporter.Labels {
			labels[podLabel(key)] = value
		}
		groups = append(groups, group{[]string{local}, labels})
	}
	return fmt.Sprintf(`
scrape_configs:
  - job_name: gpudirect-exporter
    scrape_interval: 1s
    honor_labels: %t
    static_configs: %s
    relabel_configs: %s
`, endpoint.HonorLabels, marshal(t, groups), marshal(t, rules))
}

// checkMonitoring expects team/train on all of the node mega, and lab/notebook idle on the two GPUs of operated.
func checkMonitoring(t *testing.T, s *sandbox.Sandbox, team, lab string) {
	operator, google := monitoring(t, "podMonitor").Spec, monitoring(t, "podMonitoring").Spec
	require.NotNil(t, google.TargetLabels.Metadata, "Google's default is the exporter's own namespace, pod and container")
	overridden := operator.PodMetricsEndpoints[0]
	overridden.HonorLabels = false
	servers := map[string]prometheusv1.API{}
	for name, config := range map[string]string{
		"operator":   scrapeConfig(t, s, operator.Selector, operator.PodMetricsEndpoints[0], "namespace", "pod", "container"),
		"overridden": scrapeConfig(t, s, operator.Selector, overridden, "namespace", "pod", "container"),
		"google":     scrapeConfig(t, s, google.Selector, google.Endpoints[0], *google.TargetLabels.Metadata...),
	} {
		server, stop, err := s.StartPrometheus(t.Context(), "prometheus-"+name, config)
		require.NoError(t, err)
		defer stop()
		servers[name] = server
	}

	each, sm := float64(sim.MemoryOf("train")), float64(sim.UtilizationOf("train"))/100
	full, busy := values{"operated GPU 0": (64 + 4) * mib / float64(80*gib), "operated GPU 1": 4 * mib / float64(80*gib)}, values{"operated GPU 0": 0, "operated GPU 1": 0}
	for i := range 8 {
		full[fmt.Sprint("mega GPU ", i)], busy[fmt.Sprint("mega GPU ", i)] = (each+4*mib)/(80*gib), sm
	}
	full["mega GPU 0"] = (each + (64+4)*mib) / (80 * gib)
	want := map[string]values{
		"Memory in use":              {"{}": 8*each + (2*64+10*4)*mib},
		"Memory installed":           {"{}": 10 * 80 * gib},
		"GPUs requested":             {"{}": 10},
		"GPUs that cannot be read":   {"{}": 0},
		"Memory by pod":              {team + "/train": 8 * each},
		"Who holds the memory":       {"Pods": 8 * each, "Host": 2 * 64 * mib, "Unattributed": 10 * 4 * mib},
		"How full each GPU is":       full,
		"GPU utilisation":            busy,
		"SM utilisation by pod":      {team + "/train": sm},
		"Idle holders":               {`{namespace="` + lab + `", node="operated", pod="notebook"}`: 2},
		"Exporter problems":          {},
		"GPUs with a fault":          {"{}": 1},
		"GPU faults":                 {`{fault="thermal_slowdown", gpu="3", namespace="` + team + `", node="mega", pod="train"}`: 1},
		"Sent on GPU NICs":           {"{}": 1e10},
		"GPU NIC traffic by pod":     {team + "/train in": 1e10, team + "/train out": 1e10},
		"Primary NIC traffic by pod": {team + "/train in": 1e6, team + "/train out": 1e6},
	}
	panels := dashboard(t)
	for name, server := range servers {
		// Any one scrape can time out on a busy machine, and its series then go stale.
		await(t, name+" to show both nodes", func(context.Context) error {
			if up := query(t, server, "sum(up)", ""); up["{}"] != 2 {
				return fmt.Errorf("up is %v", up)
			}
			if shown := panels(server); !assert.ObjectsAreEqual(want, shown) {
				return fmt.Errorf("it shows %v, and not %v", shown, want)
			}
			if owners := query(t, server, "count by (namespace, pod, container) ("+usedMemory+")", ""); !maps.Equal(owners, values{"{}": 10}) {
				return fmt.Errorf("a device is no pod's, and these have owners: %v", owners)
			}
			return nil
		})
	}

	// The last panel needs a problem to show.
	self := filepath.Join(s.NodeRoot("operated"), "proc", "self")
	require.NoError(t, os.Symlink("1", self))
	await(t, "the dashboard to show a problem", func(context.Context) error {
		shown := panels(servers["operator"])
		if shown["Exporter problems"][`{node="operated", problem="no_host_pid"}`] != 1 || len(shown["Idle holders"]) > 0 {
			return fmt.Errorf("it shows %v", shown)
		}
		return nil
	})
	require.NoError(t, os.Remove(self))
}

// dashboard returns a function that says what each panel shows, with every node and namespace chosen. Of a
// rate, which varies, it gives the power of ten.
func dashboard(t *testing.T) func(prometheusv1.API) map[string]values {
	board := unmarshal[struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}](t, []byte(monitoring(t, "dashboard").Data["gpudirect-gpu-memory.json"]))
	return func(server prometheusv1.API) map[string]values {
		panels := map[string]values{}
		for _, panel := range board.Panels {
			panels[panel.Title] = values{}
			for _, target := range panel.Targets {
				expression := strings.NewReplacer("$node", ".*", "$namespace", ".*", "$__rate_interval", "10s").Replace(target.Expr)
				if strings.Contains(expression, "rate(") {
					expression = "10 ^ floor(log10(" + expression + "))"
				}
				maps.Copy(panels[panel.Title], query(t, server, expression, target.LegendFormat))
			}
		}
		return panels
	}
}

// query names each result as Grafana would.
func query(t *testing.T, server prometheusv1.API, expression, legendFormat string) values {
	result, _, err := server.Query(t.Context(), expression, time.Now())
	require.NoError(t, err, expression)
	got := values{}
	for _, sample := range result.(model.Vector) {
		legend := regexp.MustCompile(`{{\w+}}`).ReplaceAllStringFunc(legendFormat, func(label string) string {
			return string(sample.Metric[model.LabelName(strings.Trim(label, "{}"))])
		})
		if legendFormat == "" {
			legend = sample.Metric.String()
		}
		got[strings.TrimSpace(legend)] = float64(sample.Value)
	}
	return got
}

func TestExporterMetricsPassPromtoolAndAreDocumented(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.networked("train", "rxdm", 101, kernelsCounters, withDaemon("tcpx"))
	gpu := gpuOf(fakegpu.Process{PID: 101, Bytes: gib, SM: 50}, holds(404, gib))
	n.set(withHealth(gpu, fakegpu.Health{Links: 1}))
	n.start()
	n.scrape()
	n.set(withHealth(gpu, fakegpu.Health{Links: 1, Xids: []fakegpu.Xid{{Code: 48}}}))
	n.awaitScrape(values{"": 0}, "gpu_pod_nic_receive_bytes_per_second")
	text, err := n.exporter.Get(t.Context(), "/metrics")
	require.NoError(t, err)
	out, stderr, err := runProgram(t, n.s, text, "promtool", "check", "metrics")
	require.NoError(t, err, out+stderr)

	s, names := n.scrape(), regexp.MustCompile(`\bgpu_(pod|device|exporter)_\w+`)
	for _, path := range []string{"../manifests/chart/files/alerts.yaml", "../manifests/chart/files/dashboard.json", "../docs/exporter.md"} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, name := range names.FindAllString(string(content), -1) {
			assert.NotNil(t, s[name], "%s names %s, which is not exported", path, name)
		}
	}
	manual, err := os.ReadFile("../docs/exporter.md")
	require.NoError(t, err)
	reference, err := os.ReadFile("../docs/reference/metrics.md")
	require.NoError(t, err)
	documented := func(name string) bool { return strings.Contains(string(manual)+string(reference), "| `"+name+"`") }
	assert.Empty(t, slices.DeleteFunc(slices.Collect(maps.Keys(s)), documented), "metrics that the manual lacks")
	assert.Empty(t, slices.DeleteFunc(slices.Collect(maps.Keys(s.Sum("gpu_exporter_problem", "problem"))), documented), "problems that it lacks")
}

func TestExporterAlertRules(t *testing.T) {
	parallel(t, exporterSlots)
	groups := monitoring(t, "prometheusRule").Spec.Groups
	assert.JSONEq(t, string(groups), string(monitoring(t, "clusterRules").Spec.Groups))
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/alerts")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rendered.yaml"), fmt.Appendf(nil, "groups: %s", groups), 0o600))
	out, stderr, err := runProgram(t, shared, "", "promtool", "test", "rules", filepath.Join(dir, "tests.yaml"), filepath.Join(dir, "bypass.yaml"))
	require.NoError(t, err, out+stderr)
}
