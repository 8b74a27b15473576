package ranks

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

var enabled = flag.Bool("ranks", false, "run the tests that start real ranks in network namespaces")

// insideVariable marks the second start of the test binary.
const insideVariable = "GPUDIRECT_INSIDE_NAMESPACES"

// obstacle says why the tests cannot run here, or is empty.
func obstacle() string {
	if !*enabled {
		return "run `make test-ranks`"
	}
	if os.Geteuid() != 0 {
		return "sshd and network namespaces need root; pass SUDO=sudo"
	}
	if out, err := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "sh", "-ec",
		"ip link add name a type veth peer name b; ip link add name c type bridge; tc qdisc add dev a root tbf rate 1mbit burst 32k limit 64k").CombinedOutput(); err != nil {
		return fmt.Sprintf("this needs namespaces, iproute2, and a kernel with veth, bridges and tbf: %v: %s", err, out)
	}
	return ""
}

func TestMain(m *testing.M) {
	if flag.Parse(); os.Getenv(insideVariable) != "" || obstacle() != "" {
		m.Run()
		return
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "the ranks' tests:", err)
		os.Exit(1)
	}
}

// shell runs a line that has only this test's own words in it.
func shell(t *testing.T, format string, args ...any) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput()
	require.NoError(t, err, string(out))
}

// nodes stands in for the kubelets and for cluster DNS.
type nodes struct {
	*sandbox.Sandbox
	dir, tools string
	addresses  map[string]string
	started    map[types.UID]*atomic.Pointer[int32]
}

// setUpNodes gives each node a network namespace whose eth0 is on one bridge.
func setUpNodes(t *testing.T, tools string, names ...string) *nodes {
	require.Equal(t, 1, os.Getpid(), "this must not run outside its own namespaces")
	n := &nodes{dir: t.TempDir(), tools: tools, addresses: map[string]string{}, started: map[types.UID]*atomic.Pointer[int32]{}}
	shell(t, "mount --make-rprivate /; mount -t proc proc /proc; mount -t tmpfs -o mode=755 run /run; ip link set lo up; ip link add name pods type bridge; ip link set pods up")
	// These are an image's. This build of sshd also wants an empty directory under /var.
	shell(t, "mount -t tmpfs -o mode=755 var /var; mkdir /var/empty")
	for name, content := range map[string]string{
		"passwd": "root:*:0:0::/run:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n", "shadow": "root:*:19000::::::\n",
		"hosts": "127.0.0.1 localhost\n", "resolv.conf": "",
	} {
		path := filepath.Join(n.dir, name)
		require.NoError(t, errors.Join(os.WriteFile(path, []byte(content), 0o644), unix.Mount(path, "/etc/"+name, "", unix.MS_BIND, "")))
	}
	for i, name := range names {
		n.addresses[name] = fmt.Sprint("198.18.0.", i+1)
		shell(t, "ip netns add %[1]s; ip link add name %[1]s master pods up type veth peer name eth0 netns %[1]s; "+
			"ip -n %[1]s address add %[2]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up", name, n.addresses[name])
	}
	return n
}

// run is a sim.Runtime. It starts a pod's own command as process 1 of a container on its node.
func (n *nodes) run(ctx context.Context, pod *corev1.Pod) (process sim.Process, _ error) {
	dir := filepath.Join(n.dir, pod.Name)
	if n.started[pod.UID] == nil {
		cmd, err := n.command(ctx, pod, dir)
		if err != nil {
			return process, err
		}
		log, err := os.Create(dir + ".log")
		if err != nil {
			return process, err
		}
		cmd.Stdout, cmd.Stderr = log, log
		status := &atomic.Pointer[int32]{}
		n.started[pod.UID] = status
		go func() {
			defer log.Close()
			_ = cmd.Run() // The status says it all.
			status.Store(new(int32(cmd.ProcessState.ExitCode())))
		}()
	}
	if status := n.started[pod.UID].Load(); status != nil {
		process.Exited, process.Status = true, *status
	}
	log, err := os.ReadFile(dir + ".log")
	process.Log = string(log)
	return process, err
}

func (n *nodes) command(ctx context.Context, pod *corev1.Pod, dir string) (*exec.Cmd, error) {
	container, volume := pod.Spec.Containers[0], pod.Spec.Volumes[0]
	var secret corev1.Secret
	if err := errors.Join(os.MkdirAll(dir, 0o700), n.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: volume.Secret.SecretName}, &secret)); err != nil {
		return nil, err
	}
	for name, content := range secret.Data {
		if err := os.WriteFile(filepath.Join(dir, name), content, os.FileMode(*volume.Secret.DefaultMode)); err != nil {
			return nil, err
		}
	}
	if name := pod.Spec.Hostname + "." + pod.Spec.Subdomain; n.Sim.Resolves(ctx, name, pod) {
		hosts, err := os.OpenFile("/etc/hosts", os.O_APPEND|os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		defer hosts.Close()
		fmt.Fprintln(hosts, n.addresses[pod.Spec.NodeName], name)
	}
	const enter = `hostname "$1"; mount -t tmpfs -o mode=755 run /run; mkdir "$3" /run/tmp; mount --bind "$2" "$3"; shift 3; exec "$@"`
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{
		"--net=/run/netns/" + pod.Spec.NodeName, "unshare", "--uts", "--pid", "--kill-child", "--mount-proc",
		"sh", "-ec", enter, "sh", pod.Spec.Hostname, dir, container.VolumeMounts[0].MountPath,
	}, container.Command...)...)
	// The kubelet reads a doubled dollar sign as one.
	cmd.Args[len(cmd.Args)-1] = strings.ReplaceAll(cmd.Args[len(cmd.Args)-1], "$$", "$")
	cmd.Env = []string{"PATH=" + n.tools + ":/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/run", "TMPDIR=/run/tmp"}
	for _, v := range container.Env {
		if v.ValueFrom != nil {
			v.Value = pod.Annotations[batchv1.JobCompletionIndexAnnotation] // The Job controller adds the only such variable.
		}
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	return cmd, nil
}
