package node

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const cgroups = "/sys/fs/cgroup"

var hierarchy = flag.String("cgroup2", cgroups, "where cgroup v2 is mounted; if it is not, the node uses the machine's cgroup v1")

func hasCgroup2() bool {
	var stat unix.Statfs_t
	return unix.Statfs(*hierarchy, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// startInOwnCgroup makes the node the root of a cgroup namespace, so that its containers' cgroups are all below one of ours.
func startInOwnCgroup(node *syscall.SysProcAttr) (remove func() error, _ error) {
	path, err := os.MkdirTemp(*hierarchy, "gpudirect-node-")
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	node.UseCgroupFD, node.CgroupFD, node.Cloneflags = true, int(dir.Fd()), node.Cloneflags|unix.CLONE_NEWCGROUP
	return func() error {
		var all []string
		err := filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return err
		})
		for _, cgroup := range slices.Backward(all) {
			err = errors.Join(err, os.Remove(cgroup))
		}
		return errors.Join(err, dir.Close())
	}, nil
}

// mountOwnCgroup runs inside the node. A cgroup can pass its controllers on only once it holds no process itself.
func mountOwnCgroup() error {
	if err := unix.Mount("cgroup2", cgroups, "cgroup2", 0, ""); err != nil {
		return err
	}
	available, err := os.ReadFile(cgroups + "/cgroup.controllers")
	err = errors.Join(err, os.Mkdir(cgroups+"/init", 0o755), os.WriteFile(cgroups+"/init/cgroup.procs", []byte("0"), 0))
	for controller := range strings.FieldsSeq(string(available)) {
		err = errors.Join(err, os.WriteFile(cgroups+"/cgroup.subtree_control", []byte("+"+controller), 0))
	}
	return err
}
