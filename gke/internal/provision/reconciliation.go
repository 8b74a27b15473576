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

// firstStatusTimeout is how long a new pool's status waits for Google's word on whether it can be built. The webhook holds
// pods for a few seconds until there is a status, so a pool that cannot be built mostly takes none.
const firstStatusTimeout = 1500 * time.Millisecond

// reconciliation starts from what exists and trusts nothing from the last one, so it can be cut off at any point.
// Its steps do the work, and it alone turns what they find into conditions.
type reconciliation struct {
	*poolController
	pool   *v1alpha1.GPUPool
	status *v1alpha1.GPUPoolStatus
	began  time.Time

	// Each of these comes from one step, for those after it.
	plan        *plan.Pool
	observed    *observation
	attachments []plan.Attachment

	// warning is the first fault that does not keep pods from running.
	warning *problem
}

func newReconciliation(c *poolController, pool *v1alpha1.GPUPool) *reconciliation {
	return &reconciliation{poolController: c, pool: pool, status: pool.Status.DeepCopy(), began: time.Now()}
}

// build takes the pool as far as it can. A condition turns False only once it is known that pods
// cannot run, so an outage of Google's APIs never gates the pods of a pool that works.
func (r *reconciliation) build(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		r.resolve,
		r.reserveNetworks,
		r.observe,
		r.awaitDemand,
		r.buildNetworks,
		r.buildNodePool,
		r.collectWarnings,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciliation) resolve(ctx context.Context) (err error) {
	when := rarely
	if r.plan, err = plan.New(r.pool, r.Table); err == nil {
		when, err = r.checkCapacity(ctx)
	}
	if err != nil {
		r.status.Wiring = nil
		r.markNotReady(networksReady, nodePoolReady)
		return newProblem(when, v1alpha1.StateInvalidSpec, "%v", err)
	}
	r.status.Wiring = r.plan.Wiring()
	return nil
}

// checkCapacity accepts a pool whose node pool exists, whatever the machine table says is sold.
func (r *reconciliation) checkCapacity(ctx context.Context) (retryPolicy, error) {
	capacityErr := r.plan.CheckCapacity()
	if capacityErr == nil || r.isTrue(nodePoolReady) || slices.Contains(r.status.Resources, v1alpha1.ResourceNodePool) {
		return rarely, nil
	}
	// A pool that is restored from a backup has a node pool, and no status to say so.
	_, cluster, err := readCluster(ctx, r.connect)
	if err != nil {
		return problemOf(err).retry, capacityErr
	}
	if r.plan.OwnsNodePool(findNodePool(cluster, r.plan)) {
		return rarely, nil
	}
	return rarely, capacityErr
}

func (r *reconciliation) networks() networks { return networks{Pool: r.plan, kube: r.client} }

func (r *reconciliation) reserveNetworks(ctx context.Context) error {
	switch {
	case r.plan.Spec.DRANET:
		r.markReady(networksReady, reasonNotNeeded, "GKE makes the networks with the node pool")
		r.status.NodeLimit = r.plan.Machine.NodePool.MaxNodes
		return nil
	case len(r.plan.NICs) == 0:
		r.markReady(networksReady, reasonNotNeeded, "this machine has no GPU NICs")
		return nil
	case !r.hasNetworkAPI:
		r.markNotReady(networksReady)
		return newProblem(needsAdmin, v1alpha1.StatePrerequisiteUnmet, "the cluster has no Network API, so it lacks GKE's multi-networking; "+
			"an update of the cluster may be able to turn it on, after which gpudirect must be restarted, and otherwise use another")
	case !r.plan.MakesNetworks():
		return nil
	}
	err := r.networks().reserve(ctx, &r.reserveMu, func() error { return r.recordIntent(ctx, v1alpha1.ResourceNetworks) })
	if err == nil {
		r.trackResources(v1alpha1.ResourceNetworks)
	} else if reason := problemOf(err).reason; reason == v1alpha1.StateNameTaken || reason == v1alpha1.StateTooManyNetworks {
		// Pods must not be wired to a Network that is someone else's, or absent.
		r.status.Wiring = nil
	}
	return r.markNotReadyOnProblem(networksReady, err)
}

