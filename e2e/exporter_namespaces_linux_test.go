package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// hostVariable makes the test binary a host in a network namespace. It sends and receives as standard input says.
const hostVariable = "GPUDIRECT_NAMESPACE_HOST"

func init() {
	if os.Getenv(hostVariable) == "" {
		return
	}
	listener, err := net.Listen("tcp4", ":9000")
	fmt.Println(err)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			_, _ = io.Copy(io.Discard, connection)
			connection.Close()
		}
	}()
	for {
		var address string
		var bytes int
		if _, err := fmt.Scanln(&address, &bytes); err != nil {
			os.Exit(0)
		}
		fmt.Println(sendBytes(address+":9000", bytes))
	}
}

// sendBytes returns once the other end has them all.
func sendBytes(address string, bytes int) error {
	connection, err := net.Dial("tcp4", address)
	if err != nil {
		return err
	}
	defer connection.Close()
	_, err = connection.Write(make([]byte, bytes))
	err = errors.Join(err, connection.(*net.TCPConn).CloseWrite())
	_, unanswered := io.ReadAll(connection)
	return errors.Join(err, unanswered)
}

// namespaceHost is a process with a network namespace of its own.
type namespaceHost struct {
	t       *testing.T
	pid     string
	orders  io.Writer
	answers *bufio.Scanner
}

// startHost runs one under a command that makes its namespace.
func startHost(t *testing.T, command ...string) *namespaceHost {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), command[0], append(command[1:], self)...)
	cmd.Env = []string{hostVariable + "=1", "PATH=" + os.Getenv("PATH")}
	in, errIn := cmd.StdinPipe()
	out, errOut := cmd.StdoutPipe()
	require.NoError(t, errors.Join(errIn, errOut, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Wait() }) // It has been killed.
	h := &namespaceHost{t, fmt.Sprint(cmd.Process.Pid), in, bufio.NewScanner(out)}
	h.expectSuccess()
	return h
}

func (h *namespaceHost) expectSuccess() {
	h.answers.Scan()
	require.Equal(h.t, "<nil>", h.answers.Text())
}

// enter is the start of a command that runs in its namespaces.
func (h *namespaceHost) enter(command ...string) []string {
	return slices.Concat([]string{"nsenter", "--target", h.pid, "--user", "--net", "--preserve-credentials"}, command)
}

func (h *namespaceHost) ip(commands string) {
	command := h.enter("ip", "-batch", "-")
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(commands)
	out, err := cmd.CombinedOutput()
	require.NoError(h.t, err, string(out))
}

func (h *namespaceHost) send(address string, bytes int) {
	fmt.Fprintln(h.orders, address, bytes)
	h.expectSuccess()
}

// The kernel's own counters and namespaces are behind each process here. Only the cgroups are fixtures.
func TestExporterCountsRealTrafficInAPodsNetworkNamespace(t *testing.T) {
	parallel(t, exporterSlots)
	if out, err := exec.Command("unshare", "--map-root-user", "--net", "ip", "link", "add", "type", "veth").CombinedOutput(); err != nil {
		t.Skipf("this takes unshare, nsenter, ip and the right to make namespaces: %v: %s", err, out)
	}
	n := newGPUNode(t)
	// The node is at 198.18.N.1, where N is 10 times the pod's number, plus the NIC's.
	node := startHost(t, "unshare", "--map-root-user", "--net")
	join := func(pid int, host *namespaceHost) {
		for _, name := range []string{"net", "ns"} {
			require.NoError(t, os.Symlink("/proc/"+host.pid+"/"+name, n.ProcessPath(pid, name)))
		}
	}
	join(1, node)
	var hosts []*namespaceHost
	for i, name := range []string{"fast", "sockets"} {
		host := startHost(t, node.enter("unshare", "--net")...)
		for nic := range 3 {
			node.ip(fmt.Sprintf("link add to%d type veth peer name eth%d netns %s\naddress add 198.18.%[1]d.1/24 dev to%[1]d\nlink set to%[1]d up\n", 10*i+nic, nic, host.pid))
			host.ip(fmt.Sprintf("address add 198.18.%d.2/24 dev eth%d\nlink set eth%[2]d up\n", 10*i+nic, nic))
		}
		pod := n.create(name, 8, withDaemon("tcpx"))
		hosts = append(hosts, host)
		// The runtime's monitor has the container's ID in its cgroup, and the node's NICs. Two processes share the pod's.
		for pid, in := range map[int]*namespaceHost{100 + 10*i: node, 101 + 10*i: host, 102 + 10*i: host} {
			n.process(pid, fakegpu.Cgroup(pod, sim.ContainerID(pod, "rxdm")))
			join(pid, in)
		}
		n.awaitPhase(pod, corev1.PodRunning)
	}
	n.start()
	n.scrape()

	hosts[0].send("198.18.1.1", 16*mib)
	hosts[0].send("198.18.2.1", 8*mib)
	node.send("198.18.2.2", 4*mib)
	hosts[1].send("198.18.10.1", 12*mib)
	node.send("198.18.10.2", 6*mib)
	check := func() {
		s := n.scrape()
		for name, want := range map[string]values{
			nicSent:     {"fast eth0 primary": 0, "fast eth1 gpu": 16, "fast eth2 gpu": 8, "sockets eth0 primary": 12, "sockets eth1 gpu": 0, "sockets eth2 gpu": 0},
			nicReceived: {"fast eth0 primary": 0, "fast eth1 gpu": 0, "fast eth2 gpu": 4, "sockets eth0 primary": 6, "sockets eth1 gpu": 0, "sockets eth2 gpu": 0},
		} {
			got := s.Sum(name, "pod", "nic", "role")
			assert.Len(t, got, len(want))
			for nic, mebibytes := range want {
				// Headers, acknowledgements and what is sent twice come on top.
				assert.InDelta(t, mebibytes+0.75, got[nic]/mib, 0.75, "%s of %s", name, nic)
			}
		}
	}
	check()
	require.NoError(t, n.EndProcess(101))
	check()

	await(t, "a rate", func(context.Context) error {
		hosts[0].send("198.18.1.1", mib)
		if rates := n.scrape().Sum("gpu_pod_nic_transmit_bytes_per_second", "pod", "nic"); rates["fast eth1"] <= 100*rates["fast eth0"] {
			return fmt.Errorf("the rates are %v", rates)
		}
		return nil
	})
}
