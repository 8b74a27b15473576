package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

func TestEventsAreForgottenAndTheDamageIsNot(t *testing.T) {
	var h History
	start, first, next := time.Now(), Pod{"team", "first"}, Pod{"team", "next"}
	h.Update(start, &gpu.GPU{Health: gpu.Health{Xids: map[gpu.Xid]uint64{}, NVLinkRecoveries: new(uint64(5))}}, []User{{Pod: first}, {Pod: first}})

	sick := &gpu.GPU{Health: gpu.Health{Xids: map[gpu.Xid]uint64{{Code: 119}: 1}, NVLinkRecoveries: new(uint64(6))}}
	h.Update(start, sick, nil)
	status := h.Update(start.Add(Retention), sick, nil)
	assert.Equal(t, map[PodFault]bool{{first, Xid}: true, {first, NVLinkErrors}: true}, status.AffectedPods)
	assert.Equal(t, map[PodXid]uint64{{first, 119}: 1}, status.PodXids)

	status = h.Update(start.Add(Retention+time.Second), sick, []User{{Pod: next}})
	assert.Equal(t, map[Fault]bool{Unreadable: false, Xid: true, NVLinkErrors: false}, status.Faults)
	assert.Equal(t, map[PodFault]bool{{next, Xid}: true}, status.AffectedPods)
	assert.Empty(t, status.PodXids)
}

func TestXidsAddUpAcrossARestartOfNVML(t *testing.T) {
	var h History
	var status Status
	for _, count := range []uint64{3, 3, 1, 2} {
		status = h.Update(time.Now(), &gpu.GPU{Health: gpu.Health{Xids: map[gpu.Xid]uint64{{Code: 13}: count}}}, nil)
	}
	assert.Equal(t, map[uint64]uint64{13: 5}, status.Xids)
}
