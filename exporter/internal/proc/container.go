package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// searchEvery is the number of passes after which a container that had no process is looked for again.
const searchEvery = 4

// containerProcess is a process of a container, or with no PID, a search that found none.
type containerProcess struct{ pid, pass int }

// ContainerProcesses returns the directory of a process in each container that has one. It reads every process's cgroup
// only when it meets a new container, or the process that it knew has ended.
func (t *Table) ContainerProcesses(containerIDs []string) map[string]string {
	byContainer, wanted := make(map[string]containerProcess, len(containerIDs)), map[string]bool{}
	for _, id := range containerIDs {
		switch m, known := t.byContainer[id]; {
		case known && m.pid == 0 && t.pass < m.pass+searchEvery, m.pid != 0 && t.isIn(m.pid, id):
			byContainer[id] = m
		default:
			byContainer[id], wanted[id] = containerProcess{pass: t.pass}, true
		}
	}
	t.byContainer = byContainer
	if len(wanted) > 0 {
		t.search(wanted)
	}
	dirs := map[string]string{}
	for id, m := range byContainer {
		if m.pid != 0 {
			dirs[id] = filepath.Join(t.root, strconv.Itoa(m.pid))
		}
	}
	return dirs
}

func (t *Table) isIn(pid int, containerID string) bool {
	process := t.Lookup(pid)
	return process != nil && slices.Contains(process.Cgroup.ContainerIDs, containerID)
}

// search takes the lowest PID, which as a rule is the container's first process and lasts as long as it does.
func (t *Table) search(wanted map[string]bool) {
	entries, _ := os.ReadDir(t.root) // What cannot be listed is not found.
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	for _, pid := range pids {
		text, _ := t.readFile(filepath.Join(t.root, strconv.Itoa(pid), "cgroup"))
		for _, id := range containerIDs(string(text)) {
			if wanted[id] && !t.isOnNodeNetwork(pid) {
				t.byContainer[id] = containerProcess{pid: pid}
				delete(wanted, id)
			}
		}
		if len(wanted) == 0 {
			return
		}
	}
}

// isOnNodeNetwork tells a container's process from its monitor, such as CRI-O's conmon, whose cgroup has the same ID.
func (t *Table) isOnNodeNetwork(pid int) bool {
	namespace := func(pid int) string {
		link, _ := os.Readlink(filepath.Join(t.root, strconv.Itoa(pid), "ns", "net"))
		return link
	}
	own := namespace(pid)
	return own != "" && own == namespace(1)
}