// observe looks before there is demand, so that a pool that cannot be built says so before it takes a pod.
func (r *reconciliation) observe(ctx context.Context) error {
	var observed *observation
	done, savedRange := make(chan error, 1), r.status.AddressRange
	go func() {
		google, err := r.connect()
		if err == nil {
			observed, err = observeCloud(ctx, r.client, google, plan.ClusterPool{Pool: r.plan, Cluster: google.ClusterID}, savedRange)
		}
		done <- err
	}()
	var slow <-chan time.Time
	if r.pool.Status.Wiring == nil {
		slow = time.After(time.Until(r.began.Add(firstStatusTimeout)))
	}
	var err error
	select {
	case err = <-done:
	case <-slow:
		// Pods can be admitted from here on, however long Google Cloud takes.
		reportErr := r.report(ctx, newProblem(poll, v1alpha1.StateWaitingForPods, "checking the cluster"))
		err = cmp.Or(<-done, reportErr)
	}
	if r.observed = observed; observed == nil {
		return err
	}
	r.trackResources(observed.owned...)
	r.warning = observed.vpcs.firewallWarning
	return cmp.Or(err, r.markNotReadyOnProblem(networksReady, observed.networksErr), r.markNotReadyOnProblem(nodePoolReady, observed.nodePoolErr))
}

func (r *reconciliation) awaitDemand(ctx context.Context) error {
	// Having begun counts as demand, in case a tool has replaced the object without our annotation.
	begun := r.status.AddressRange != "" || slices.Contains(r.status.Resources, v1alpha1.ResourceNodePool) || r.pool.IsReady()
	if r.pool.IsDemanded() || begun {
		return nil
	}
	message := "nothing is built until a pod asks for this pool"
	if mixed := r.checkMixedNetworking(ctx); mixed != nil {
		message += ". Note that " + mixed.message
	}
	return newProblem(onEvent, v1alpha1.StateWaitingForPods, "%s", message)
}

func (r *reconciliation) buildNetworks(ctx context.Context) error {
	if r.plan.MakesNetworks() {
		if err := r.allocate(ctx); err != nil {
			return err
		}
	}
	if err := r.reportCreation(ctx); err != nil {
		return err
	}
	err := inParallel(
		func() error { return r.markNotReadyOnProblem(networksReady, r.observed.vpcs.create(ctx, r.networks())) },
		func() error { return r.observed.policy.create(ctx) },
	)
	if err != nil || len(r.plan.NICs) == 0 {
		return err
	}
	if r.attachments, err = r.networks().attachments(ctx); err != nil {
		return r.markNotReadyOnProblem(networksReady, err)
	}
	lowMTU, err := r.observed.vpcs.checkNamedNetworks(r.attachments)
	if err != nil {
		return r.markNotReadyOnProblem(networksReady, err)
	}
	r.markReady(networksReady, v1alpha1.StateReady, "%d Networks are Ready", len(r.attachments))
	capacity, tooSmall := r.observed.vpcs.checkSubnetCapacity(ctx, r.attachments)
	r.limitNodes(capacity)
	r.warning = cmp.Or(tooSmall, lowMTU, r.warning)
	return nil
}

// allocate saves the pool's block of addresses before any subnet is made.
func (r *reconciliation) allocate(ctx context.Context) error {
	if r.status.AddressRange != "" {
		return nil
	}
	r.allocateMu.Lock()
	defer r.allocateMu.Unlock()
	// Another pool may have taken the block that the observation saw free.
	if err := r.observed.vpcs.chooseBlock(ctx, ""); err != nil {
		return err
	}
	block := r.observed.vpcs.block
	r.status.AddressRange = block.String()
	r.limitNodes(plan.MaxNodesInSubnet(r.plan.Subnet(block, 0).Bits()))
	return r.recordIntent(ctx, v1alpha1.ResourceVPCs)
}

