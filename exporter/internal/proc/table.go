// Package proc says where a process runs, and finds a container's processes.
package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	procSuperMagic = 0x9fa0
	// recheckEvery is the number of passes in which a process that is moved to another cgroup is noticed.
	recheckEvery = 32
)

// Process is valid until the next Sweep.
type Process struct {
	Name   string
	Cgroup *Cgroup
}

// Table remembers the processes of one pass for the next. It is not safe for concurrent use.
//
// Opening a file in /proc for each process would be most of a scrape's cost. So the table keeps each one's
// comm open. The kernel ties that file to the process and not to its number, so a read, which is ten times
// cheaper, fails once the process has gone, even if its PID is in use again.
type Table struct {
	root      string
	isProcfs  bool
	withNames bool
	pass      int
	entries   map[int]*entry
	// cgroups saves parsing a container's once for each of its processes.
	cgroups     map[string]*cachedCgroup
	byContainer map[string]containerProcess
	filesLeft   int
	buffer      []byte
}

type entry struct {
	Process
	dir  string
	pass int
	comm int // an open file, or -1
}

type cachedCgroup struct {
	Cgroup
	pass int
}

// NewTable reads the processes under root. Names may be empty unless withNames is set.
func NewTable(root string, withNames bool) *Table {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // With no limit known, no file is kept.
	var fs unix.Statfs_t
	isProcfs := unix.Statfs(root, &fs) == nil && fs.Type == procSuperMagic
	return &Table{
		root: root, isProcfs: isProcfs, withNames: withNames, entries: map[int]*entry{}, cgroups: map[string]*cachedCgroup{},
		filesLeft: int(min(limit.Cur/2, 1<<20)), buffer: make([]byte, 4096),
	}
}

// Lookup returns the process that has the PID now, or nil.
func (t *Table) Lookup(pid int) *Process {
	e := t.entries[pid]
	if e != nil && e.pass == t.pass {
		return &e.Process
	}
	if e != nil && e.comm >= 0 && !t.readName(e, e.comm) {
		t.drop(pid)
		e = nil
	}
	if e == nil {
		e = &entry{dir: filepath.Join(t.root, strconv.Itoa(pid)), comm: -1}
		t.entries[pid] = e
		// This comes before the cgroup is read, so that a new owner of the PID can never pass for the old.
		t.keepCommOpen(e)
	}
	if e.comm < 0 || e.Cgroup == nil || (pid+t.pass)%recheckEvery == 0 {
		if !t.refresh(e) {
			t.drop(pid)
			return nil
		}
	}
	e.pass = t.pass
	return &e.Process
}

// Sweep ends a pass, and forgets the processes that it did not look up.
func (t *Table) Sweep() {
	for pid, e := range t.entries {
		if e.pass != t.pass {
			t.drop(pid)
		}
	}
	for text, c := range t.cgroups {
		if c.pass < t.pass-recheckEvery {
			delete(t.cgroups, text)
		}
	}
	t.pass++
}

func (t *Table) keepCommOpen(e *entry) {
	if t.filesLeft == 0 {
		return
	}
	fd, err := open(e.dir + "/comm")
	if err != nil {
		return
	}
	// Outside procfs, an open file says nothing of a process.
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Type != procSuperMagic || !t.readName(e, fd) {
		unix.Close(fd)
		return
	}
	e.comm = fd
	t.filesLeft--
}

func (t *Table) drop(pid int) {
	if e := t.entries[pid]; e.comm >= 0 {
		unix.Close(e.comm)
		t.filesLeft++
	}
	delete(t.entries, pid)
}

func (t *Table) refresh(e *entry) bool {
	text, err := t.readFile(e.dir + "/cgroup")
	if err != nil {
		return false
	}
	c := t.cgroups[string(text)]
	if c == nil {
		key := string(text)
		c = &cachedCgroup{Cgroup: parseCgroup(key)}
		t.cgroups[key] = c
	}
	c.pass, e.Cgroup = t.pass, &c.Cgroup
	if e.comm < 0 && t.withNames {
		comm, _ := t.readFile(e.dir + "/comm") // A process with no name still has an owner.
		e.setName(comm)
	}
	return true
}

func (t *Table) readName(e *entry, fd int) bool {
	n, err := unix.Pread(fd, t.buffer, 0)
	if err == nil {
		e.setName(t.buffer[:n])
	}
	return err == nil
}

func (e *entry) setName(comm []byte) {
	// A process picks its own name, and the kernel may cut it inside a character.
	if name := bytes.TrimSuffix(comm, []byte("\n")); e.Name != string(name) {
		e.Name = strings.ToValidUTF8(string(name), "?")
	}
}

// readFile takes three system calls, a third of what os.ReadFile does. The result is valid until the next read.
func (t *Table) readFile(path string) ([]byte, error) {
	fd, err := open(path)
	if err != nil {
		return nil, err
	}
	n, err := unix.Read(fd, t.buffer)
	unix.Close(fd)
	if err != nil || n == len(t.buffer) {
		return os.ReadFile(path)
	}
	return t.buffer[:n], nil
}

func open(path string) (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0) }
