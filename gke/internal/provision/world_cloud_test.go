package provision

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// fail answers every request to one method with a fault.
func (w *world) fail(method string, fault *emulator.Fault) {
	w.cloud.Intercept(func(m string) *emulator.Fault {
		if m == method {
			return fault
		}
		return nil
	})
}

// inventory lists all that exists, beyond what the cluster began with.
func (w *world) inventory() (items []string) {
	add := func(kind string, names ...string) {
		for _, name := range names {
			if name != "default" && name != "default-pool" {
				items = append(items, kind+" "+name)
			}
		}
	}
	w.cloud.With(func(state *emulator.State) {
		add("VPC", slices.Collect(maps.Keys(state.VPCs))...)
		add("subnet", slices.Collect(maps.Keys(state.Subnets))...)
		add("firewall rule", slices.Collect(maps.Keys(state.Firewalls))...)
		add("workload policy", slices.Collect(maps.Keys(state.Policies))...)
		for _, pool := range state.Cluster.NodePools {
			add("node pool", pool.Name)
		}
	})
	for _, network := range listOf(w, &networkv1.NetworkList{}).Items {
		add("Network", network.Name)
	}
	for _, set := range listOf(w, &networkv1.GKENetworkParamSetList{}).Items {
		add("GKENetworkParamSet", set.Name)
	}
	slices.Sort(items)
	return items
}

func (w *world) site(pool *v1alpha1.GPUPool) plan.ClusterPool {
	resolved, err := plan.New(pool, w.pools.Table)
	require.NoError(w, err)
	return plan.ClusterPool{Pool: resolved, Cluster: clusterID}
}

// planned is the inventory of a pool that is built.
func (w *world) planned(pool *v1alpha1.GPUPool) (items []string) {
	site := w.site(pool)
	if site.MakesNetworks() {
		for _, r := range (&vpcs{wanted: site.VPCs(netip.MustParsePrefix("10.0.0.0/16"))}).resources() {
			items = append(items, cloud.Describe(r))
		}
		for _, nic := range site.NICs {
			items = append(items, "Network "+nic.Network, "GKENetworkParamSet "+nic.Network)
		}
	}
	if policy := site.Policy(); policy != nil {
		items = append(items, cloud.Describe(policy))
	}
	if !pool.Spec.NetworksOnly {
		items = append(items, "node pool "+site.NodePoolName())
	}
	slices.Sort(items)
	return items
}

// nodePool returns a copy of a GPUPool's, after an admin's edit of it if one is given.
func (w *world) nodePool(pool *v1alpha1.GPUPool, edits ...func(*containerpb.NodePool)) (found *containerpb.NodePool) {
	w.cloud.With(func(state *emulator.State) {
		for _, edit := range edits {
			edit(state.NodePool("gpudirect-" + pool.Name))
		}
		found = proto.CloneOf(state.NodePool("gpudirect-" + pool.Name))
	})
	return found
}

// addNode gives a pool a node, with a pod on it if one is named.
func (w *world) addNode(pool *v1alpha1.GPUPool, name, pod string) {
	w.add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{facts.NodePoolLabel: "gpudirect-" + pool.Name}}})
	if pod != "" {
		w.add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pod}, Spec: corev1.PodSpec{NodeName: name}})
	}
}

// started counts the operations that calls started, by method and resource.
func started(calls []emulator.Call) map[string]int {
	counts := map[string]int{}
	for _, call := range calls {
		if call.Started != "" {
			counts[call.Method+" "+call.Started]++
		}
	}
	return counts
}

// recorder keeps events as "Kind/name Type Reason: message".
type recorder struct {
	mu    sync.Mutex
	lines []string
}

func (r *recorder) Eventf(regarding, _ runtime.Object, kind, reason, _, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	subject := "GPUPool/"
	if ref, ok := regarding.(*corev1.ObjectReference); ok {
		subject = ref.Kind + "/" + ref.Name
	} else {
		subject += regarding.(metav1.Object).GetName()
	}
	r.lines = append(r.lines, fmt.Sprintf("%s %s %s: %s", subject, kind, reason, fmt.Sprintf(format, args...)))
}

func (r *recorder) with(text string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return list.Filter(r.lines, func(line string) bool { return strings.Contains(line, text) })
}
