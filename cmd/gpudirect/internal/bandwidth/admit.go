package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// errUnwired is for a pod that the webhook never saw.
var errUnwired = errors.New("the test's pod is admitted unwired; install the chart, or pass -n with a namespace that its webhook serves")

// admit learns from dry runs how a pod would be wired, and completes its spec to suit. The machine is a first guess.
func (p *planner) admit(ctx context.Context, spec launch.Spec, m *machineconfig.Machine, nodes []string) (*Group, error) {
	release := p.Table.StackOf(m).DefaultReleaseOn(m).Name
	spec.Test = p.testFor(m, release)
	admitted := p.dryRunWithResources(ctx, spec, m, nodes)
	spec, wired, warnings, err := admitted.spec, admitted.pod, admitted.warnings, admitted.err
	g := &Group{wired: wired}
	switch unbuilt := p.unbuiltPool(m); {
	case err != nil && unbuilt != nil && isDeniedByAnotherWebhook(err):
		// A real pod starts the pool even so, and its Job tries again.
		g.GPUPool, g.wired, warnings = unbuilt.Name, nil, []string{fmt.Sprintf("until GPUPool %s is built, %v", unbuilt.Name, err)}
	case err != nil:
		return nil, fmt.Errorf("the test's pod is refused: %w", err)
	case !isWired(wired):
		return nil, errUnwired
	default:
		record := func(key string) string { return facts.Recorded(wired.Annotations, key) }
		if !facts.Mode(record("stack")).IsStack() {
			return nil, fmt.Errorf("a pod with %d GPUs gets no GPUDirect there, only scheduling for %s; choose nodes of a machine that has a stack in `gpudirect machines`", spec.GPUs, record("machine"))
		}
		if m = p.Table.Machines[record("machine")]; m == nil || m.Stack == "" {
			return nil, fmt.Errorf("the webhook knows machine %s, and this table does not; pass the cluster's with --machine-table", record("machine"))
		}
		release, g.GPUPool, g.Plugin = cmp.Or(record("release"), release), record("pool"), record("plugin")
		// The webhook leaves a queued pod's placement to Kueue, which goes by the template.
		if p.Queue != "" {
			spec.NodeSelector = wired.Spec.NodeSelector
		}
	}
	if spec.Test = p.testFor(m, release); spec.Test.Image == "" || spec.Test.Program == "" {
		return nil, fmt.Errorf("the machine table has no test for %s; set its bandwidth.image and bandwidth.program", m.Name)
	}
	g.Machine, g.Stack, g.Release, g.spec = m.Name, m.Stack, release, spec
	g.Image, g.GPUs, g.Floor = spec.Test.Image, spec.GPUs, cmp.Or(p.Floor, spec.Test.Floor)
	p.plan.Warnings = list.Unique(slices.Concat(p.plan.Warnings, warnings))
	return g, nil
}

// admission is what a dry run made of a spec's pod.
type admission struct {
	spec     launch.Spec
	pod      *corev1.Pod
	warnings []string
	err      error
}

func (p *planner) dryRun(ctx context.Context, spec launch.Spec, nodes []string) admission {
	pod, warnings, err := p.Launcher.DryRun(ctx, spec.Pod(nodes))
	if err == nil && !isWired(pod) && spec.Labels == nil {
		// With the chart's webhook.requireLabel, an annotation does not opt in.
		spec.Labels = map[string]string{v1alpha1.InjectKey: spec.Annotations[v1alpha1.InjectKey]}
		return p.dryRun(ctx, spec, nodes)
	}
	return admission{spec, pod, warnings, err}
}

func isWired(pod *corev1.Pod) bool { return facts.HasWiringRecord(pod.Annotations) }

// isDeniedByAnotherWebhook goes by the API server's wording, since its status does not name the webhook.
func isDeniedByAnotherWebhook(err error) bool {
	webhook, _, denied := strings.Cut(err.Error(), `" denied the request`)
	return denied && !strings.HasSuffix(webhook, v1alpha1.GroupVersion.Group)
}

// unbuiltPool returns the GPUPool that a pod for the machine would wait for, if there is one.
func (p *planner) unbuiltPool(m *machineconfig.Machine) *v1alpha1.GPUPool {
	for i, pool := range p.Cluster.Pools.Items {
		if machine, _ := p.Table.Machine(pool.Spec.MachineType); machine == m && !pool.IsReady() && cmp.Or(p.Pool, pool.Name) == pool.Name {
			return &p.Cluster.Pools.Items[i]
		}
	}
	return nil
}

func (p *planner) testFor(m *machineconfig.Machine, release string) machineconfig.BandwidthTest {
	test := p.Table.BandwidthTestOf(m)
	if _, tag := facts.SplitImage(test.Image); tag == "" && test.Image != "" && !strings.Contains(test.Image, "@") {
		test.Image += ":" + release
	}
	test.Image = cmp.Or(p.Image, p.Table.Mirror(test.Image))
	return test
}
