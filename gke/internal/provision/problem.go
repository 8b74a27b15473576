package provision

import (
	"errors"
	"fmt"
	"time"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// retryPolicy says when to look at a problem again. A higher value is a more severe problem.
type retryPolicy int

const (
	// onEvent is for a wait that a watch will end.
	onEvent retryPolicy = iota
	// poll is for work under way.
	poll
	// backOff is for a fault that passes by itself.
	backOff
	// needsAdmin is for a fault that someone must mend, after which we must notice.
	needsAdmin
	// rarely is for a fault that a retry seldom mends.
	rarely
)

// after returns how long to leave a problem that has lasted for age. Waiting a share of the age is an
// exponential backoff. With a resync of five minutes: 1 to 10 s, 1 s to 1 min, 5 min, and 30 min.
func (r retryPolicy) after(age, resync time.Duration) time.Duration {
	floor := max(resync/300, 50*time.Millisecond)
	switch r {
	case poll:
		return min(max(age/10, floor), max(resync/30, floor))
	case backOff:
		return min(max(age/2, floor), max(resync/5, floor))
	case onEvent, needsAdmin:
		return resync
	}
	return 6 * resync
}

// problem is why a reconciliation did not finish, as its condition will say it.
type problem struct {
	reason  string
	message string
	retry   retryPolicy
}

func (p *problem) Error() string { return p.message }

func newProblem(r retryPolicy, reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...), retry: r}
}

// isOutage reports whether a state says only that Google or Kubernetes did not answer, and so nothing of the pool.
func isOutage(state string) bool {
	return state == v1alpha1.StateCloudUnavailable || state == v1alpha1.StateRateLimited || state == v1alpha1.StateKubernetesError
}

// isProblem tells a fault of the pool from a failed request.
func isProblem(err error) bool {
	_, found := errors.AsType[*problem](err)
	return found
}

var remedies = map[cloud.Class]struct {
	retry retryPolicy
	fix   string
}{
	cloud.NotFound:       {backOff, "it changed meanwhile, and will be looked at again"},
	cloud.Exists:         {backOff, "it will be checked and used if it is this pool's"},
	cloud.Unavailable:    {backOff, "this will be retried"},
	cloud.RateLimited:    {backOff, "this will be retried more slowly"},
	cloud.NotReady:       {backOff, "this will be retried once it is"},
	cloud.InUse:          {backOff, "this will be retried; remove whatever else uses it"},
	cloud.ClusterBusy:    {backOff, "GKE makes one change at a time, so this will be retried, perhaps for tens of minutes"},
	cloud.NoCredentials:  {backOff, "give gpudirect's ServiceAccount a Google identity through Workload Identity"},
	cloud.UnknownCluster: {backOff, "check or set --project-id, --cluster-location and --cluster-name"},
	cloud.Permission:     {needsAdmin, "grant the permissions that `gpudirect plan` lists"},
	cloud.TokenScope:     {needsAdmin, "no role mends this: gpudirect probably has its node's token, so turn on Workload Identity for the node pool that it runs on"},
	cloud.Quota:          {needsAdmin, "raise that quota or free some of it; what is built so far is kept"},
	cloud.PolicyViolated: {needsAdmin, "an organisation policy forbids this. For gcp.restrictNonCmekServices set spec.nodes.bootDisk.kmsKey, for " +
		"compute.requireShieldedVm set spec.nodes.secureBoot, and for any other ask the organisation's admin for an exception"},
	cloud.ReservationNotFound: {needsAdmin, "check the name and block in spec.reservation, and that it is in the pool's zone. Another project's must be " +
		"shared with this one, and let this project's GKE service agent use compute.reservations.list"},
	cloud.ReservationFull: {needsAdmin, "the reservation is used up, or is for another machine type or number of local SSDs; free some of it, or compare it with spec.machineType"},
	cloud.Stockout:        {rarely, "the zone is out of this machine; wait, or create a GPUPool in another zone or with a reservation"},
	cloud.RangeClash:      {rarely, "remove the subnet that clashes, or create the GPUPool again with another addressRange"},
	cloud.Invalid:         {rarely, "Google refuses this request, so create the GPUPool again with a spec that it takes"},
}

// problemOf explains any error of a reconciliation. It returns nil for none.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok || err == nil {
		return p
	}
	if e, ok := errors.AsType[*cloud.Error](err); ok {
		remedy := remedies[e.Class]
		return newProblem(remedy.retry, string(e.Class), "%v; %s", e, remedy.fix)
	}
	return newProblem(backOff, v1alpha1.StateKubernetesError, "%v; this will be retried", err)
}

// mostSevere returns the error that most needs attention, since one condition must speak for parallel work.
func mostSevere(errs ...error) (worst error) {
	for _, err := range errs {
		if err != nil && (worst == nil || problemOf(err).retry > problemOf(worst).retry) {
			worst = err
		}
	}
	return worst
}
