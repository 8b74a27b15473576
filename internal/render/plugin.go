package render

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// waitScript ends once the plugin in directory $1 is there and the installer has stopped copying, or fails after $2 seconds.
const waitScript = `left=$2
while before=$(ls -lR "$1" 2>&1); sleep 1; do
  [ -e "$1/` + facts.PluginLibraries + `/` + facts.PluginFile + `" ] && [ "$before" = "$(ls -lR "$1" 2>&1)" ] && exit 0
  [ $((left -= 1)) -gt 0 ] || break
done
echo "After $2 seconds, $3 has not put the NCCL plugin on this node; look at its pod here, or set the annotation gpudirect.dev/plugin: deliver"
exit 1
`

// addPluginContainer adds the init container that brings the plugin, or the one that waits for it. It must be the last
// edit to a container, since it moves those after it.
func addPluginContainer(e *editor, daemon *containerEditor) *finding.Finding {
	c := &containerEditor{Container: facts.Container{ContainerSpec: &facts.ContainerSpec{}, Init: true}, editor: e}
	switch delivery, wait := e.plan.Delivery, e.plan.Wait; {
	case delivery != nil:
		c.Name, c.Image, c.Command = decide.DeliveryContainer, delivery.Image, delivery.Command
		if facts.FindVolume(e.pod, c.Name).Name == "" {
			appendItem(&e.patch, "/spec/volumes", &e.pod.Spec.Volumes, facts.Volume{Name: c.Name, EmptyDir: &facts.EmptyDir{}})
		}
		c.addMount(corev1.VolumeMount{Name: c.Name, MountPath: machineconfig.DeliveryDirectory})
		runAsRoot(c)
	case wait != nil:
		const nobody = 65534
		c.Name, c.Image = decide.WaitContainer, wait.Image
		c.Command = []string{"/bin/sh", "-c", waitScript, c.Name, e.plan.Stack.Plugin.NodeDirectory, strconv.Itoa(int(wait.Seconds)), wait.Installer}
		c.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(nobody)), AllowPrivilegeEscalation: new(false)}
		if refusal := mountHost(c, []machineconfig.Mount{wait.Mount}); refusal != nil {
			return refusal
		}
	default:
		return nil
	}
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	maskToken(c)
	workloads := e.workloads()
	copyResources(c, workloads[0])

	at := len(e.pod.Spec.InitContainers)
	for _, user := range append(workloads, daemon) {
		if user != nil && user.Init {
			at = min(at, user.Index)
		}
	}
	insertItem(&e.patch, "/spec/initContainers", &e.pod.Spec.InitContainers, at, *c.ContainerSpec)
	return nil
}

// copyResources gives an init container a workload's amounts. The two never run together, so the pod asks for no
// more than before, keeps its QoS class, and satisfies any LimitRange or ResourceQuota that it did.
func copyResources(c, workload *containerEditor) {
	copied := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	for _, name := range list.Filter(workload.ResourceNames(), func(name corev1.ResourceName) bool { return slices.Contains(copied, name) }) {
		if amount, ok := workload.Resources.Requests[name]; ok {
			setKey(nil, "", &c.editResources().Requests, name, amount)
		}
		if amount, ok := workload.Resources.Limits[name]; ok {
			setKey(nil, "", &c.editResources().Limits, name, amount)
		}
	}
}
