package webhook

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/internal/mirror"
)

// The commands read facts.Kinds, and could not predict a decision that the webhook makes without one of them.
func TestTheCachesHoldEveryKindOfFact(t *testing.T) {
	mirrored := list.Map(newCaches(nil).mirrors, func(m *mirror.Mirror) string { return strings.ToLower(m.Name) })
	for _, kind := range facts.Kinds {
		plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		// A ResourceClaim is read when a pod names it.
		if kind.GroupKind != facts.ClaimKind {
			assert.Contains(t, mirrored, plural.Resource)
		}
	}
}