func (r *reconciliation) reportCreation(ctx context.Context) error {
	if r.observed.policy.isMissing {
		if err := r.recordIntent(ctx, v1alpha1.ResourceWorkloadPolicy); err != nil {
			return err
		}
	}
	missing := len(r.observed.vpcs.missing())
	if missing == 0 {
		return nil
	}
	r.markNotReady(networksReady)
	// A retry keeps the fault in view until it is over.
	if err := r.recordIntent(ctx, v1alpha1.ResourceVPCs); err != nil || !slices.Contains([]string{"", v1alpha1.StateWaitingForPods, v1alpha1.StateReady}, r.pool.State().Reason) {
		return err
	}
	return r.report(ctx, newProblem(poll, v1alpha1.StateCreatingNetworks, "creating %d VPCs, subnets and firewall rules in %s", missing, r.status.AddressRange))
}

// limitNodes sets the bound that the CRD's validation holds maxNodes to, if the subnets' capacity is known.
func (r *reconciliation) limitNodes(capacity int32) {
	if maximum := r.plan.Machine.NodePool.MaxNodes; maximum > 0 && !r.pool.Spec.NetworksOnly {
		capacity = min(capacity, maximum)
	}
	r.status.NodeLimit = cmp.Or(capacity, r.status.NodeLimit)
}

func (r *reconciliation) buildNodePool(ctx context.Context) error {
	if r.pool.Spec.NetworksOnly {
		r.markReady(nodePoolReady, reasonNotNeeded, "the pool is networksOnly")
		return nil
	}
	step := r.observed.nodePool
	step.resync, step.editedAt = r.Resync, r.retryHistory.editedAt(r.pool.Name)
	step.recordIntent = func() error { return r.recordIntent(ctx, v1alpha1.ResourceNodePool) }
	if step.have == nil {
		r.status.NodePool = nil
	}
	if err := step.ensure(ctx, r.attachments, &r.status.Recreations); err != nil {
		r.markNotReady(nodePoolReady)
		return err
	}
	r.status.NodePool = step.status(r.status.NodePool, r.isTrue(nodePoolReady))
	r.markReady(nodePoolReady, v1alpha1.StateReady, "%s", step.readyMessage())
	r.warning = cmp.Or(step.partialFailure(), r.warning)
	return step.resize(ctx, &r.status.NodePool.AppliedMinimum)
}

// collectWarnings puts a failure to get nodes first, since pods are waiting on that one.
func (r *reconciliation) collectWarnings(ctx context.Context) error {
	if c := meta.FindStatusCondition(r.status.Conditions, v1alpha1.ScaleUpFailedCondition); c != nil {
		r.warning = newProblem(needsAdmin, c.Reason, "%s", c.Message)
	}
	if r.warning == nil {
		r.warning = r.checkMixedNetworking(ctx)
	}
	return nil
}

func (r *reconciliation) checkMixedNetworking(ctx context.Context) *problem {
	if !r.hasNetworkAPI {
		return nil
	}
	return r.networks().checkMixedNetworking(ctx, r.pool)
}

// tearDown returns nil once nothing with the pool's mark is left.
func (r *reconciliation) tearDown(ctx context.Context) error {
	r.markNotReady(networksReady, nodePoolReady)
	// A pool that an earlier release stored has no status.resources.
	if r.status.AddressRange != "" {
		r.trackResources(v1alpha1.ResourceVPCs)
	}
	if meta.IsStatusConditionTrue(r.pool.Status.Conditions, nodePoolReady) && !r.pool.Spec.NetworksOnly {
		r.trackResources(v1alpha1.ResourceNodePool)
	}
	step := newTeardown(r.client, r.pool.Name, r.hasNetworkAPI)
	step.stopsGrowth, step.requiredKinds, step.retriesOutages = true, r.status.Resources, r.retryHistory.timeInOutage(r.pool.Name) < r.Resync/5
	err := step.run(ctx, r.connect)
	if r.trackResources(step.requiredKinds...); err != nil {
		return err
	}
	// The chart's admission policy lets the finalizer go only once the status lists nothing.
	return updateStatus(ctx, r.client, r.pool, func(status *v1alpha1.GPUPoolStatus) {
		status.Resources, status.AddressRange, status.NodePool = nil, "", nil
		meta.RemoveStatusCondition(&status.Conditions, nodePoolReady)
	})
}
