package finding_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/internal/finding"
)

func TestTroubleshootingHasAHeadingForEachCodeAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	var headings []finding.Code
	for _, match := range regexp.MustCompile(`(?m)^### (\w+)$`).FindAllSubmatch(page, -1) {
		headings = append(headings, finding.Code(match[1]))
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(finding.Codes())), headings)
}
