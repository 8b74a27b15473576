package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

const testdata = "e2e/node/testdata/"

// startCluster returns once the one node, an A3 Mega with eight GPUs by its own account, can run pods.
func startCluster(t *testing.T) {
	setUpMachine(t)
	writeCredentials(t)
	t.Cleanup(func() {
		if t.Failed() {
			describeCluster(t)
		}
		removeContainers()
	})
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	go func() {
		<-interrupts
		removeContainers()
		os.Exit(1)
	}()

	start(t, "containerd", "containerd --config "+testdata+"containerd.toml")
	start(t, "etcd", "etcd --unsafe-no-fsync --data-dir $HOME/etcd")
	// With aggregator routing the API server dials a webhook's pods itself, and needs no kube-proxy.
	start(t, "apiserver", "kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address "+nodeIP+
		" --service-cluster-ip-range "+serviceIP+"/24 --enable-aggregator-routing --kubelet-preferred-address-types InternalIP"+
		" --tls-cert-file $HOME/apiserver.crt --tls-private-key-file $HOME/apiserver.key --token-auth-file $HOME/tokens.csv"+
		" --service-account-key-file $HOME/signing.key --service-account-signing-key-file $HOME/signing.key"+
		" --service-account-issuer https://node.invalid --authorization-mode RBAC --allow-privileged"+
		// This etcd is too old for these two.
		" --feature-gates SizeBasedListCostEstimate=false,WatchList=false")
	images, err := filepath.Glob(".tools/node/*.image.tar")
	require.NoError(t, err)
	await(t, "ctr version")
	for _, image := range append(images, writeStandInImage(t)) {
		run(t, "ctr --namespace k8s.io images import --snapshotter native "+image)
	}
	// The webhook knows the daemon and the plugin by their images, so those need names of their own.
	run(t, "ctr --namespace k8s.io images tag localhost/stand-in:test localhost/daemon:test localhost/gpudirect-gib/nccl-plugin-gib:v1.1.1")
	await(t, "kubectl get --raw /readyz")

	const common = " --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0"
	start(t, "scheduler", "kube-scheduler"+common)
	start(t, "controllers", "kube-controller-manager"+common+" --root-ca-file $HOME/apiserver.crt --flex-volume-plugin-dir $HOME/volume-plugins")
	start(t, "kubelet", "unshare --mount --propagation unchanged sh "+testdata+"kubelet.sh --config "+testdata+"kubelet.yaml"+
		" --kubeconfig $KUBECONFIG --hostname-override mega-0 --node-ip "+nodeIP+
		" --node-labels cloud.google.com/gke-accelerator=nvidia-h100-mega-80gb,node.kubernetes.io/instance-type=a3-megagpu-8g")
	await(t, `kubectl patch node mega-0 --subresource status --patch {"status":{"capacity":{"nvidia.com/gpu":"8"}}}`)
	await(t, "kubectl wait node/mega-0 --for condition=Ready --timeout 5s")
	await(t, "kubectl get serviceaccount default")
	createNetworks(t)
}

// createNetworks makes those that an A3 Mega pod names. Nothing is behind them, and pods get no further NICs.
func createNetworks(t *testing.T) {
	run(t, "kubectl create --filename .tools/node/networking.gke.io_networks.yaml,.tools/node/networking.gke.io_gkenetworkparamsets.yaml")
	var networks []byte
	for i := range 8 {
		networks = fmt.Appendf(networks, "---\n{apiVersion: networking.gke.io/v1, kind: Network, metadata: {name: vpc%d}, spec: {type: Device}}\n", i+1)
	}
	require.NoError(t, os.WriteFile(state+"/networks.yaml", networks, 0o600))
	await(t, "kubectl apply --server-side --filename $HOME/networks.yaml")
}

func writeCredentials(t *testing.T) {
	certificate, key, err := certutil.GenerateSelfSignedCertKey(serviceIP, nil, nil)
	require.NoError(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	token := rand.Text()
	for name, content := range map[string][]byte{
		"apiserver.crt": certificate, "apiserver.key": key, "signing.key": signingKey, "tokens.csv": []byte(token + ",admin,admin,system:masters\n"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(state, name), content, 0o600))
	}
	kubeconfig := clientcmdapi.NewConfig()
	kubeconfig.Clusters["node"] = &clientcmdapi.Cluster{Server: "https://" + serviceIP, CertificateAuthorityData: certificate}
	kubeconfig.AuthInfos["admin"] = &clientcmdapi.AuthInfo{Token: token}
	kubeconfig.Contexts["node"], kubeconfig.CurrentContext = &clientcmdapi.Context{Cluster: "node", AuthInfo: "admin"}, "node"
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, os.Getenv("KUBECONFIG")))
}

// daemons are by name. They end with the PID namespace.
var daemons sync.Map

func start(t *testing.T, name, line string) {
	log, err := os.Create("/var/log/" + name + ".log")
	require.NoError(t, err)
	defer log.Close()
	cmd := command(context.Background(), line)
	cmd.Stdout, cmd.Stderr = log, log
	// In a group of its own it outlives Ctrl-C, and containerd can still remove its containers.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	daemons.Store(name, cmd.Process)
}

// removeContainers takes their cgroups with them, which are the real machine's and would outlive the namespaces.
func removeContainers() {
	if kubelet, ok := daemons.Load("kubelet"); ok {
		_ = kubelet.(*os.Process).Kill() // It would start them again.
	}
	tasks, _ := try(context.Background(), "ctr --namespace k8s.io tasks list --quiet")
	for task := range strings.FieldsSeq(tasks) {
		_, _ = try(context.Background(), "ctr --namespace k8s.io tasks delete --force "+task) // It may have just ended.
	}
}

func describeCluster(t *testing.T) {
	logs, _ := filepath.Glob("/var/log/*.log")
	podLogs, _ := filepath.Glob("/var/log/pods/*/*/*.log")
	for _, line := range []string{
		"kubectl get pods,gpupools --all-namespaces --output wide", "kubectl events --all-namespaces --types Warning",
		"tail --lines 8 " + strings.Join(append(logs, podLogs...), " "),
	} {
		out, err := try(context.Background(), line)
		t.Log(out, err)
	}
}

// command splits a line at spaces and fills in variables. There is no shell, and so no quoting.
func command(ctx context.Context, line string) *exec.Cmd {
	words := strings.Fields(os.ExpandEnv(line))
	return exec.CommandContext(ctx, words[0], words[1:]...)
}

func try(ctx context.Context, line string) (string, error) {
	out, err := command(ctx, line).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s%s", line, err, out, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, line string) string {
	t.Helper()
	out, err := try(t.Context(), line)
	require.NoError(t, err)
	return out
}

// await repeats a command until it succeeds and prints each of the texts.
func await(t *testing.T, line string, texts ...string) {
	t.Helper()
	require.NoError(t, sandbox.Await(t.Context(), line, func(ctx context.Context) error {
		out, err := try(ctx, line)
		for _, text := range texts {
			if err == nil && !strings.Contains(out, text) {
				err = fmt.Errorf("%q is not in: %s", text, out)
			}
		}
		if err != nil {
			time.Sleep(250 * time.Millisecond) // Each try starts a large program.
		}
		return err
	}))
}
