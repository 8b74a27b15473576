package check

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

func TestAPlaceIsListedEvenIfItsNameStartsTheFirst(t *testing.T) {
	r := newRecorder("installers")
	for _, place := range []string{"node pool gpu-2", "node pool gpu", "node pool gpu-2", "node pool gpu"} {
		r.warn("Any", "a cause").at(place).fix("a fix")
	}
	assert.Equal(t, []string{"node pool gpu"}, r.results[0].AlsoAt)
}

func TestEveryResultThatDidNotPassHasAReason(t *testing.T) {
	r := newRecorder("pools")
	r.fail("PoolFailed", "a cause").fix("a fix")
	r.addFinding("job.yaml:1", *finding.PartOfNode.Cause("a cause").Fix("a fix"), false)
	r.addUnseen(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), errors.New("timeout"))
	data, err := json.Marshal(r.results)
	require.NoError(t, err)
	assert.Regexp(t, `"reason":"PoolFailed".*"reason":"PartOfNode".*"reason":"Forbidden".*"reason":"ReadFailed"`, string(data))
}

func TestTheDocsListEachReasonAndNoOther(t *testing.T) {
	reasonsIn := func(text, pattern string) []string {
		return list.Map(regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1), func(match []string) string { return match[1] })
	}
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	var inCode []string
	for _, file := range list.Filter(files, func(name string) bool { return !strings.HasSuffix(name, "_test.go") }) {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		inCode = append(inCode, reasonsIn(string(source), `\.(?:fail\(|warn\(|start\(\w+, )"(\w+)"`)...)
	}
	page, err := os.ReadFile("../../../../docs/check.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "| Check | Its reasons |")
	assert.ElementsMatch(t, list.Unique(inCode), list.Unique(reasonsIn(section, "`([A-Z]\\w+)`")))
	for _, reason := range inCode {
		assert.NotContains(t, finding.Codes(), finding.Code(reason), "a script could not tell the two apart")
	}
}
