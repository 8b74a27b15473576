package decide

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// ClaimedDevices is what Kueue counts in a pod's claims, of the DeviceClasses that we know.
type ClaimedDevices struct {
	// Devices has the number of each class.
	Devices map[string]int64
	// Unsupported describes the claims with which Kueue admits no Workload.
	Unsupported []string
}

// CountClaimedDevices reads a pod's claims.
func CountClaimedDevices(own []corev1.PodResourceClaim, cluster *facts.Cluster) ClaimedDevices {
	c := ClaimedDevices{Devices: map[string]int64{}}
	for _, claim := range own {
		unsupported := func(why string) { c.Unsupported = append(c.Unsupported, "claim "+text.Quote(claim.Name)+" "+why) }
		summary, _ := summarizeClaim(cluster, claim)
		switch {
		case claim.ResourceClaimName != nil:
			unsupported("names a ResourceClaim")
		case summary.gpus.All || summary.nics == facts.AllNICs:
			unsupported("has allocationMode: All")
		case summary.gpus.Alternatives:
			unsupported("has firstAvailable")
		case summary.gpus.Count > 0 || summary.nics > 0:
			c.Devices[facts.GPUDeviceClass] += summary.gpus.Count
			c.Devices[facts.RDMADeviceClass] += int64(summary.nics)
		case (summary.fromNVIDIA && !summary.gpus.MIG) || claim.Name == channelClaim:
			c.Devices[facts.ChannelDeviceClass]++
		}
	}
	maps.DeleteFunc(c.Devices, func(_ string, count int64) bool { return count == 0 })
	return c
}

// addedClaimsWarning is for a pod that Kueue will see with the claims of its plan. It is nil if the plan adds none.
func addedClaimsWarning(pod *facts.Pod, plan *Plan) *finding.Finding {
	var classes []string
	isNew := func(claim *corev1.PodResourceClaim) bool {
		return claim != nil && !slices.ContainsFunc(pod.Spec.ResourceClaims, func(own corev1.PodResourceClaim) bool {
			return own.Name == claim.Name && facts.TemplateName(own) == facts.TemplateName(*claim)
		})
	}
	if isNew(plan.NICs.Value.Claim) {
		classes = append(classes, facts.RDMADeviceClass)
	}
	if isNew(plan.Channel.Value.Claim) {
		classes = append(classes, facts.ChannelDeviceClass)
	}
	if len(classes) == 0 {
		return nil
	}
	return finding.ClaimQueued.Cause("the pod now claims %s, and from 0.18 Kueue admits it only with a mapping and a quota for that", strings.Join(classes, " and ")).
		Fix("`gpudirect check -f` prints any that are missing")
}
