package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

const (
	// maxLoggedPods bounds the time that a large job takes. Those that have failed come first.
	maxLoggedPods = 64
	// maxLogBytes is above the size at which a kubelet starts a new file.
	maxLogBytes = 16 << 20
)

// Logs is what was read of the pods' logs, failures aside.
type Logs struct {
	// Read is how many of the pods that have Started.
	Read    int `json:"read"`
	Started int `json:"started"`
	// Transports are the networks that NCCL says it used.
	Transports []string `json:"transports,omitempty"`
}

func (l *Logs) String() string {
	read := fmt.Sprintf("Read the logs of %d of %s that started", l.Read, text.Count(l.Started, "pod"))
	if len(l.Transports) == 0 {
		return read + ". None names NCCL's transport, which takes NCCL_DEBUG=INFO."
	}
	return read + ". NCCL used " + strings.Join(l.Transports, " and ") + "."
}

// containerLog is the reading of one.
type containerLog struct {
	pod     *corev1.Pod
	options corev1.PodLogOptions
	log     *nccl.Log
	err     error
}

func hasFailedOrRestarted(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || slices.ContainsFunc(facts.StartedContainers(&pod), func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
}

// readLogs adds each known failure once, with the first place that shows it.
func (e *explainer) readLogs(ctx context.Context, pods []corev1.Pod) {
	pods = list.Filter(pods, func(pod corev1.Pod) bool { return len(facts.StartedContainers(&pod)) > 0 })
	pods = slices.Concat(list.Filter(pods, hasFailedOrRestarted), list.Filter(pods, func(pod corev1.Pod) bool { return !hasFailedOrRestarted(pod) }))
	e.Logs = &Logs{Started: len(pods)}
	type kind struct {
		code finding.Code
		fix  string
	}
	first, read := map[kind]*Finding{}, map[*corev1.Pod]bool{}
	var unread error
	for _, l := range e.fetchLogs(ctx, pods[:min(len(pods), maxLoggedPods)]) {
		if l.err != nil {
			// The kubelet may have dropped the log from before a restart.
			if !l.options.Previous {
				unread = cmp.Or(unread, l.err)
			}
			continue
		}
		read[l.pod] = true
		e.Logs.Transports = list.Unique(append(e.Logs.Transports, list.Map(l.log.Transports, func(t nccl.Transport) string { return t.Name })...))
		for _, f := range e.diagnose(l) {
			if k := (kind{f.Code, f.Fix}); first[k] == nil {
				f.Cause = fmt.Sprintf("in `%s`, %s", l.command(), f.Cause)
				first[k] = e.report.addFinding(f, "pod "+l.pod.Name)
				first[k].Fatal = true
			} else {
				e.report.addFinding(first[k].Finding, "pod "+l.pod.Name)
			}
		}
	}
	if e.Logs.Read = len(read); unread != nil {
		e.report.addUnseen(errors.New("a log could not be read: " + unread.Error()))
	}
}

func (l *containerLog) command() string {
	command := "kubectl logs " + l.pod.Name + " -c " + l.options.Container
	if l.options.Previous {
		command += " --previous"
	}
	return command
}

func (e *explainer) fetchLogs(ctx context.Context, pods []corev1.Pod) (logs []*containerLog) {
	for i := range pods {
		for _, c := range facts.StartedContainers(&pods[i]) {
			for _, previous := range list.Unique([]bool{c.State.Waiting != nil, c.RestartCount > 0}) {
				logs = append(logs, &containerLog{pod: &pods[i], options: corev1.PodLogOptions{Container: c.Name, Previous: previous, LimitBytes: new(int64(maxLogBytes))}})
			}
		}
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, l := range logs {
		group.Go(func() error {
			content, err := e.Options.Cluster.Core.Pods(l.pod.Namespace).GetLogs(l.pod.Name, &l.options).Do(ctx).Raw()
			l.log, l.err = nccl.Parse(string(content)), err
			return nil
		})
	}
	_ = group.Wait() // Each log has its own error.
	return logs
}

// diagnose holds a wired pod to its stack's transport, and any other on a GPUDirect node to more than plain TCP.
func (e *explainer) diagnose(l *containerLog) finding.List {
	table := e.Options.Table
	if stack := table.Stacks[facts.Recorded(l.pod.Annotations, "stack")]; stack != nil {
		return l.log.Diagnose(stack.Transport)
	}
	node, found := list.Find(e.Options.Cluster.Nodes.Items, func(n corev1.Node) bool { return n.Name == l.pod.Spec.NodeName })
	hasFabric := found && facts.GPUDirectMachine(facts.NodeOf(&node), table) != nil
	return list.Filter(l.log.Diagnose(""), func(f finding.Finding) bool { return hasFabric || f.Code != finding.WrongTransport })
}
