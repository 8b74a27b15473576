package node

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// Places on the node. The files in testdata name them too.
const (
	checkout = "/run/checkout"
	state    = "/var/lib/node"
	nodeIP   = "10.200.0.1"
	// serviceIP is that of the Service `kubernetes`. With no kube-proxy, the node simply has it.
	serviceIP = "10.201.0.1"
)

var enabled = flag.Bool("node", false, "run the tests that start a kubelet")

// insideVariable marks the second start of the test binary.
const insideVariable = "GPUDIRECT_INSIDE_NODE"

func TestMain(m *testing.M) {
	if flag.Parse(); !*enabled || os.Getenv(insideVariable) != "" {
		m.Run()
		return
	}
	if err := runInsideNode(); err != nil {
		fmt.Fprintln(os.Stderr, "the node's tests:", err)
		os.Exit(1)
	}
}

func runInsideNode() error {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Nothing is inherited, so no child can find the developer's clusters, proxies or cloud credentials.
	cmd.Env = []string{
		insideVariable + "=1", "HOME=" + state, "TMPDIR=" + state, "KUBECONFIG=" + state + "/kubeconfig", "GCE_METADATA_HOST=127.0.0.1:1",
		"PATH=" + checkout + "/bin:" + checkout + "/.tools/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	}
	ids := []syscall.SysProcIDMap{{Size: 1 << 16}}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Pdeathsig: syscall.SIGKILL,
	}
	// Ctrl-C reaches the node too, which needs a moment to remove its containers.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if !hasCgroup2() {
		return cmd.Run()
	}
	removeCgroup, err := startInOwnCgroup(cmd.SysProcAttr)
	if err != nil {
		return err
	}
	return errors.Join(cmd.Run(), removeCgroup())
}

// setUpMachine hides every directory that a node writes to, and gives it a network that leads nowhere.
func setUpMachine(t *testing.T) {
	require.Equal(t, 1, os.Getpid(), "this must not run outside the node's namespaces")
	root, err := sandbox.Root()
	require.NoError(t, err)
	// The checkout may be under a directory that is about to be hidden, so it is reached as the working directory.
	t.Chdir(root)
	must := func(errs ...error) { t.Helper(); require.NoError(t, errors.Join(errs...)) }
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(unix.Mount("proc", "/proc", "proc", 0, ""))
	if hasCgroup2() {
		must(mountOwnCgroup())
	}
	for _, dir := range []string{"/run", "/var/lib", "/var/log", "/home"} {
		must(emptyDir(dir))
	}
	must(os.Mkdir(checkout, 0o755), bind(".", checkout), os.Mkdir(state, 0o755))
	must(os.Chdir(checkout)) //nolint:usetesting // The directory before is restored by the call above.

	// The wiring mounts /dev/aperture_devices, which containerd would create on the real machine.
	const dev = "/run/dev"
	must(emptyDir(dev))
	for _, device := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		must(os.WriteFile(filepath.Join(dev, device), nil, 0o600), bind("/dev/"+device, filepath.Join(dev, device)))
	}
	must(os.Mkdir(dev+"/shm", 0o755), os.Mkdir(dev+"/pts", 0o755), bind(dev, "/dev"))
	// The exporter's mounts follow the node's.
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""))

	for _, command := range []string{
		"link set lo up", "address add " + serviceIP + "/32 dev lo",
		"link add pods type bridge", "address add " + nodeIP + "/24 dev pods", "link set pods up",
		// A bridge otherwise borrows the address of a pod's port, and the other pods are cut off when that pod ends.
		"link set pods address 02:00:00:00:00:01",
	} {
		run(t, "busybox ip "+command)
	}
}

func emptyDir(dir string) error {
	return errors.Join(os.MkdirAll(dir, 0o755), unix.Mount("node", dir, "tmpfs", 0, "mode=755"))
}

func bind(from, to string) error { return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "") }
