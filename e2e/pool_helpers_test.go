package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// gkeSandbox is a sandbox for tests of GPUPools, with quick operations.
type gkeSandbox struct {
	*sandbox.Sandbox
}

// impatient makes retries that take minutes take a moment.
var impatient = []string{"--set", "provisioner.resyncInterval=500ms"}

func newGKE(t *testing.T, opts sandbox.Options) gkeSandbox {
	t.Helper()
	parallel(t, slots)
	if opts.Cloud.OperationTime == 0 {
		opts.Cloud.OperationTime = 20 * time.Millisecond
	}
	return gkeSandbox{ownSandbox(t, opts)}
}

// newPool returns an A3 Mega pool in us-central1-a, with the entries of a YAML mapping laid over its spec.
func newPool(t *testing.T, name, spec string) *v1alpha1.GPUPool {
	t.Helper()
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.GPUPoolSpec{MachineType: "a3-mega", Zone: "us-central1-a", MaxNodes: 2}}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pool.Spec))
	return pool
}

func (s gkeSandbox) createPool(t *testing.T, name, spec string) *v1alpha1.GPUPool {
	t.Helper()
	pool := newPool(t, name, spec)
	require.NoError(t, s.Client.Create(t.Context(), pool))
	return pool
}

func (s gkeSandbox) patchSpec(t *testing.T, pool *v1alpha1.GPUPool, spec string) error {
	patch, err := yaml.YAMLToJSON([]byte("spec: {" + spec + "}"))
	require.NoError(t, err)
	return s.Client.Patch(t.Context(), pool, client.RawPatch(types.MergePatchType, patch))
}

// awaitCondition waits for text in a condition, which is read as "True Reason: message".
func (s gkeSandbox) awaitCondition(t *testing.T, pool *v1alpha1.GPUPool, condition string, texts ...string) {
	t.Helper()
	await(t, fmt.Sprintf("%s of %s to say %q", condition, pool.Name, texts), func(ctx context.Context) error {
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil {
			return err
		}
		c := meta.FindStatusCondition(pool.Status.Conditions, condition)
		if c == nil || c.ObservedGeneration != pool.Generation {
			return errors.New("it is absent or out of date")
		}
		got := fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) }) {
			return fmt.Errorf("it says %s", got)
		}
		return nil
	})
}

func (s gkeSandbox) awaitState(t *testing.T, pool *v1alpha1.GPUPool, texts ...string) {
	t.Helper()
	s.awaitCondition(t, pool, v1alpha1.ReadyCondition, texts...)
}

func (s gkeSandbox) awaitReady(t *testing.T, pool *v1alpha1.GPUPool) {
	t.Helper()
	s.awaitState(t, pool, "True Ready:")
}

func (s gkeSandbox) isGone(ctx context.Context, object client.Object) error {
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
		return errors.Join(err, fmt.Errorf("it is still there: %+v", object))
	}
	return nil
}

func (s gkeSandbox) deletePool(t *testing.T, pool *v1alpha1.GPUPool) {
	t.Helper()
	await(t, "the finalizer", func(ctx context.Context) error {
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil || (len(pool.Finalizers) > 0) == (pool.Spec.DeletionPolicy == "Delete") {
			return err
		}
		return errors.New("it does not follow deletionPolicy")
	})
	require.NoError(t, s.Client.Delete(t.Context(), pool))
	await(t, pool.Name+" to go", func(ctx context.Context) error { return s.isGone(ctx, pool) })
}

// awaitPod returns once a pod has run to its end.
func (s gkeSandbox) awaitPod(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	await(t, "pod "+pod.Name+" to finish", func(ctx context.Context) error {
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil || pod.Status.Phase == corev1.PodSucceeded {
			return err
		}
		return fmt.Errorf("its gates are %v, and its conditions %v", pod.Spec.SchedulingGates, pod.Status.Conditions)
	})
}

