package preview

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// kueueConfiguration is where Kueue's manifest and its chart put it.
var kueueConfiguration = client.ObjectKey{Namespace: "kueue-system", Name: "kueue-manager-config"}

// suggestedNames are the resources under which we propose to count each DeviceClass.
var suggestedNames = map[string]string{facts.GPUDeviceClass: "claimed-gpus", facts.RDMADeviceClass: "rdma-nics", facts.ChannelDeviceClass: "nvlink-channels"}

// deviceMappings has the resource under which Kueue counts each DeviceClass. It is nil if that cannot be read.
type deviceMappings map[string]string

func readDeviceMappings(ctx context.Context, cluster *live.Snapshot) deviceMappings {
	var file corev1.ConfigMap
	var configuration struct {
		Resources struct {
			DeviceClassMappings []struct {
				Name             string   `json:"name"`
				DeviceClassNames []string `json:"deviceClassNames"`
			} `json:"deviceClassMappings"`
		} `json:"resources"`
	}
	if cluster == nil || cluster.Get(ctx, kueueConfiguration, &file) != nil || yaml.Unmarshal([]byte(file.Data["controller_manager_config.yaml"]), &configuration) != nil {
		return nil
	}
	mappings := deviceMappings{}
	for _, mapping := range configuration.Resources.DeviceClassMappings {
		for _, class := range mapping.DeviceClassNames {
			mappings[class] = mapping.Name
		}
	}
	return mappings
}

// checkClaims judges the claims of the pod that Kueue sees, and returns the resources that it is known to count them as.
func (p *Pod) checkClaims(counted *corev1.Pod, read func() deviceMappings) (resources []string) {
	if len(counted.Spec.ResourceClaims) == 0 {
		return nil
	}
	claimed, mappings, findings := decide.CountClaimedDevices(counted.Spec.ResourceClaims, &p.Facts), read(), &p.Queuing.Findings
	// Before 0.18, Kueue ignores claims unless it is told otherwise, and a mapping shows that it does not.
	code, since := finding.ClaimMayNotQueue, "from 0.18 "
	if len(mappings) > 0 {
		code, since = finding.ClaimCannotQueue, ""
	}
	if len(claimed.Unsupported) > 0 {
		findings.Add(code.Cause("%s, with which %sKueue admits no workload", text.List(claimed.Unsupported, 3), since).Fix("claim an exact count from a ResourceClaimTemplate"))
	}
	var unmapped, entries, quotas []string
	for _, class := range list.SortedKeys(claimed.Devices) {
		if name, isMapped := mappings[class]; isMapped {
			resources = append(resources, name)
			continue
		}
		unmapped = append(unmapped, class)
		entries = append(entries, fmt.Sprintf("{name: %s, deviceClassNames: [%s]}", suggestedNames[class], class))
		quotas = append(quotas, fmt.Sprintf("{name: %s, nominalQuota: %d}", suggestedNames[class], claimed.Devices[class]*p.Count()))
	}
	if len(unmapped) > 0 {
		state := "which its configuration lacks"
		if mappings == nil {
			state = "and ConfigMap " + kueueConfiguration.String() + " could not be read"
		}
		findings.Add(code.Cause("the pod claims %s, for which %sKueue needs a mapping, %s", strings.Join(unmapped, " and "), since, state).
			Fix("give Kueue's configuration resources.deviceClassMappings: [%s], and restart it; then add each name to the ClusterQueue's coveredResources, with at least the quota [%s]",
				strings.Join(entries, ", "), strings.Join(quotas, ", ")))
	}
	return resources
}
