package top

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzScrape holds that whatever is taken for an exporter's answer can be shown, and cannot steer the terminal.
func FuzzScrape(f *testing.F) {
	for _, value := range []string{"1e9", "0", "-1", "NaN", "+Inf"} {
		var text strings.Builder
		for name := range strings.FieldsSeq(`gpu_exporter_problem gpu_device_info gpu_device_memory_total_bytes gpu_device_memory_used_bytes
			gpu_device_utilization_ratio gpu_pod_memory_used_bytes gpu_pod_sm_utilization_ratio gpu_pod_requested_gpus
			gpu_pod_nic_receive_bytes_per_second gpu_pod_daemon_info gpu_device_fault gpu_pod_device_fault`) {
			fmt.Fprintf(&text, "# TYPE %s gauge\n%[1]s{gpu=\"0\",namespace=\"n\",pod=\"p\",model=\"\x1b[2J\",fault=\"\x1b[H\"} %s\n", name, value)
		}
		f.Add(text.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parse([]byte(text))
		if err != nil {
			return
		}
		var report Report
		report.add("node", s, nil)
		report.sort()
		var table strings.Builder
		report.WriteTable(&table)
		require.NotContains(t, table.String(), "\x1b")
		_, err = json.Marshal(report)
		require.NoError(t, err)
	})
}
