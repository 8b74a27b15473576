package provision

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// firstLook is how long a new pool's status waits for Google's word on whether it can be built. The webhook holds
// pods for a few seconds until there is a status, so a pool that cannot be built mostly takes none.
const firstLook = 1500 * time.Millisecond

// pass is one reconciliation. It starts from what exists and trusts nothing from the last one, so it can
// be cut off at any point. Its steps do the work, and it alone turns what they find into conditions.
type pass struct {
	*poolController
	pool   *v1alpha1.GPUPool
	status *v1alpha1.GPUPoolStatus
	began  time.Time

	// Each of these comes from one step, for those after it.
	plan        *plan.Pool
	found       *survey
	attachments []plan.Attachment

	// caveat is the first fault that does not keep pods from running.
	caveat *problem
}

func newPass(c *poolController, pool *v1alpha1.GPUPool) *pass {
	return &pass{poolController: c, pool: pool, status: pool.Status.DeepCopy(), began: time.Now()}
}

// build takes the pool as far as it can. A condition turns False only once it is known that pods
// cannot run, so an outage of Google's APIs never gates the pods of a pool that works.
func (p *pass) build(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		p.resolve,
		p.reserveNetworks,
		p.survey,
		p.awaitDemand,
		p.buildNetworks,
		p.buildNodePool,
		p.gatherCaveats,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) resolve(ctx context.Context) (err error) {
	when := rarely
	if p.plan, err = plan.New(p.pool, p.Table); err == nil {
		when, err = p.checkCapacity(ctx)
	}
	if err != nil {
		p.status.Wiring = nil
		p.unready(networksReady, nodePoolReady)
		return newProblem(when, v1alpha1.StateInvalidSpec, "%v", err)
	}
	p.status.Wiring = p.plan.Wiring()
	return nil
}

// checkCapacity spares a pool whose node pool GKE has taken, whatever the machine table says is sold.
func (p *pass) checkCapacity(ctx context.Context) (retry, error) {
	unsold := p.plan.CheckCapacity()
	if unsold == nil || p.isTrue(nodePoolReady) || slices.Contains(p.status.Resources, v1alpha1.ResourceNodePool) {
		return rarely, nil
	}
	// A pool that is restored from a backup has a node pool, and no status to say so.
	_, cluster, err := p.readCluster(ctx)
	if err != nil {
		return problemOf(err).retry, unsold
	}
	if p.plan.OwnsNodePool(findNodePool(cluster, p.plan)) {
		return rarely, nil
	}
	return rarely, unsold
}

func (p *pass) networks() networks { return networks{Pool: p.plan, kube: p.client} }

func (p *pass) reserveNetworks(ctx context.Context) error {
	switch {
	case p.plan.Spec.DRANET:
		p.ready(networksReady, reasonNotNeeded, "GKE makes the networks with the node pool")
		p.status.NodeLimit = p.plan.Machine.NodePool.MaxNodes
		return nil
	case len(p.plan.NICs) == 0:
		p.ready(networksReady, reasonNotNeeded, "this machine has no GPU NICs")
		return nil
	case !p.hasNetworkAPI:
		p.unready(networksReady)
		return newProblem(needsAdmin, v1alpha1.StatePrerequisiteUnmet, "the cluster has no Network API, so it lacks GKE's multi-networking; "+
			"an update of the cluster may be able to turn it on, after which gpudirect must be restarted, and otherwise use another")
	case !p.plan.MakesNetworks():
		return nil
	}
	err := p.networks().reserve(ctx, &p.reserveMu, func() error { return p.claim(ctx, v1alpha1.ResourceNetworks) })
	if err == nil {
		p.record(v1alpha1.ResourceNetworks)
	} else if reason := problemOf(err).reason; reason == v1alpha1.StateNameTaken || reason == v1alpha1.StateTooManyNetworks {
		// Pods must not be wired to a Network that is someone else's, or absent.
		p.status.Wiring = nil
	}
	return p.unreadyIfFound(networksReady, err)
}

