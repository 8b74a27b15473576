package provision

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

func TestRetriesFitTheError(t *testing.T) {
	for class, want := range map[cloud.Class][2]time.Duration{
		cloud.Unavailable: {time.Second, time.Minute},
		cloud.ClusterBusy: {time.Second, time.Minute},
		cloud.Permission:  {5 * time.Minute, 5 * time.Minute},
		cloud.Quota:       {5 * time.Minute, 5 * time.Minute},
		cloud.Stockout:    {30 * time.Minute, 30 * time.Minute},
		cloud.Invalid:     {30 * time.Minute, 30 * time.Minute},
	} {
		c := problemOf(&cloud.Error{Class: class, Err: errors.New("cause")}).retry
		assert.Equal(t, want, [2]time.Duration{c.after(0, 5*time.Minute), c.after(time.Hour, 5*time.Minute)}, class)
	}
}

func TestAFaultThatNeedsAPersonIsNotHiddenByOneThatPasses(t *testing.T) {
	quota := &cloud.Error{Class: cloud.Quota, Err: errors.New("cause")}
	assert.Same(t, quota, mostSevere(nil, &cloud.Error{Class: cloud.RateLimited, Err: errors.New("cause")}, quota, errors.New("other")))
}
