package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/gke/emulator"
)

// autoscaledLabel tells the autoscaler's nodes from those that a test made.
const autoscaledLabel = "sandbox.invalid/autoscaled"

// autoscale adds a node to each pool that an unschedulable pod would fit, and removes the nodes of pools
// that are gone. Like GKE's, it ignores gated pods. It never scales down.
func (s *Simulation) autoscale(ctx context.Context) error {
	var pods corev1.PodList
	var nodes corev1.NodeList
	var sets networkv1.GKENetworkParamSetList
	err := errors.Join(s.cache.List(ctx, &pods, client.UnsafeDisableDeepCopy), s.cache.List(ctx, &nodes, client.HasLabels{autoscaledLabel}), s.cache.List(ctx, &sets))
	if err != nil {
		return err
	}
	var cluster *containerpb.Cluster
	var failures map[string]string
	s.cloud.With(func(state *emulator.State) {
		cluster, failures = proto.CloneOf(state.Cluster), maps.Clone(state.ScaleUpFailures)
	})

	var errs []error
	size, booting := map[string]int32{}, map[string]bool{}
	for _, node := range nodes.Items {
		name := node.Labels[nodePoolLabel]
		size[name]++
		booting[name] = booting[name] || isBooting(&node)
		if !slices.ContainsFunc(cluster.NodePools, func(p *containerpb.NodePool) bool { return p.Name == name }) {
			errs = append(errs, s.Delete(ctx, &node))
		}
	}
	for _, pool := range cluster.NodePools {
		a := pool.GetAutoscaling()
		isShort := size[pool.Name] < pool.InitialNodeCount
		// A queued pool grows only for a ProvisioningRequest.
		grows := a.GetEnabled() && !pool.GetQueuedProvisioning().GetEnabled() && size[pool.Name] < a.TotalMaxNodeCount+a.MaxNodeCount
		if pool.Status != containerpb.NodePool_RUNNING || booting[pool.Name] || (!grows && !isShort) {
			continue
		}
		node := nodeOf(pool, fmt.Sprint("gke-", pool.Name, "-", size[pool.Name]), sets.Items)
		at := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return isUnschedulable(&pod) && fits(&pod, node) })
		if cause := failures[pool.Name]; cause != "" && at >= 0 {
			errs = append(errs, client.IgnoreAlreadyExists(s.Create(ctx, failedScaleUp(&pods.Items[at], pool, cause))))
		} else if isShort || at >= 0 {
			errs = append(errs, client.IgnoreAlreadyExists(s.Create(ctx, node)))
		}
	}
	return errors.Join(errs...)
}

func failedScaleUp(pod *corev1.Pod, pool *containerpb.NodePool, cause string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name + ".scale-up"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedScaleUp", Source: corev1.EventSource{Component: "cluster-autoscaler"}, LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf("Node scale up in zones %s associated with this pod failed: %s. Pod is at risk of not being scheduled.", pool.Locations[0], cause),
	}
}

// nodeOf returns the node that a pool would give.
func nodeOf(pool *containerpb.NodePool, name string, sets []networkv1.GKENetworkParamSet) *corev1.Node {
	config := pool.Config
	// A pool is matched to its Networks by the exact strings.
	var networks []string
	for _, nic := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
		for _, set := range sets {
			if set.Spec.VPC == nic.Network && set.Spec.VPCSubnet == nic.Subnetwork && set.Status.NetworkName != "" {
				networks = append(networks, set.Status.NetworkName)
			}
		}
	}
	node := gkeNode(name, config.MachineType, pool.Name, shape{config.Accelerators[0].AcceleratorType, config.Accelerators[0].AcceleratorCount}, networks)
	node.Labels[autoscaledLabel], node.Labels[corev1.LabelTopologyZone] = "true", pool.Locations[0]
	maps.Copy(node.Labels, config.Labels)
	if profile := pool.GetNetworkConfig().GetAcceleratorNetworkProfile(); profile != "" {
		node.Labels["gke.networks.io/accelerator-network-profile"] = profile
	}
	if config.Spot {
		node.Labels["cloud.google.com/gke-spot"], node.Labels["cloud.google.com/gke-provisioning"] = "true", "spot"
	}
	if config.GetFlexStart() {
		node.Labels["cloud.google.com/gke-flex-start"] = "true"
	}
	for _, reservation := range config.GetReservationAffinity().GetValues() {
		reservation, _, _ = strings.Cut(reservation, "/reservationBlocks/")
		node.Labels["cloud.google.com/reservation-name"] = reservation[strings.LastIndex(reservation, "/")+1:]
	}
	effects := map[containerpb.NodeTaint_Effect]corev1.TaintEffect{
		containerpb.NodeTaint_NO_SCHEDULE:        corev1.TaintEffectNoSchedule,
		containerpb.NodeTaint_PREFER_NO_SCHEDULE: corev1.TaintEffectPreferNoSchedule,
		containerpb.NodeTaint_NO_EXECUTE:         corev1.TaintEffectNoExecute,
	}
	for _, t := range config.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: effects[t.Effect]})
	}
	return node
}

func isUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

func fits(pod *corev1.Pod, node *corev1.Node) bool {
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if amount.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, func(t *corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule
	}, false)
	return matches && !repelled
}
