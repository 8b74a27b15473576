// Package pairing finds the bad nodes of a group by testing them two at a time.
package pairing

import (
	"slices"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Pair is two nodes.
type Pair [2]string

// Round tests pairs side by side, and returns a status for each. No node is in two of them.
type Round func([]Pair) ([]nccl.Status, error)

// Search returns the status of each of two or more nodes, as far as it got. A node has passed if any pair with it has. It has
// failed only if it did so beside a node that passed, so with no such node, nobody is blamed.
func Search(nodes []string, test Round) (map[string]nccl.Status, error) {
	verdicts := map[string]nccl.Status{}
	for _, node := range nodes {
		verdicts[node] = nccl.Unknown
	}
	good, err := findGood(nodes, test)
	for _, node := range good {
		verdicts[node] = nccl.Passed
	}
	// The node that an odd count leaves over is among these.
	suspects := list.Filter(nodes, func(node string) bool { return verdicts[node] != nccl.Passed })
	for err == nil && len(good) > 0 && len(suspects) > 0 {
		pairs := make([]Pair, min(len(good), len(suspects)))
		for i := range pairs {
			pairs[i] = Pair{suspects[i], good[i]}
		}
		var statuses []nccl.Status
		statuses, err = test(pairs)
		for i, status := range statuses {
			if verdicts[suspects[i]] = status; status == nccl.Passed {
				good = append(good, suspects[i])
			}
		}
		suspects = suspects[len(pairs):]
	}
	return verdicts, err
}

// findGood returns the nodes of the first round in which any pair passes.
func findGood(nodes []string, test Round) (good []string, _ error) {
	// In a small group, two bad nodes can spoil every pair, and three rounds with new partners get past that.
	// Where every pair of a large one fails, the cause is common to all.
	const smallGroup = 6
	rounds := 1
	if len(nodes) > 2 && len(nodes) <= smallGroup {
		rounds = 3
	}
	for round := range rounds {
		pairs := roundRobin(nodes, round)
		statuses, err := test(pairs)
		for i, status := range statuses {
			if status == nccl.Passed {
				good = append(good, pairs[i][:]...)
			}
		}
		if err != nil || len(good) > 0 || !slices.Contains(statuses, nccl.Failed) {
			return good, err
		}
	}
	return nil, nil
}

// roundRobin returns one round of a tournament by the circle method. In the first, neighbours meet.
func roundRobin(nodes []string, round int) (pairs []Pair) {
	half := (len(nodes) + 1) / 2
	// Opposite seats make a pair. With an odd count, one seat is empty.
	seats := make([]string, 2*half)
	for i, node := range nodes {
		if i%2 == 0 {
			seats[i/2] = node
		} else {
			seats[len(seats)-1-i/2] = node
		}
	}
	// All but the first move on.
	seats = slices.Concat(seats[:1], seats[1+round:], seats[1:1+round])
	for i := range half {
		if pair := (Pair{seats[i], seats[len(seats)-1-i]}); pair[0] != "" && pair[1] != "" {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}