// survey looks before there is demand, so that a pool that cannot be built says so before it takes a pod.
func (p *pass) survey(ctx context.Context) error {
	var found *survey
	done, savedRange := make(chan error, 1), p.status.AddressRange
	go func() {
		google, err := p.connect()
		if err == nil {
			found, err = takeSurvey(ctx, p.client, google, p.plan, savedRange)
		}
		done <- err
	}()
	var slow <-chan time.Time
	if p.pool.Status.Wiring == nil {
		slow = time.After(time.Until(p.began.Add(firstLook)))
	}
	var err error
	select {
	case err = <-done:
	case <-slow:
		// Pods can be admitted from here on, however long Google Cloud takes.
		reportErr := p.report(ctx, newProblem(poll, v1alpha1.StateWaitingForPods, "checking the cluster"))
		err = cmp.Or(<-done, reportErr)
	}
	if p.found = found; found == nil {
		return err
	}
	p.record(found.owned...)
	p.caveat = found.vpcs.edited
	return cmp.Or(err, p.unreadyIfFound(networksReady, found.networksErr), p.unreadyIfFound(nodePoolReady, found.nodePoolErr))
}

func (p *pass) awaitDemand(ctx context.Context) error {
	// Having begun counts as demand, in case a tool has replaced the object without our annotation.
	begun := p.status.AddressRange != "" || slices.Contains(p.status.Resources, v1alpha1.ResourceNodePool) || p.pool.IsReady()
	if p.pool.IsDemanded() || begun {
		return nil
	}
	message := "nothing is built until a pod asks for this pool"
	if mixed := p.checkNeighbours(ctx); mixed != nil {
		message += ". Note that " + mixed.message
	}
	return newProblem(onEvent, v1alpha1.StateWaitingForPods, "%s", message)
}

func (p *pass) buildNetworks(ctx context.Context) error {
	if p.plan.MakesNetworks() {
		if err := p.allocate(ctx); err != nil {
			return err
		}
	}
	if err := p.announceCreation(ctx); err != nil {
		return err
	}
	err := sideBySide(
		func() error { return p.unreadyIfFound(networksReady, p.found.vpcs.create(ctx, p.networks())) },
		func() error { return p.found.policy.create(ctx) },
	)
	if err != nil || len(p.plan.NICs) == 0 {
		return err
	}
	if p.attachments, err = p.networks().attachments(ctx); err != nil {
		return p.unreadyIfFound(networksReady, err)
	}
	slow, err := p.found.vpcs.inspectBorrowed(p.attachments)
	if err != nil {
		return p.unreadyIfFound(networksReady, err)
	}
	p.ready(networksReady, v1alpha1.StateReady, "%d Networks are Ready", len(p.attachments))
	room, crowded := p.found.vpcs.checkRoom(ctx, p.attachments)
	p.limitNodes(room)
	p.caveat = cmp.Or(crowded, slow, p.caveat)
	return nil
}

// allocate saves the pool's block of addresses before any subnet is made.
func (p *pass) allocate(ctx context.Context) error {
	if p.status.AddressRange != "" {
		return nil
	}
	p.allocateMu.Lock()
	defer p.allocateMu.Unlock()
	// Another pool may have taken the block that the survey saw free.
	if err := p.found.vpcs.chooseBlock(ctx, ""); err != nil {
		return err
	}
	block := p.found.vpcs.block
	p.status.AddressRange = block.String()
	p.limitNodes(plan.NodesIn(p.plan.Subnet(block, 0).Bits()))
	return p.claim(ctx, v1alpha1.ResourceVPCs)
}

