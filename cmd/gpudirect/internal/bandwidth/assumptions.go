package bandwidth

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/check"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/top"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Conclusion is what a run showed of an assumption.
type Conclusion string

// The conclusions.
const (
	Confirmed Conclusion = "Confirmed"
	Refuted   Conclusion = "Refuted"
	Untested  Conclusion = "Not tested"
)

// Assumption is something about GKE that gpudirect's own tests can only simulate.
type Assumption struct {
	Claim      string
	Conclusion Conclusion
	Evidence   string
}

// claims are those of docs/first-run.md.
var claims = []struct {
	text     string
	evaluate func(*evidence, context.Context) (Conclusion, string)
}{
	{"The control plane reaches the webhook, and it wires the pods", (*evidence).webhookWires},
	{"The cluster has what GPUDirect needs", (*evidence).checksPass},
	{"A GPUPool builds with the permissions that it was given", (*evidence).poolBuilds},
	{"GKE admits a pod whose Networks are not Ready yet", (*evidence).earlyPodIsAdmitted},
	{"GKE's webhook runs after ours, and turns the Networks into resources", (*evidence).networksBecomeResources},
	{"The autoscaler grows a pool from zero for a wired pod", (*evidence).poolGrows},
	{"The daemon starts as a native sidecar, and lets the pod end", (*evidence).daemonRuns},
	{"NCCL takes the fast path with the variables that we set", (*evidence).fastPathIsTaken},
	{"The bandwidth reaches Google's floor", (*evidence).floorIsReached},
	{"The exporter sees the same GPUs and memory sizes as nvidia-smi", (*evidence).exporterAgrees},
}

// Claims returns the assumptions' texts, in order.
func Claims() (texts []string) {
	for _, c := range claims {
		texts = append(texts, c.text)
	}
	return texts
}

// evidence is a run that may have stopped anywhere, with why it did.
type evidence struct {
	*Tester
	*Result
	runErr error
	pods   []corev1.Pod
}

// Evaluate says what a run showed of each assumption. RunErr is the error that ended it early, if any.
func (t *Tester) Evaluate(ctx context.Context, r *Result, runErr error) (assumptions []Assumption) {
	e := &evidence{Tester: t, Result: r, runErr: runErr}
	for _, pair := range r.Pairs {
		e.pods = append(e.pods, pair.outcome.Pods...)
	}
	for _, c := range claims {
		conclusion, why := c.evaluate(e, ctx)
		assumptions = append(assumptions, Assumption{c.text, conclusion, why})
	}
	return assumptions
}

// wiredPod prefers one that was really created to a dry run's.
func (e *evidence) wiredPod() *corev1.Pod {
	if len(e.pods) > 0 {
		return &e.pods[0]
	}
	if g, found := list.Find(e.Result.Plan.Groups, func(g *Group) bool { return g.wired != nil }); found {
		return g.wired
	}
	return nil
}

func (e *evidence) webhookWires(context.Context) (Conclusion, string) {
	switch pod := e.wiredPod(); {
	case pod != nil && isWired(pod):
		return Confirmed, "a pod has the record " + pod.Annotations[v1alpha1.InjectedAnnotation]
	case pod != nil || errors.Is(e.runErr, errUnwired):
		return Refuted, errUnwired.Error()
	case e.runErr != nil && strings.Contains(e.runErr.Error(), "failed calling webhook"):
		return Refuted, e.runErr.Error()
	}
	return Untested, "no pod was admitted"
}

func (e *evidence) checksPass(ctx context.Context) (Conclusion, string) {
	var opts check.Options
	opts.Cluster, opts.Table, opts.Namespace = e.Cluster, e.Table, e.Namespace
	report, err := check.Run(ctx, opts)
	if err != nil {
		return Untested, err.Error()
	}
	describeChecks := func(status check.Status) string {
		return text.List(list.Map(list.Filter(report, func(r check.Result) bool { return r.Status == status }), func(r check.Result) string { return r.Check + ": " + r.Message }), 5)
	}
	switch {
	case report.Count(check.Failed) > 0:
		return Refuted, describeChecks(check.Failed)
	case report.Count(check.Unseen) > 0:
		return Untested, describeChecks(check.Unseen)
	}
	return Confirmed, strings.TrimSuffix("`gpudirect check` finds no failure; it warns of "+describeChecks(check.Warning), "; it warns of ")
}

