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
	s.cloud.With(func(state *emulator.State) { cluster = proto.CloneOf(state.Cluster) })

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
		// A queued pool grows only for a ProvisioningRequest.
		grows := pool.Status == containerpb.NodePool_RUNNING && pool.GetAutoscaling().GetEnabled() && !pool.GetQueuedProvisioning().GetEnabled()
		if !grows || booting[pool.Name] || size[pool.Name] >= pool.Autoscaling.TotalMaxNodeCount {
			continue
		}
		node := nodeOf(pool, fmt.Sprint("gke-", pool.Name, "-", size[pool.Name]), sets.Items)
		if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return isUnschedulable(&pod) && fits(&pod, node) }) {
			errs = append(errs, client.IgnoreAlreadyExists(s.Create(ctx, node)))
		}
	}
	return errors.Join(errs...)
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
