// Package e2e tests gpudirect through a real API server. Most tests share one sandbox and keep to a
// namespace of their own; those that disturb the server start another.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

var (
	shared *sandbox.Sandbox

	vpcs  = strings.Fields("vpc1 vpc2 vpc3 vpc4 vpc5 vpc6 vpc7 vpc8")
	rdmas = strings.Fields("rdma-0 rdma-1 rdma-2 rdma-3 rdma-4 rdma-5 rdma-6 rdma-7")
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	// Property tests repeat exactly, unless the command line gives these flags. Slots bound the parallel tests.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true", "test.parallel": "1000"} {
		if err := flag.Set(name, value); err != nil {
			return err
		}
	}
	flag.Parse()
	ctx := context.Background()
	if err := sandbox.Prepare(ctx, os.Stderr); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "gpudirect-e2e-")
	if err != nil {
		return err
	}
	// Google's clients in this process must find neither a developer's credentials nor the real metadata server.
	err = errors.Join(os.Setenv("HOME", dir), os.Unsetenv("GOOGLE_APPLICATION_CREDENTIALS"), os.Setenv("GCE_METADATA_HOST", "127.0.0.1:1"))
	if err != nil {
		return err
	}
	shared, err = sandbox.Start(ctx, sandbox.Options{
		Dir: dir,
		Nodes: []*corev1.Node{
			sim.GKENode("cpu-0", "e2-standard-8", "cpu"),
			sim.GKENode("l4-0", "g2-standard-24", "l4"),
			sim.GKENode("high-0", "a3-highgpu-8g", "high", vpcs[:4]...),
			sim.GKENode("mega-0", "a3-megagpu-8g", "mega", vpcs...),
			sim.GKENode("ultra-0", "a3-ultragpu-8g", "ultra", rdmas...),
			sim.GKENode("a4x-0", "a4x-highgpu-4g", "a4x", rdmas[:4]...),
		},
		Networks: slices.Concat(vpcs, rdmas),
	})
	if err != nil {
		return err
	}
	monitoredDir = filepath.Join(dir, "monitored")
	code := m.Run()
	shared.Stop()
	stopMonitored()
	if code != 0 {
		return fmt.Errorf("the shared sandboxes' logs are under %s", dir)
	}
	return os.RemoveAll(dir)
}

// slots are more than two cores would suggest, since these tests mostly wait.
var slots = make(chan struct{}, 5)

// parallel runs the test beside others, once it has one of the slots.
func parallel(t *testing.T, slots chan struct{}) {
	t.Parallel()
	slots <- struct{}{}
	t.Cleanup(func() { <-slots })
}

// ownSandbox starts a cluster for one test.
func ownSandbox(t *testing.T, opts sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	opts.Dir = t.TempDir()
	s, err := sandbox.Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Stop()
		for _, replica := range s.Replicas {
			log, _ := replica.Log()
			// Under `make test-race`, a server that is killed reports a race only in its log.
			if _, report, raced := strings.Cut(log, "DATA RACE"); raced {
				t.Error("the server had a data race:", report)
			} else if t.Failed() {
				t.Log(log[max(0, len(log)-4000):])
			}
		}
	})
	return s
}

// step runs one of the tests that take turns on a cluster, each starting from what the last one left.
func step(t *testing.T, s *sandbox.Sandbox, name string, test func(*testing.T, *sandbox.Sandbox)) {
	t.Run(name, func(t *testing.T) { test(t, s) })
}

var namespaces atomic.Int64

// newNamespace makes one with the inject label, unless mode is empty.
func newNamespace(t testing.TB, s *sandbox.Sandbox, mode string) string {
	t.Helper()
	name, labels := fmt.Sprint("test-", namespaces.Add(1)), map[string]string{}
	if mode != "" {
		labels[v1alpha1.InjectKey] = mode
	}
	require.NoError(t, s.CreateNamespace(t.Context(), name, labels))
	return name
}

// newPod returns a pod with the annotations, given as keys and values in turn.
func newPod(namespace string, gpus int64, annotations ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "pod-"},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "app"}}},
	}
	for i := 0; i < len(annotations); i += 2 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotations[i], annotations[i+1])
	}
	if gpus > 0 {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(gpus, resource.DecimalSI)}
	}
	return pod
}

// sidecars returns the names of a pod's native sidecars.
func sidecars(pod *corev1.Pod) (names []string) {
	for _, c := range pod.Spec.InitContainers {
		if c.RestartPolicy != nil {
			names = append(names, c.Name)
		}
	}
	return names
}

func labelled(pod *corev1.Pod, key, value string) *corev1.Pod {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	return pod
}

func await(t testing.TB, what string, check func(context.Context) error) {
	t.Helper()
	require.NoError(t, sandbox.Await(t.Context(), what, check))
}

// runProgram runs gpudirect, kubectl or helm.
func runProgram(t *testing.T, s *sandbox.Sandbox, stdin, program string, args ...string) (stdout, stderr string, _ error) {
	var out, errOut strings.Builder
	cmd := s.Command(t.Context(), program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err := cmd.Run()
	return out.String(), errOut.String(), err
}

// impersonating returns the path of a kubeconfig for another user.
func impersonating(t testing.TB, s *sandbox.Sandbox, user string) string {
	config, err := clientcmd.LoadFromFile(s.Kubeconfig())
	require.NoError(t, err)
	config.AuthInfos[config.CurrentContext].Impersonate = user
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}

// metric returns the sum of the server's series that start with prefix.
func metric(t *testing.T, server *sandbox.Server, prefix string) (sum int) {
	t.Helper()
	scrape, err := server.Metrics(t.Context())
	require.NoError(t, err)
	require.Contains(t, scrape, "\n"+prefix)
	for line := range strings.Lines(scrape) {
		if strings.HasPrefix(line, prefix) {
			var value float64
			_, err := fmt.Sscan(line[strings.LastIndex(line, " "):], &value)
			require.NoError(t, err)
			sum += int(value)
		}
	}
	return sum
}
