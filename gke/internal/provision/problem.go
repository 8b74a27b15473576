package provision

import (
	"errors"
	"fmt"
	"time"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// reasonNotNeeded is that of a condition with nothing to wait for.
const reasonNotNeeded = "NotNeeded"

// cure says what ends a problem, and so when to look again.
type cure int

const (
	// watch is a wait that an event will end.
	watch cure = iota
	// progress is work under way, which is polled.
	progress
	// patience is a fault that passes by itself. Retries back off.
	patience
	// person is a fault that someone must mend, after which we must notice.
	person
	// luck is a fault that a retry seldom mends.
	luck
)

// problem is why a pass did not finish, as its condition will say it.
type problem struct {
	reason  string
	message string
	cure    cure
}

func (p *problem) Error() string { return p.message }

func newProblem(c cure, reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...), cure: c}
}

var remedies = map[cloud.Class]struct {
	cure cure
	fix  string
}{
	cloud.NotFound:       {patience, "it changed meanwhile, and will be looked at again"},
	cloud.Exists:         {patience, "it will be checked and used if it is this pool's"},
	cloud.Unavailable:    {patience, "this will be retried"},
	cloud.RateLimited:    {patience, "this will be retried more slowly"},
	cloud.NotReady:       {patience, "this will be retried once it is"},
	cloud.InUse:          {patience, "this will be retried; remove whatever else uses it"},
	cloud.ClusterBusy:    {patience, "GKE makes one change at a time, so this will be retried, perhaps for tens of minutes"},
	cloud.NoCredentials:  {patience, "give gpudirect's ServiceAccount a Google identity through Workload Identity"},
	cloud.UnknownCluster: {patience, "check or set --project-id, --cluster-location and --cluster-name"},
	cloud.Permission:     {person, "grant the permissions that `gpudirect plan` lists"},
	cloud.Quota:          {person, "raise that quota or free some of it; what is built so far is kept"},
	cloud.Stockout:       {luck, "the zone is out of this machine; wait, or create a GPUPool in another zone or with a reservation"},
	cloud.RangeClash:     {luck, "remove the subnet that clashes, or create the GPUPool again with another addressRange"},
	cloud.Invalid:        {luck, "Google refuses this request, so create the GPUPool again with a spec that it takes"},
}

// problemOf explains any error of a pass.
func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if e, ok := errors.AsType[*cloud.Error](err); ok {
		remedy := remedies[e.Class]
		return newProblem(remedy.cure, string(e.Class), "%v; %s", e, remedy.fix)
	}
	return newProblem(patience, v1alpha1.StateKubernetesError, "%v; this will be retried", err)
}

// gravest returns the error that most needs attention, since one condition must speak for work done side by side.
func gravest(errs ...error) (worst error) {
	for _, err := range errs {
		if err != nil && (worst == nil || problemOf(err).cure > problemOf(worst).cure) {
			worst = err
		}
	}
	return worst
}

// retryAfter returns how long to leave a problem that has lasted for age. Waiting a share of the age is an
// exponential backoff. With a resync of five minutes: 1 to 10 s, 1 s to 1 min, 5 min, and 30 min.
func (c cure) retryAfter(age, resync time.Duration) time.Duration {
	floor := max(resync/300, 50*time.Millisecond)
	switch c {
	case progress:
		return min(max(age/10, floor), max(resync/30, floor))
	case patience:
		return min(max(age/2, floor), max(resync/5, floor))
	case watch, person:
		return resync
	}
	return 6 * resync
}
