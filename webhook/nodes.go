package webhook

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"sync"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

// nodeIndex is a mirror.Store of nodes that keeps a pod's cost from growing with the cluster. Wiring asks only whether
// some node, or every node, has certain labels. So it gets one node for each set of values that those labels have.
type nodeIndex struct {
	mu    sync.Mutex
	nodes map[string]packedNode
	// samples holds the answers since the last change, by the labels that were asked about.
	samples map[string][]inject.Node
}

// packedNode shares its strings with the other nodes, which mostly have the same.
type packedNode struct {
	labels   []unique.Handle[label]
	networks unique.Handle[string]
}

type label struct{ key, value string }

func newNodeIndex() *nodeIndex {
	return &nodeIndex{nodes: map[string]packedNode{}, samples: map[string][]inject.Node{}}
}

func (x *nodeIndex) Put(name string, object metav1.Object) {
	node := inject.NodeOf(object)
	packed := packedNode{make([]unique.Handle[label], 0, len(node.Labels)), unique.Make(strings.Join(node.Networks, " "))}
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		packed.labels = append(packed.labels, unique.Make(label{key, node.Labels[key]}))
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if old, ok := x.nodes[name]; !ok || old.networks != packed.networks || !slices.Equal(old.labels, packed.labels) {
		x.nodes[name] = packed
		clear(x.samples)
	}
}

func (x *nodeIndex) Remove(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.nodes, name)
	clear(x.samples)
}

func (x *nodeIndex) Keys() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(x.nodes))
}

// sample returns the first node, by name, of each kind that the keys, which are in order, tell apart. It has only those labels.
func (x *nodeIndex) sample(keys []string) []inject.Node {
	// Pods choose the keys, which nothing has validated yet. So they are kept apart by length, and what is kept has bounds.
	const maxSamples, maxCacheKey = 16, 4 << 10
	cacheKey := make([]byte, 0, 512)
	for _, key := range keys {
		cacheKey = append(binary.AppendUvarint(cacheKey, uint64(len(key))), key...)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if sample, ok := x.samples[string(cacheKey)]; ok {
		return sample
	}
	if len(x.samples) == maxSamples {
		clear(x.samples)
	}
	_, byName := slices.BinarySearch(keys, metav1.ObjectNameField)
	var sample []inject.Node
	var kept []label
	var kind []byte
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(x.nodes)) {
		node := x.nodes[name]
		kept, kind = kept[:0], append(kind[:0], node.networks.Value()...)
		for _, handle := range node.labels {
			l := handle.Value()
			if _, asked := slices.BinarySearch(keys, l.key); asked {
				kept, kind = append(kept, l), append(append(append(append(kind, ','), l.key...), '='), l.value...)
			}
		}
		if seen[string(kind)] && !byName {
			continue
		}
		seen[string(kind)] = true
		labels := make(map[string]string, len(kept))
		for _, l := range kept {
			labels[l.key] = l.value
		}
		sample = append(sample, inject.Node{Name: name, Labels: labels, Networks: strings.Fields(node.networks.Value())})
	}
	if len(cacheKey) <= maxCacheKey {
		x.samples[string(cacheKey)] = sample
	}
	return sample
}