// announceCreation claims what Compute Engine is about to be asked for, and says that it is.
func (p *pass) announceCreation(ctx context.Context) error {
	if p.found.policy.isMissing {
		if err := p.claim(ctx, v1alpha1.ResourceWorkloadPolicy); err != nil {
			return err
		}
	}
	missing := len(p.found.vpcs.missing())
	if missing == 0 {
		return nil
	}
	p.unready(networksReady)
	// A retry keeps the fault in view until it is over.
	if err := p.claim(ctx, v1alpha1.ResourceVPCs); err != nil || !slices.Contains([]string{"", v1alpha1.StateWaitingForPods, v1alpha1.StateReady}, p.pool.State().Reason) {
		return err
	}
	return p.report(ctx, newProblem(poll, v1alpha1.StateCreatingNetworks, "creating %d VPCs, subnets and firewall rules in %s", missing, p.status.AddressRange))
}

// limitNodes sets the bound that the CRD's validation holds maxNodes to, if the subnets' room is known.
func (p *pass) limitNodes(room int32) {
	if most := p.plan.Machine.NodePool.MaxNodes; most > 0 && !p.pool.Spec.NetworksOnly {
		room = min(room, most)
	}
	p.status.NodeLimit = cmp.Or(room, p.status.NodeLimit)
}

func (p *pass) buildNodePool(ctx context.Context) error {
	if p.pool.Spec.NetworksOnly {
		p.ready(nodePoolReady, reasonNotNeeded, "the pool is networksOnly")
		return nil
	}
	step := p.found.nodePool
	step.resync, step.nudgedAt = p.Resync, p.histories.nudgedAt(p.pool.Name)
	step.claim = func() error { return p.claim(ctx, v1alpha1.ResourceNodePool) }
	if step.have == nil {
		p.status.NodePool = nil
	}
	if err := step.ensure(ctx, p.attachments, &p.status.Recreations); err != nil {
		p.unready(nodePoolReady)
		return err
	}
	p.status.NodePool = step.describe(p.status.NodePool, p.isTrue(nodePoolReady))
	p.ready(nodePoolReady, v1alpha1.StateReady, "%s", step.readiness())
	p.caveat = cmp.Or(step.trouble(), p.caveat)
	return step.resize(ctx, &p.status.NodePool.AppliedMinimum)
}

// gatherCaveats puts a failure to get nodes first, since pods are waiting on that one.
func (p *pass) gatherCaveats(ctx context.Context) error {
	if c := meta.FindStatusCondition(p.status.Conditions, v1alpha1.ScaleUpFailedCondition); c != nil {
		p.caveat = newProblem(needsAdmin, c.Reason, "%s", c.Message)
	}
	if p.caveat == nil {
		p.caveat = p.checkNeighbours(ctx)
	}
	return nil
}

func (p *pass) checkNeighbours(ctx context.Context) *problem {
	if !p.hasNetworkAPI {
		return nil
	}
	return p.networks().checkNeighbours(ctx, p.pool)
}

// tearDown returns nil once nothing with the pool's mark is left.
func (p *pass) tearDown(ctx context.Context) error {
	p.unready(networksReady, nodePoolReady)
	// The last release listed no resources.
	if p.status.AddressRange != "" {
		p.record(v1alpha1.ResourceVPCs)
	}
	if meta.IsStatusConditionTrue(p.pool.Status.Conditions, nodePoolReady) && !p.pool.Spec.NetworksOnly {
		p.record(v1alpha1.ResourceNodePool)
	}
	step := newTeardown(p.client, p.pool.Name, p.hasNetworkAPI)
	step.expected, step.awaitsOutage = p.status.Resources, p.histories.outage(p.pool.Name) < p.Resync/5
	err := step.run(ctx, p.readCluster)
	if p.record(step.expected...); err != nil {
		return err
	}
	// The chart's admission policy lets the finalizer go only once the status lists nothing.
	return updateStatus(ctx, p.client, p.pool, func(status *v1alpha1.GPUPoolStatus) {
		status.Resources, status.AddressRange, status.NodePool = nil, "", nil
		meta.RemoveStatusCondition(&status.Conditions, nodePoolReady)
	})
}
