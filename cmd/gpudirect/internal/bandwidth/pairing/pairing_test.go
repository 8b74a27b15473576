package pairing

import (
	"errors"
	"math/bits"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/list"
)

// search tests nodes that are named by one letter each. A pair with any of the spoilers gets the status.
func search(t *testing.T, nodes, spoilers string, status nccl.Status) (verdicts map[string]nccl.Status, rounds int) {
	verdicts, err := Search(strings.Split(nodes, ""), func(pairs []Pair) ([]nccl.Status, error) {
		rounds++
		busy := ""
		return list.Map(pairs, func(p Pair) nccl.Status {
			require.NotEqual(t, p[0], p[1])
			require.False(t, strings.ContainsAny(busy, p[0]+p[1]), "a node is in two of %v", pairs)
			if busy += p[0] + p[1]; strings.ContainsAny(spoilers, p[0]+p[1]) {
				return status
			}
			return nccl.Passed
		}), nil
	})
	require.NoError(t, err)
	return verdicts, rounds
}

func TestEveryChoiceOfBadNodes(t *testing.T) {
	for n := 2; n <= 11; n++ {
		nodes := "abcdefghijk"[:n]
		for choice := range uint(1 << n) {
			bad, count := "", bits.OnesCount(choice)
			for i := range n {
				if choice&(1<<i) != 0 {
					bad += nodes[i : i+1]
				}
			}
			verdicts, rounds := search(t, nodes, bad, nccl.Failed)
			for node := range strings.SplitSeq(nodes, "") {
				want := map[bool]nccl.Status{true: nccl.Failed, false: nccl.Passed}[strings.Contains(bad, node)]
				// Nothing is ever said wrongly, and up to two bad nodes are always found, given two good ones.
				if verdicts[node] != nccl.Unknown || (count <= 2 && n-count >= 2) {
					require.Equal(t, want, verdicts[node], "node %s of %s, where %q are bad", node, nodes, bad)
				}
			}
			if n >= 4*count+2*(n%2) || (n >= 8 && n%2 == 0 && count <= 2) {
				require.LessOrEqual(t, rounds, 2+n%2*(count/2), "%s, where %q are bad", nodes, bad)
			}
		}
	}
}

func TestAPairThatCannotTellBlamesNobody(t *testing.T) {
	verdicts, _ := search(t, "abcd", "b", nccl.Unknown)
	assert.Equal(t, map[string]nccl.Status{"a": nccl.Passed, "b": nccl.Unknown, "c": nccl.Passed, "d": nccl.Passed}, verdicts)
	_, rounds := search(t, "abcd", "abcd", nccl.Unknown)
	assert.Equal(t, 1, rounds, "new partners would not help")
}

func TestAnErrorEndsTheSearch(t *testing.T) {
	verdicts, err := Search([]string{"a", "b", "c"}, func([]Pair) ([]nccl.Status, error) { return nil, errors.New("interrupted") })
	assert.EqualError(t, err, "interrupted")
	assert.Equal(t, nccl.Unknown, verdicts["a"])
}