func (s gkeSandbox) awaitEvent(t *testing.T, object client.Object, text string) {
	t.Helper()
	await(t, "an event that says "+text, func(ctx context.Context) error {
		var events corev1.EventList
		err := s.Client.List(ctx, &events, client.MatchingFields{"involvedObject.uid": string(object.GetUID())})
		if slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Reason+": "+e.Message, text) }) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("none of %d does", len(events.Items)))
	})
}

// cloudInventory lists what Google Cloud holds, beyond what the cluster began with.
func (s gkeSandbox) cloudInventory() (items []string) {
	s.Cloud.With(func(state *emulator.State) {
		add := func(kind string, names ...string) {
			for _, name := range names {
				if name != "default" && name != "default-pool" {
					items = append(items, kind+" "+name)
				}
			}
		}
		add("VPC", slices.Collect(maps.Keys(state.VPCs))...)
		add("subnet", slices.Collect(maps.Keys(state.Subnets))...)
		add("firewall rule", slices.Collect(maps.Keys(state.Firewalls))...)
		add("workload policy", slices.Collect(maps.Keys(state.Policies))...)
		for _, pool := range state.Cluster.NodePools {
			add("node pool", pool.Name)
		}
	})
	slices.Sort(items)
	return items
}

// inventory adds the cluster's Networks and parameter sets.
func (s gkeSandbox) inventory(t *testing.T) []string {
	items := s.cloudInventory()
	var networks networkv1.NetworkList
	var sets networkv1.GKENetworkParamSetList
	require.NoError(t, errors.Join(s.Client.List(t.Context(), &networks), s.Client.List(t.Context(), &sets)))
	for _, network := range networks.Items {
		items = append(items, "Network "+network.Name)
	}
	for _, set := range sets.Items {
		items = append(items, "GKENetworkParamSet "+set.Name)
	}
	slices.Sort(items)
	return items
}

// inventoryOf is the part of the inventory that has a pool's name.
func (s gkeSandbox) inventoryOf(t *testing.T, pool *v1alpha1.GPUPool) []string {
	named := regexp.MustCompile(` (gpudirect-([0-9a-f]{6}-)?)?` + pool.Name + `(-(gpu-\d|rdma|rdma-\d|gvnic|policy))?$`)
	return slices.DeleteFunc(s.inventory(t), func(item string) bool { return !named.MatchString(item) })
}

// planned is the inventory that `gpudirect plan` promises for a pool.
func (s gkeSandbox) planned(t *testing.T, pool *v1alpha1.GPUPool) (items []string) {
	for _, r := range s.plan(t, pool).Resources {
		items = append(items, r.Kind+" "+r.Name)
	}
	slices.Sort(items)
	return items
}

// fileOf returns a pool as its admin has it in a file.
func fileOf(t *testing.T, pool *v1alpha1.GPUPool) string {
	return string(marshal(t, v1alpha1.GPUPool{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUPool"}, ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Spec: pool.Spec,
	}))
}

func (s gkeSandbox) plan(t *testing.T, pool *v1alpha1.GPUPool) gke.Plan {
	out, stderr, err := runProgram(t, s.Sandbox, fileOf(t, pool), "gpudirect", "plan", "-f", "-", "-o", "json",
		"--cluster-location=us-central1", "--cluster-name="+emulator.ClusterName)
	require.NoError(t, err, stderr)
	return unmarshal[[]gke.Plan](t, []byte(out))[0]
}

// nudge has the provisioner try again at once.
func (s gkeSandbox) nudge(t *testing.T, pool *v1alpha1.GPUPool) {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"retry": %q}}}`, time.Now())
	require.NoError(t, s.Client.Patch(t.Context(), pool, client.RawPatch(types.MergePatchType, patch)))
}

// failing answers every request to one method with a fault.
func failing(method string, fault *emulator.Fault) func(string) *emulator.Fault {
	return func(m string) *emulator.Fault {
		if m == method {
			return fault
		}
		return nil
	}
}
