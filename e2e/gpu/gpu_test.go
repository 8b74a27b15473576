//go:build gpu

// Package gpu checks the exporter on real hardware. Its binary needs only the driver and nvidia-smi: the exporter
// is linked in, and the pods and their cgroups are made up.
package gpu

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/promtext"
	"github.com/gpudirect/gpudirect/exporter"
)

const (
	mib = 1 << 20
	// slack allows for nvidia-smi's rounding, and for the page tables of an allocation.
	slack = 8 * mib
)

func TestTheExporterAgreesWithNvidiaSMI(t *testing.T) {
	uuids, err := smi("--query-gpu=uuid")
	if err != nil || len(uuids) == 0 {
		t.Skipf("There is no GPU here, so nothing was checked: nvidia-smi lists none (%v). Copy this program to a machine with one.", err)
	}
	uuid := uuids[0][0]
	machine, err := fakegpu.New(t.TempDir())
	require.NoError(t, err)
	amounts := map[string]int{"small": 256 * mib, "large": 768 * mib}
	holders, pids := map[string]holder{}, map[string]int{}
	var pods []corev1.Pod
	for name := range amounts {
		before := processes(t, uuid)
		holders[name] = startHolder(t, uuid)
		pod := corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "test", Name: name, UID: types.UID(fmt.Sprintf("%032d", len(pods)))},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
		}
		pods = append(pods, pod)
		// In a container, the driver may know the process by another PID than we do.
		for pid := range processes(t, uuid) {
			if _, old := before[pid]; !old {
				require.Zero(t, pids[name], "another process has started on %s; run this while it is quiet", uuid)
				pids[name] = pid
				require.NoError(t, machine.StartProcess(pid, name, fakegpu.Cgroup(&pod, strings.Repeat("a", 64))))
			}
		}
		require.NotZero(t, pids[name], "nvidia-smi does not list our process; in a container, share the host's PID namespace")
	}

	scrape := startExporter(t, machine, pods)
	before := scrape().Sum("gpu_pod_memory_used_bytes", "pod")
	for name, bytes := range amounts {
		holders[name].allocate(t, bytes)
	}
	s, theirs := scrape(), processes(t, uuid)
	ours := s.Sum("gpu_pod_memory_used_bytes", "pod")
	for name, bytes := range amounts {
		t.Logf("%s: we say %.0f MiB, up by %.0f; nvidia-smi says %.0f", name, ours[name]/mib, (ours[name]-before[name])/mib, theirs[pids[name]]/mib)
		assert.InDelta(t, bytes, ours[name]-before[name], slack, "%s, against what it allocated", name)
		assert.InDelta(t, theirs[pids[name]], ours[name], mib, "%s, against nvidia-smi", name)
	}
	memory := func(kind string) float64 { return s.Sum("gpu_device_memory_"+kind+"_bytes", "uuid")[uuid] }
	for _, kind := range []string{"total", "used"} {
		rows, err := smi("--id="+uuid, "--query-gpu=memory."+kind)
		require.NoError(t, err)
		assert.InDelta(t, mebibytes(t, rows[0][0]), memory(kind), slack, "%s memory, against nvidia-smi", kind)
	}
	assert.InDelta(t, memory("used"), ours["small"]+ours["large"]+memory("host")+memory("unattributed"), 0, "the parts, against the whole")
	checkHealth(t, s, uuid)
}

// checkHealth cannot make a GPU sick. It checks that each value can be read, and compares the one that is a count.
func checkHealth(t *testing.T, s promtext.Scrape, uuid string) {
	faults := s.Sum("gpu_device_fault", "uuid", "fault")
	t.Logf("faults: %v; NVLinks up: %v", faults, s.Sum("gpu_device_nvlinks_up", "uuid"))
	assert.Contains(t, faults, uuid+" xid", "NVML took no subscription to Xid errors")
	failed := s.Sum("gpu_exporter_read_errors_total", "value")
	for _, value := range []string{"xid_errors", "ecc_errors", "remapped_rows", "clock_reasons", "recovery_action", "nvlinks"} {
		assert.NotContains(t, failed, value, "%v", s.Sum("gpu_exporter_read_errors_total", "value", "reason"))
	}
	rows, err := smi("--id="+uuid, "--query-gpu=ecc.errors.uncorrected.volatile.total")
	require.NoError(t, err)
	ours, exported := s.Sum("gpu_device_uncorrected_ecc_errors_total", "uuid")[uuid]
	if theirs, err := strconv.ParseFloat(rows[0][0], 64); err != nil {
		assert.False(t, exported, "nvidia-smi has no count of ECC errors, but %s", rows[0][0])
	} else if assert.True(t, exported, "nvidia-smi has a count of ECC errors") {
		assert.InDelta(t, theirs, ours, 0, "ECC errors, against nvidia-smi")
	}
}

// smi returns the rows of a query.
func smi(args ...string) (rows [][]string, _ error) {
	out, err := exec.Command("nvidia-smi", append(args, "--format=csv,noheader,nounits")...).Output()
	for line := range strings.Lines(string(out)) {
		rows = append(rows, strings.Split(strings.TrimSpace(line), ", "))
	}
	return rows, err
}

// processes returns the bytes that nvidia-smi gives each PID.
func processes(t *testing.T, uuid string) map[int]float64 {
	rows, err := smi("--id="+uuid, "--query-compute-apps=pid,used_memory")
	require.NoError(t, err)
	bytes := map[int]float64{}
	for _, row := range rows {
		require.Len(t, row, 2)
		pid, err := strconv.Atoi(row[0])
		require.NoError(t, err)
		bytes[pid] = mebibytes(t, row[1])
	}
	return bytes
}

func mebibytes(t *testing.T, text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err, "nvidia-smi has no amount to compare with")
	return value * mib
}

func startExporter(t *testing.T, machine *fakegpu.Machine, pods []corev1.Pod) (scrape func() promtext.Scrape) {
	apiServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		case query.Has("watch"):
			<-r.Context().Done()
		default:
			list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: pods}
			assert.NoError(t, json.NewEncoder(w).Encode(list))
		}
	}))
	t.Cleanup(apiServer.Close)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	ended := make(chan error, 1)
	go func() {
		ended <- exporter.Run(t.Context(), exporter.Options{
			Listen: free.Addr().String(), NodeName: "test", NVMLTimeout: time.Minute, HostRoot: "/", ProcRoot: machine.ProcRoot(),
			Cluster: &rest.Config{Host: apiServer.URL}, Log: slog.Default(),
		})
	}()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return func() promtext.Scrape {
		var s promtext.Scrape
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			response, err := http.Get("http://" + free.Addr().String() + "/metrics")
			require.NoError(t, err)
			defer response.Body.Close()
			s, err = promtext.Parse(response.Body)
			require.NoError(t, err)
		}, 2*time.Minute, 100*time.Millisecond)
		return s
	}
}
