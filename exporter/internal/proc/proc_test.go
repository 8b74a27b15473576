package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const uid = "0a1b2c3d-1111-2222-3333-444455556666"

var id, innerID = strings.Repeat("ab", 32), strings.Repeat("cd", 32)

func TestParseCgroup(t *testing.T) {
	host, container := Cgroup{Host: true}, Cgroup{PodUID: uid, ContainerIDs: []string{id}}
	staticUID := strings.ReplaceAll(uid, "-", "")
	for text, want := range map[string]Cgroup{
		"0::/kubepods.slice/kubepods-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/docker-" + id + ".scope": container,
		"2:cpu:/kubepods/pod" + uid + "/" + id + "\n1:rdma:/\n0::/kubepods/pod" + uid + "/" + id:                 container,
		"0::/../../pod" + staticUID + "/" + id:                     {PodUID: staticUID, ContainerIDs: []string{id}},
		"0::/kubepods/pod" + uid + "/" + id + "/docker/" + innerID: {PodUID: uid, ContainerIDs: []string{id, innerID}},
		"1:cpu:/docker/" + id + "/k8s.io/" + innerID:               {ContainerIDs: []string{id, innerID}},
		"0::/k8s.io/" + id: {ContainerIDs: []string{id}},
		"0::/../../../../system.slice/docker-" + id + ".scope": {ContainerIDs: []string{id}, Host: true},
		"0::/system.slice/nvidia-persistenced.service":         host,
		"0::/../../..": host,
		"0::/system.slice/tripod" + uid + ".service": host,
		"0::/kubepods/unheard-of":                    {},
		"":                                           {},
		"garbage":                                    {},
	} {
		assert.Equal(t, want, parseCgroup(text), text)
	}
}

func write(t *testing.T, root, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(content+"\n"), 0o600))
}

// realProcess gives PID 100 the kernel's own comm of a new process, and a cgroup with the container ID.
func realProcess(t *testing.T, root, containerID string) (kill func()) {
	if runtime.GOOS != "linux" {
		t.Skip("this needs procfs")
	}
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, cmd.Start())
	require.NoError(t, os.RemoveAll(root+"/100"))
	write(t, root, "100/cgroup", "0::/k8s.io/"+containerID)
	require.NoError(t, os.Symlink(fmt.Sprintf("/proc/%d/comm", cmd.Process.Pid), root+"/100/comm"))
	return func() {
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
	}
}

func TestAReusedPIDIsNoticedAtOnce(t *testing.T) {
	root := t.TempDir()
	table := NewTable(root, false)
	filesLeft := table.filesLeft
	for _, containerID := range []string{id, innerID} {
		kill := realProcess(t, root, containerID)
		assert.Equal(t, []string{containerID}, table.Lookup(100).Cgroup.ContainerIDs)
		assert.Equal(t, filesLeft-1, table.filesLeft, "one file is kept open")
		table.Sweep()
		kill()
	}
	table.Sweep()
	assert.Equal(t, filesLeft, table.filesLeft, "it is closed once the process is off the GPU")
	assert.Nil(t, table.Lookup(101))
}

func TestAMovedProcessIsNoticed(t *testing.T) {
	for filesLeft, passes := range map[int]int{1: recheckEvery, 0: 1} {
		root := t.TempDir()
		table := NewTable(root, true)
		table.filesLeft = filesLeft
		defer realProcess(t, root, id)()
		process := table.Lookup(100)
		write(t, root, "100/cgroup", strings.Repeat("1:cpu:/\n", 1000)+"0::/k8s.io/"+innerID)
		for range passes {
			table.Sweep()
			process = table.Lookup(100)
		}
		assert.Equal(t, []string{innerID}, process.Cgroup.ContainerIDs, "with %d files to spare", filesLeft)
		assert.Equal(t, "sleep", process.Name)
	}
}

func TestIsolationTakesEvidence(t *testing.T) {
	us := fmt.Sprint(os.Getpid())
	for _, c := range []struct {
		name, self, initName, initCgroup string
		inPod                            bool
		want                             string
	}{
		{"nothing can be read", "", "", "", true, ""},
		{"a node", us, "systemd", "0::/../../init.scope", true, ""},
		{"a node that is another cluster's pod", us, "systemd", "0::/kubepods/pod" + uid + "/" + innerID, true, ""},
		{"a machine with one cgroup", us, "init", "0::/", false, ""},
		{"a plain container", "1", "gpudirect-expor", "0::/", true, "the exporter is PID 1"},
		{"a wrapper", us, "tini", "0::/", true, "own container"},
		{"a shared namespace", us, "pause", "0::/../sandbox", true, "pause"},
		{"a pod's container", us, "sh", "0::/../" + id, true, "in a pod"},
		{"the node's /proc mounted", us + "0", "systemd", "0::/init.scope", true, "another PID namespace"},
	} {
		root := t.TempDir()
		if c.self != "" {
			write(t, root, "1/comm", c.initName)
			write(t, root, "1/cgroup", c.initCgroup)
			write(t, root, c.self+"/cgroup", "0::/")
			require.NoError(t, os.Symlink(c.self, root+"/self"))
		}
		table := NewTable(root, false)
		table.isProcfs = true
		got := table.PIDIsolation(c.inPod, func(c *Cgroup) bool { return len(c.ContainerIDs) > 0 && c.ContainerIDs[0] == id })
		assert.Contains(t, got, c.want, c.name)
		assert.Equal(t, c.want == "", got == "", "%s: %s", c.name, got)
	}
}

// FuzzCgroup holds that a container, which can name cgroups below its own, cannot pass for the host or for another.
func FuzzCgroup(f *testing.F) {
	for _, below := range []string{"", "docker/" + innerID, "kubepods/pod" + strings.Repeat("1", 32) + "/" + innerID, "system.slice/x:y"} {
		f.Add(below)
	}
	f.Fuzz(func(t *testing.T, below string) {
		parseCgroup(below)
		// The kernel allows no line break in a cgroup's name.
		c := parseCgroup("0::/kubepods/pod" + uid + "/" + id + "/" + strings.ReplaceAll(below, "\n", "") + "\n")
		require.False(t, c.Host)
		require.Equal(t, uid, c.PodUID)
		require.Equal(t, id, c.ContainerIDs[0])
	})
}
