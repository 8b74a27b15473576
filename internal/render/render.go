// Package render turns a plan into a patch. It never sees the cluster, and never chooses. It can still refuse, since
// a conflict of mounts or variables shows only as it edits.
//
// Every step looks at what the pod has and adds what is missing. That one rule gives idempotence, repair after
// another webhook, and support for pods that were wired by hand.
package render

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// editor edits a copy of the pod as it adds to the patch, so that each step sees the pod as it will be.
type editor struct {
	pod      *facts.Pod
	patch    patch
	plan     *decide.Plan
	warnings *finding.List
	// libraryPathUnmerged is set when a container's LD_LIBRARY_PATH could not be read.
	libraryPathUnmerged bool
}

type containerEditor struct {
	facts.Container
	*editor
	path string
	// edits is nil for a container that this pass adds, which goes into the patch whole.
	edits *patch
}

// Render returns the patch that carries out a plan, and the pod as it then is. It adds to the warnings.
func Render(pod *facts.Pod, plan *decide.Plan, warnings *finding.List) ([]Operation, *facts.Pod, *finding.Finding) {
	// Enough for any stack, so that the patch need not grow.
	e := &editor{pod: facts.Clone(pod), patch: make(patch, 0, 56), plan: plan, warnings: warnings}
	place(e)
	daemon := ""
	if plan.Stack != nil {
		var refusal *finding.Finding
		if daemon, refusal = wireStack(e); refusal != nil {
			return nil, nil, refusal
		}
	}
	record(e, daemon)
	if len(e.patch) == 0 {
		return nil, e.pod, nil
	}
	return e.patch, e.pod, nil
}

// wireStack returns the name of the pod's daemon, if it has one.
func wireStack(e *editor) (name string, refusal *finding.Finding) {
	wireNICs(e)
	var daemon *containerEditor
	if e.plan.Daemon != nil {
		if daemon, refusal = wireDaemon(e); refusal != nil {
			return "", refusal
		}
		name = daemon.Name
	}
	for _, w := range e.plan.Workloads {
		c := e.container(w.Container)
		if e.plan.Mode.Value != facts.Env {
			if refusal := addMountsAndRights(c, &w, daemon); refusal != nil {
				return "", refusal
			}
		}
		if refusal := setVariables(c, w); refusal != nil {
			return "", refusal
		}
	}
	addClaim(e, e.plan.Channel.Value.Claim)
	for _, name := range e.plan.PullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(e.pod.Spec.ImagePullSecrets, secret) {
			appendItem(&e.patch, "/spec/imagePullSecrets", &e.pod.Spec.ImagePullSecrets, secret)
		}
	}
	return name, addPluginContainer(e, daemon)
}

// addMountsAndRights gives a workload its mounts and its rights.
func addMountsAndRights(c *containerEditor, w *decide.Workload, daemon *containerEditor) *finding.Finding {
	if daemon != nil && c.RunsToCompletionFirst() && (!daemon.Init || daemon.Index > c.Index) {
		c.warn(finding.RunsBeforeDaemon.Cause("%s runs before %s starts, so it cannot use GPUDirect", c, daemon.Name).Fix("if it must, list the daemon ahead of it in initContainers"))
	}
	if refusal := mountHost(c, w.Mounts); refusal != nil {
		return refusal
	}
	if refusal := mountPlugin(c, w.PluginMount); refusal != nil {
		return refusal
	}
	mountSharedMemory(c)
	stack := c.plan.Stack
	if daemon != nil && stack.Daemon.Socket != nil {
		dir, refusal := shareSocket(c, daemon)
		if refusal != nil {
			return refusal
		}
		w.Variables = w.Variables.With(stack.Daemon.Socket.Variable, dir)
	}
	if c.pod.Spec.HostNetwork && stack.HostNetwork.PrivilegedWorkload {
		if refusal := makePrivileged(c); refusal != nil {
			return refusal
		}
	}
	return addCapabilities(c, stack.Capabilities)
}

// container returns our copy of one of the pod's containers.
func (e *editor) container(c facts.Container) *containerEditor {
	containers, path := e.pod.Spec.Containers, "/spec/containers/"
	if c.Init {
		containers, path = e.pod.Spec.InitContainers, "/spec/initContainers/"
	}
	c.ContainerSpec = &containers[c.Index]
	return &containerEditor{c, e, path + strconv.Itoa(c.Index), &e.patch}
}

func (e *editor) workloads() []*containerEditor {
	return list.Map(e.plan.Workloads, func(w decide.Workload) *containerEditor { return e.container(w.Container) })
}

func (e *editor) warn(f *finding.Finding) { e.warnings.Add(f) }

func (c *containerEditor) isNew() bool { return c.edits == nil }

// editResources returns the container's resources, as a copy that is no longer the caller's.
func (c *containerEditor) editResources() *facts.Resources {
	if c.Resources != nil {
		c.Resources = &facts.Resources{ResourceRequirements: *c.Resources.DeepCopy()}
	}
	return ensure(c.edits, c.path+"/resources", &c.Resources)
}
