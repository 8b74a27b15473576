package node

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	nodesPlugin = "/home/kubernetes/bin/gib/lib64/libnccl-net.so"
	relabel     = "kubectl label --overwrite node mega-0 "
)

// startRDMAPod returns its name. The node passes for an A3 Ultra, whose installer needs nothing of the hardware.
func startRDMAPod(t *testing.T, file string) string {
	run(t, relabel+"cloud.google.com/gke-accelerator=nvidia-h200-141gb node.kubernetes.io/instance-type=a3-ultragpu-8g")
	return run(t, "kubectl create --output name --filename "+testdata+file)
}

func requirePluginFound(t *testing.T, pod string) {
	await(t, "kubectl get "+pod+" --output jsonpath={.status.phase}", "Succeeded")
	assert.Equal(t, "the stand-in plugin", run(t, "kubectl logs --container main "+pod))
}

func deliverPlugin(t *testing.T) {
	requirePluginFound(t, startRDMAPod(t, "plugin-delivered.yaml"))
	assert.NoFileExists(t, nodesPlugin)
}

// waitInVain runs while the chart's installer is kept off the node, and the table allows 2 seconds.
func waitInVain(t *testing.T) {
	pod := startRDMAPod(t, "plugin-on-node.yaml")
	await(t, "kubectl get "+pod+" --output jsonpath={.status.phase},{..terminated.message}",
		"Failed,After 2 seconds, DaemonSet gpudirect-system/nccl-rdma-installer has not put the NCCL plugin on this node")
}

func waitForInstaller(t *testing.T) {
	pod := startRDMAPod(t, "plugin-on-node.yaml")
	await(t, "kubectl get "+pod+" --output jsonpath={.status.initContainerStatuses[0].name},{.status.initContainerStatuses[0].state}", `gpudirect-wait,{"running"`)
	assert.NoFileExists(t, nodesPlugin)
	run(t, relabel+"example.com/install=true")
	requirePluginFound(t, pod)
	await(t, kubectl+"get daemonset nccl-rdma-installer --output jsonpath={.status.numberReady}", "1")
	run(t, relabel+"cloud.google.com/gke-accelerator=nvidia-h100-mega-80gb node.kubernetes.io/instance-type=a3-megagpu-8g")
}