// groupWithPool returns a group that has a GPUPool, and that pool as it was before the run.
func (e *evidence) groupWithPool() (*Group, *v1alpha1.GPUPool) {
	for _, g := range e.Result.Plan.Groups {
		if pool := e.gpuPoolNamed(g.GPUPool); pool != nil {
			return g, pool
		}
	}
	return nil, nil
}

func (e *evidence) poolBuilds(ctx context.Context) (Conclusion, string) {
	_, pool := e.groupWithPool()
	if pool == nil {
		return Untested, "the pods went to no GPUPool"
	}
	now := &v1alpha1.GPUPool{}
	if err := e.Cluster.Get(ctx, client.ObjectKeyFromObject(pool), now); err != nil {
		return Untested, err.Error()
	}
	state := now.State()
	why := fmt.Sprintf("GPUPool %s is in state %s: %s", now.Name, state.Reason, state.Message)
	switch {
	case now.IsReady():
		return Confirmed, why
	case slices.Contains([]string{v1alpha1.StatePermissionDenied, v1alpha1.StateInvalidRequest, v1alpha1.StateNetworkRejected, v1alpha1.StateNodePoolFailed}, state.Reason):
		return Refuted, why
	}
	return Untested, why
}

func (e *evidence) earlyPodIsAdmitted(context.Context) (Conclusion, string) {
	switch g, pool := e.groupWithPool(); {
	case pool == nil || pool.Spec.DRANET || meta.IsStatusConditionTrue(pool.Status.Conditions, v1alpha1.NetworksReadyCondition):
		return Untested, "no pod came before its GPUPool's Networks"
	case g.wired == nil:
		return Refuted, "it was turned away, so bare pods need `provisioning: Eager`: " + strings.Join(e.Result.Plan.Warnings, "; ")
	default:
		return Confirmed, "a pod was admitted before the Networks of GPUPool " + pool.Name + " were built"
	}
}

func (e *evidence) networksBecomeResources(context.Context) (Conclusion, string) {
	pod := e.wiredPod()
	if pod == nil || pod.Annotations[facts.InterfacesAnnotation] == "" {
		return Untested, "no pod named Networks"
	}
	if e.Table.RequestNetworkResources {
		return Untested, "with `requestNetworkResources`, gpudirect adds them itself"
	}
	for _, name := range list.SortedKeys(pod.Spec.Containers[0].Resources.Limits) {
		if strings.HasPrefix(string(name), "networking.gke.io.networks/") {
			return Confirmed, "the pod's limits include " + string(name)
		}
	}
	return Refuted, "the pod's limits have no `networking.gke.io.networks/` resource; set `requestNetworkResources: true` in the machine table"
}

func (e *evidence) poolGrows(ctx context.Context) (Conclusion, string) {
	for _, pod := range list.Filter(e.pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && e.Cluster.Nodes.Err == nil }) {
		var now corev1.Node
		err := e.Cluster.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &now)
		pool := now.Labels[facts.NodePoolLabel]
		if err == nil && !slices.ContainsFunc(e.Cluster.Nodes.Items, func(before corev1.Node) bool { return before.Labels[facts.NodePoolLabel] == pool }) {
			return Confirmed, fmt.Sprintf("node pool %s had no nodes, and got %s", pool, now.Name)
		}
	}
	for _, pair := range e.Pairs {
		// A stockout looks the same from here as a pod that the autoscaler ignores.
		if len(pair.Nodes) == 0 {
			return Untested, "no two nodes came: " + pair.outcome.Reason
		}
	}
	return Untested, "no pod went to a pool that was at zero"
}

