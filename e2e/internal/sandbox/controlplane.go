package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

func (s *Sandbox) startControlPlane(ctx context.Context) error {
	addresses, err := freeAddresses(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL, apiAddress := "http://"+addresses[0], "http://"+addresses[1], addresses[2]
	if err := s.writeCredentials(apiAddress); err != nil {
		return err
	}
	etcd, err := s.start("etcd", "etcd", "--data-dir="+s.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	if err != nil {
		return err
	}
	if err := etcd.await(ctx, "etcd", func(ctx context.Context) error { _, err := get(ctx, etcdURL+"/health"); return err }); err != nil {
		return err
	}
	cmd := s.Command(context.Background(), "kube-apiserver", "--etcd-servers="+etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+portOf(apiAddress), "--endpoint-reconciler-type=none",
		"--tls-cert-file="+s.path("apiserver.crt"), "--tls-private-key-file="+s.path("apiserver.key"),
		"--service-account-key-file="+s.path("signing.key"), "--service-account-signing-key-file="+s.path("signing.key"),
		"--service-account-issuer=https://sandbox.invalid", "--service-cluster-ip-range=10.96.0.0/24",
		"--token-auth-file="+s.path("tokens.csv"), "--authorization-mode=RBAC", "--allow-privileged", "--enable-priority-and-fairness=false")
	cmd.Args = append(cmd.Args, s.opts.APIServerArgs...)
	if s.opts.Exporter {
		flag, err := s.startPodNetwork()
		if err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, flag)
	}
	if s.apiServer, err = s.launch("kube-apiserver", cmd); err != nil {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}

	common := []string{"--kubeconfig=" + s.Kubeconfig(), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	scheduler, err := s.start("kube-scheduler", "kube-scheduler", common...)
	if err != nil {
		return err
	}
	// On a busy machine the simulated heartbeats come late, which must not make the nodes NotReady.
	controllers, err := s.start("kube-controller-manager", "kube-controller-manager",
		append(common, "--flex-volume-plugin-dir="+s.path("volume-plugins"), "--node-monitor-period=1s", "--node-monitor-grace-period=1h")...)
	if err != nil {
		return err
	}
	s.controllers = []*process{scheduler, controllers}
	return controllers.await(ctx, "the controller manager", func(ctx context.Context) error {
		return s.hasDefaultAccount(ctx, "default")
	})
}

func (s *Sandbox) writeCredentials(apiAddress string) error {
	certificate, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	return errors.Join(
		os.WriteFile(s.path("apiserver.crt"), certificate, 0o600),
		os.WriteFile(s.path("apiserver.key"), key, 0o600),
		os.WriteFile(s.path("signing.key"), signingKey, 0o600),
		os.WriteFile(s.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		writeKubeconfig(s.Kubeconfig(), "https://"+apiAddress, certificate, token),
	)
}

func writeKubeconfig(path, server string, ca []byte, token string) error {
	const name = "gpudirect-sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}

// RestartAPIServer kills it, and returns once a new one is ready.
func (s *Sandbox) RestartAPIServer(ctx context.Context) (err error) {
	s.apiServer.kill()
	if s.apiServer, err = s.start("kube-apiserver", "kube-apiserver", s.apiServer.cmd.Args[1:]...); err != nil {
		return err
	}
	return s.awaitAPIServer(ctx)
}

// APIServerPID is for measuring it.
func (s *Sandbox) APIServerPID() int { return s.apiServer.cmd.Process.Pid }

// Hush stops all that works in the background, so that only etcd, the API server and gpudirect are left to measure.
// GKE's webhook goes too.
func (s *Sandbox) Hush(ctx context.Context) error {
	for _, p := range s.controllers {
		p.kill()
	}
	s.Sim.Stop()
	return client.IgnoreNotFound(s.Client.Delete(ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: sim.WardenName}}))
}

func (s *Sandbox) awaitAPIServer(ctx context.Context) error {
	clientset, err := kubernetes.NewForConfig(s.Config)
	if err != nil {
		return err
	}
	return s.apiServer.await(ctx, "the API server", func(ctx context.Context) error {
		return clientset.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

func (s *Sandbox) connect(ctx context.Context) (err error) {
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig()); err != nil {
		return err
	}
	s.Config.QPS = -1
	if err := s.awaitAPIServer(ctx); err != nil {
		return err
	}
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	s.Client, err = client.New(s.Config, client.Options{Scheme: scheme})
	return err
}

// installGKECRDs takes them from the Go module that also has their types.
func (s *Sandbox) installGKECRDs(ctx context.Context) error {
	module, err := gkeModule()
	if err != nil {
		return err
	}
	for _, plural := range []string{"networks", "gkenetworkparamsets"} {
		crd, err := os.ReadFile(filepath.Join(strings.TrimSpace(module), "config", "crds", "networking.gke.io_"+plural+".yaml"))
		if err != nil {
			return err
		}
		objects, err := decodeObjects(string(crd))
		if err != nil {
			return err
		}
		if err := s.create(ctx, objects[0]); err != nil {
			return err
		}
	}
	return nil
}
