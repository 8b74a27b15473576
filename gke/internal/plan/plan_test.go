package plan

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/machineconfig"
)

func newPlan(t *testing.T, name, spec string) (*Pool, error) {
	t.Helper()
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.GPUPoolSpec{MachineType: "a3-mega", Zone: "us-central1-a", MaxNodes: 2}}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pool.Spec))
	return New(pool, table)
}

// A later release finds what this one built by these strings.
func TestNamesAndMarksAreStable(t *testing.T) {
	p, err := newPlan(t, "a4x", "machineType: a4x, capacity: Reservation, reservation: r")
	require.NoError(t, err)
	site := ClusterPool{p, cloud.ClusterID{Project: "p", Location: "us-central1", Name: "training"}}
	rdma := site.VPCs(netip.MustParsePrefix("192.168.0.0/19"))[1]
	assert.Equal(t, "gpudirect-73b760-a4x-rdma", rdma.Network.GetName())
	assert.Equal(t, "gpudirect-73b760-a4x-rdma-3", rdma.Subnets[3].GetName())
	assert.Equal(t, "192.168.16.0/22", rdma.Subnets[3].GetIpCidrRange())
	assert.Equal(t, "gpudirect-73b760-a4x-policy", site.Policy().GetName())
	assert.Equal(t, "gpudirect.dev/owner=us-central1/training/a4x", rdma.Network.GetDescription())
	assert.Equal(t, map[string]string{"gpudirect-owner": "a4x"}, site.NodePool(nil, nil).GetConfig().GetResourceLabels())
	assert.Equal(t, metav1.ObjectMeta{Name: "a4x-gvnic", Labels: map[string]string{"gpudirect.dev/owner": "a4x"}}, p.Network(p.NICs[0]).ObjectMeta)

	site.Cluster.Name = "training-2"
	assert.False(t, site.Owns(rdma.Network))
}

func TestTheLongestNameFitsEveryLimit(t *testing.T) {
	p, err := newPlan(t, "abcdefghijklmnopqrstuvwxyzabc", "machineType: a4")
	require.NoError(t, err)
	site := ClusterPool{p, cloud.ClusterID{Location: "l", Name: "n"}}
	assert.Len(t, p.NodePoolName(), 39)
	assert.LessOrEqual(t, len(p.NICs[8].Network), 41)
	assert.LessOrEqual(t, len(site.Attachments()[8].Subnet), 63)
}

func TestASpecThatCannotWork(t *testing.T) {
	for spec, want := range map[string]string{
		"machineType: a4x": "only by reservation",
		"machineType: a4x, capacity: Reservation, reservation: r, maxNodes: 19": "at most 18 nodes",
		"machineType: t4":                                                      "is a family",
		"machineType: n1-standard-8":                                           "gpusPerNode must be one of [1 2 4]",
		"gpusPerNode: 4":                                                       "always has 8 GPUs",
		"machineType: g2-standard-4, networksOnly: true":                       "has no GPU NICs",
		"machineType: a4, networks: [a, b, c, d, e, f, g, h]":                  "needs 9: the second gVNIC's",
		"machineType: a3-high, networks: [a, b, c, a]":                         `"a" cannot be used`,
		"addressRange: 10.0.0.1/16":                                            "no host bits",
		"addressRange: 10.0.0.0/24, maxNodes: 28":                              "give a /23 or larger",
		"minNodes: 3":                                                          "minNodes is above",
		"minNodes: 1, capacity: FlexStart":                                     "come only when pods ask",
		"machineType: a4x, capacity: Reservation, reservation: r, minNodes: 1": "all its nodes or none",
		"networksOnly: true, nodes: {secureBoot: false}":                       "makes no nodes",
		"capacity: Queued, nodes: {compactPlacement: true}":                    "no compact placement for Queued",
		"capacity: FlexStart, nodes: {compactPlacement: true}":                 "no compact placement for FlexStart",
		"maxNodes: 97, nodes: {compactPlacement: true}":                        "at most 96 nodes",
		"machineType: a4, nodes: {bootDisk: {type: pd-ssd}}":                   "boots only from hyperdisk-balanced",
		"nodes: {localSSDs: {count: 2}}":                                       "always has 16 local SSDs",
		"machineType: a3-megagpu-8g-nolssd, nodes: {localSSDs: {raw: true}}":   "has no local SSDs",
		"nodes: {version: 1.29.1-gke.1}":                                       "set spec.nodes.version to 1.30.4-gke.1129000 or later",
		"nodes: {labels: {node.kubernetes.io/x: a}}":                           "is for Kubernetes or GKE to set",
		"nodes: {resourceLabels: {Team: a}}":                                   "only lower-case letters",
		"nodes: {resourceLabels: {gpudirect-owner: a}}":                        "is gpudirect's mark",
		"capacity: spot":                                                       "must be one of",
		"taints: [{key: 'a b', effect: NoSchedule}]":                           "is not a taint",
	} {
		_, err := newPlan(t, "p", spec)
		assert.ErrorContains(t, err, want)
	}
}

func TestGKEVersions(t *testing.T) {
	tcpx := []string{"1.30.0-gke.0", "1.34.5-gke.1153000", "1.35.2-gke.1485000"}
	for have, want := range map[string]string{
		"1.29.9-gke.1": tcpx[0], "1.30.0-gke.1": "", "1.33.1-gke.1": "", "1.34.4-gke.9000000": tcpx[1], "1.34.5-gke.999": tcpx[1],
		"1.34.5-gke.1153000": "", "1.35.0-gke.1": tcpx[2], "1.36.0-gke.1": "",
	} {
		assert.Equal(t, want, machineconfig.NeededVersion(have, tcpx...), have)
	}
}