// firstCause returns what the first pair with any of the codes says.
func (e *evidence) firstCause(codes ...finding.Code) (cause string, found bool) {
	for _, pair := range e.Pairs {
		if f, found := list.Find(pair.Findings, func(f finding.Finding) bool { return slices.Contains(codes, f.Code) }); found {
			return strings.Join(pair.Nodes, " + ") + ": " + f.Cause, true
		}
	}
	return "", false
}

func (e *evidence) daemonRuns(context.Context) (Conclusion, string) {
	for _, pod := range e.pods {
		if daemon := facts.Recorded(pod.Annotations, "daemon"); daemon != "" && pod.Status.Phase == corev1.PodSucceeded {
			return Confirmed, "a pod with " + daemon + " completed on " + pod.Spec.NodeName
		}
	}
	if cause, found := e.firstCause(finding.DaemonFailed, finding.DaemonUnreachable); found {
		return Refuted, cause
	}
	return Untested, "no pod with a daemon completed"
}

// fastPathIsTaken, like floorIsReached, is confirmed by one pair. Others that fail then have a fault of their own.
func (e *evidence) fastPathIsTaken(context.Context) (Conclusion, string) {
	for _, pair := range e.Pairs {
		if pair.Transport != "" && pair.BusBandwidth != nil && !pair.Has(finding.WrongTransport, finding.NotComparable) {
			return Confirmed, fmt.Sprintf("NCCL used %s between %s", pair.Transport, strings.Join(pair.Nodes, " and "))
		}
	}
	if cause, found := e.firstCause(finding.WrongTransport, finding.PluginNotLoaded, finding.CheckerAborted, finding.LibraryNotLoaded); found {
		return Refuted, cause
	}
	return Untested, "no test ran to its end"
}

func (e *evidence) floorIsReached(context.Context) (Conclusion, string) {
	if pair, found := list.Find(e.Pairs, func(p *Pair) bool { return p.Status == nccl.Passed }); found && e.Floor == 0 {
		return Confirmed, fmt.Sprintf("%.2f GB/s on %s, where the floor is %d", *pair.BusBandwidth, pair.Machine, pair.Floor)
	}
	if cause, found := e.firstCause(finding.BelowFloor); found && e.Floor == 0 {
		return Refuted, cause
	}
	return Untested, "no test on the fast path was held to the table's floor"
}

// gpuLine is nvidia-smi's, which each pod prints first: a GPU's UUID, and its memory in MiB.
var gpuLine = regexp.MustCompile(`(?m)^(GPU-[\w-]+), (\d+) MiB$`)

func (e *evidence) exporterAgrees(ctx context.Context) (Conclusion, string) {
	report, err := top.Gather(ctx, e.Cluster.Core, top.Options{Timeout: 15 * time.Second})
	if err != nil {
		return Untested, err.Error()
	}
	agreed := map[string]bool{}
	for _, pair := range e.Pairs {
		for _, log := range list.Filter(pair.outcome.Logs, launch.Log.IsOfTest) {
			node, found := list.Find(report.Nodes, func(n *top.Node) bool { return n.Name == log.Node })
			if !found {
				continue
			}
			for _, gpu := range gpuLine.FindAllStringSubmatch(log.Text, -1) {
				device, found := list.Find(node.Devices, func(d *top.Device) bool { return d.UUID == gpu[1] && d.TotalBytes != nil })
				// nvidia-smi may round either way.
				if mebibytes, _ := strconv.ParseInt(gpu[2], 10, 64); !found || max(*device.TotalBytes>>20-mebibytes, mebibytes-*device.TotalBytes>>20) > 1 {
					return Refuted, fmt.Sprintf("on %s, nvidia-smi shows %s with %s MiB, and the exporter does not", log.Node, gpu[1], gpu[2])
				}
				agreed[gpu[1]] = true
			}
		}
	}
	if len(agreed) == 0 {
		return Untested, "no node that was tested has both an exporter that answers and nvidia-smi"
	}
	return Confirmed, "they agree on " + text.Count(len(agreed), "GPU")
}
