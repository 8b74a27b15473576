package node

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/promtext"
)

const (
	helm    = "helm --namespace gpudirect-system "
	kubectl = "kubectl --namespace gpudirect-system "
	chart   = " gpudirect manifests/chart --values .tools/node/images.yaml --values " + testdata + "values.yaml"
	wait    = " --wait --timeout 2m"

	webhookPods = kubectl + "get pods --selector app.kubernetes.io/component=webhook "
	tryPod      = "kubectl create --dry-run=server --output yaml --filename " + testdata
)

// TestTheLifeOfAnInstallation is one story, so it stops at the first step that fails.
func TestTheLifeOfAnInstallation(t *testing.T) {
	if !*enabled {
		t.Skip("run `make test-node`")
	}
	startCluster(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
		// -short leaves out the steps that are long, which come last.
		long bool
	}{
		{"helm installs it", install, false},
		{"a Job is wired, waits for its sidecar and completes", runJob, false},
		{"the exporter names a container's process", findProcess, false},
		{"a pod finds a delivered plugin on a node that has none", deliverPlugin, false},
		{"a pod that waits in vain for the node's plugin says so", waitInVain, false},
		{"a new machine table restarts nothing", changeTable, false},
		{"a pod is held until the chart's installer has put the plugin in place", waitForInstaller, false},
		{"an upgrade refuses no pod", upgradeImage, false},
		{"an uninstall leaves nothing waiting", uninstall, false},
		{"a new installation takes up the pool", reinstall, true},
		{"turning the provisioner off gates no more pods", turnProvisionerOff, true},
		{"turning the webhook off leaves nothing waiting", turnWebhookOff, true},
		{"plain YAML installs, and cleanup mends its careless removal", applyPlainYAML, true},
	} {
		if (step.long && testing.Short()) || !t.Run(step.name, step.run) {
			break
		}
	}
}

func install(t *testing.T) {
	run(t, helm+"install"+chart+wait+" --create-namespace --set exporter.enabled=true")
	assert.Equal(t, "2", run(t, kubectl+"get deployment gpudirect --output jsonpath={.status.readyReplicas}"))
	// A private GKE control plane dials the pod, and only on this port or 443.
	assert.Equal(t, "10250", run(t, kubectl+`get endpointslices --output jsonpath={.items[*].ports[?(@.name=="webhook")].port}`))
	await(t, tryPod+"pod.yaml", v1alpha1.InjectedAnnotation)
}

func runJob(t *testing.T) {
	run(t, "kubectl create --filename "+testdata+"job.yaml")
	await(t, "kubectl events --for job/train", "Create")
	require.NotContains(t, run(t, "kubectl events --for job/train"), "FailedCreate")
	await(t, "kubectl get job train --output jsonpath={.status.conditions[*].type}", "Complete")
	log := run(t, "kubectl logs job/train --container trainer")
	assert.Contains(t, log, "the daemon is up")
	assert.Contains(t, log, "NCCL_FASTRAK_IFNAME=eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8")
	assert.Contains(t, run(t, "kubectl logs job/train --container tcpxo-daemon"), "stopped by SIGTERM")
}

func findProcess(t *testing.T) {
	run(t, "kubectl create --filename "+testdata+"pod.yaml")
	run(t, "kubectl wait pod/notebook --for condition=Ready --timeout 1m")
	container := strings.TrimPrefix(run(t, "kubectl get pod notebook --output jsonpath={.status.containerStatuses[0].containerID}"), "containerd://")
	task := regexp.MustCompile(container + ` +(\d+)`).FindStringSubmatch(run(t, "ctr --namespace k8s.io tasks list"))
	require.NotNil(t, task)
	pid, err := strconv.Atoi(task[1])
	require.NoError(t, err)

	// As on GKE, the driver comes after the exporter has started. PID 1 is this test, which is in no pod.
	node := fakegpu.Machine{Root: "/", DriverDir: fakegpu.OnGKE}
	require.NoError(t, node.Set(fakegpu.State{GPUs: []fakegpu.GPU{{Device: fakegpu.Device{
		Total: 80 << 30, Used: 4 << 30, Processes: []fakegpu.Process{{PID: pid, Bytes: 3 << 30}, {PID: 1, Bytes: 1 << 30}},
	}}}}))
	require.NoError(t, node.InstallDriver(".tools/lib/nvml.so"))
	await(t, "gpudirect top", "notebook", "3.0 GiB")

	address := run(t, kubectl+"get pods --selector app.kubernetes.io/component=exporter --output jsonpath={.items[0].status.podIP}")
	scrape, err := promtext.Parse(strings.NewReader(run(t, "busybox wget -qO- http://"+address+":9401/metrics") + "\n"))
	require.NoError(t, err)
	assert.Equal(t, map[string]float64{"default notebook main sleep " + task[1]: 3 << 30},
		scrape.Sum("gpu_pod_memory_used_bytes", "namespace", "pod", "container", "process_name", "pid"))
	assert.Equal(t, map[string]float64{"": 1 << 30}, scrape.Sum("gpu_device_memory_host_bytes"))
	assert.Zero(t, scrape.Sum("gpu_exporter_problem")[""], scrape.Sum("gpu_exporter_problem", "problem"))
	run(t, "kubectl delete pod notebook --now --wait=false")
}

func changeTable(t *testing.T) {
	const identities = webhookPods + "--output jsonpath={..metadata.uid}{..restartCount}"
	before := run(t, identities)
	run(t, helm+"upgrade"+chart+" --reuse-values --set-file machineTable="+testdata+"machines.yaml")
	await(t, tryPod+"pod.yaml", "example.com/changed")
	assert.Equal(t, before, run(t, identities))
}

func upgradeImage(t *testing.T) {
	run(t, "ctr --namespace k8s.io images tag docker.io/library/gpudirect:test docker.io/library/gpudirect:next")
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	require.NoError(t, err)
	config.QPS = -1
	pods := coreclient.NewForConfigOrDie(config).Pods("default")
	var pod corev1.Pod
	require.NoError(t, yaml.Unmarshal([]byte(run(t, "cat "+testdata+"pod.yaml")), &pod))
	pod.Name = "during-upgrade"

	old := run(t, webhookPods+"--output name")
	upgraded := make(chan error, 1)
	go func(ctx context.Context) {
		_, upgradeErr := try(ctx, helm+"upgrade"+chart+wait+" --reuse-values --set image.tag=next")
		_, waitErr := try(ctx, kubectl+"wait --for delete --timeout 1m "+old)
		upgraded <- errors.Join(upgradeErr, waitErr)
	}(t.Context())
	for admitted := 0; ; admitted++ {
		select {
		case err := <-upgraded:
			require.NoError(t, err)
			assert.Equal(t, "gpudirect:next gpudirect:next", run(t, webhookPods+"--output jsonpath={.items[*].spec.containers[0].image}"))
			t.Logf("%d pods were wired during the upgrade", admitted)
			return
		case <-time.After(50 * time.Millisecond):
			wired, err := pods.Create(t.Context(), &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			require.NoError(t, err)
			require.Contains(t, wired.Annotations, v1alpha1.InjectedAnnotation)
		}
	}
}
