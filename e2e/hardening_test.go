package e2e

import (
	"bufio"
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// send writes a request's raw text to a server of the sandbox, and returns the answer's status, or the error.
func send(server *sandbox.Server, text string, certificates ...tls.Certificate) string {
	connection, err := tls.Dial("tcp", server.WebhookAddress, &tls.Config{InsecureSkipVerify: true, Certificates: certificates})
	if err != nil {
		return err.Error()
	}
	defer connection.Close()
	return sendOn(connection, text)
}

func sendOn(connection *tls.Conn, text string) string {
	go fmt.Fprint(connection, text) // The server may answer, and hang up, before it has read it all.
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return response.Status
}

func post(length int, body string) string {
	return fmt.Sprintf("POST /mutate HTTP/1.1\r\nHost: gpudirect\r\nContent-Length: %d\r\n\r\n%s", length, body)
}

func statusOf(t testing.TB, pid int) procfs.ProcStatus {
	process, err := procfs.NewProc(pid)
	require.NoError(t, err)
	status, err := process.NewStatus()
	require.NoError(t, err)
	return status
}

// selfSigned returns a certificate for a client or a server, and its PEM files.
func selfSigned(t *testing.T, name string) (_ tls.Certificate, certificate, key []byte) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	private, err := keyutil.ParsePrivateKeyPEM(key)
	require.NoError(t, err)
	parsed, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: name}, private.(crypto.Signer))
	require.NoError(t, err)
	certificate, err = certutil.EncodeCertificates(parsed)
	require.NoError(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	return pair, certificate, key
}

func TestTheServerHolds(t *testing.T) {
	table := filepath.Join(t.TempDir(), "machines.yaml")
	require.NoError(t, os.WriteFile(table, nil, 0o600))
	s := newGKE(t, sandbox.Options{Networks: vpcs, ServeArgs: []string{"--machine-table=" + table}})
	pod := newPod("default", 8, v1alpha1.InjectKey, "tcpxo")

	t.Run("against bad requests, in bounded memory", func(t *testing.T) {
		// Each empty mount takes thirty times its text once it is decoded.
		swelling := `{"request": {"object": {"spec": {"containers": [{"volumeMounts": [` + strings.Repeat("{},", 190_000) + `{}]}]}}}}`
		// As the API server does in a burst, open a connection that is not used for a while.
		spare, err := tls.Dial("tcp", s.Server.WebhookAddress, &tls.Config{InsecureSkipVerify: true})
		require.NoError(t, err)
		defer spare.Close()
		var senders sync.WaitGroup
		for _, c := range []struct{ request, status string }{
			{post(100, "{"), "408"},
			{post(8<<20, ""), "413"},
			{"POST /mutate HTTP/1.1\r\nX: " + strings.Repeat("x", 32<<10) + "\r\n\r\n", "431|reset"},
			// 503 is for those that would go over the budget.
			{post(7<<20, strings.Repeat("[", 7<<20)), "400|408|503|reset"},
			{post(len(swelling), swelling), "400|408|503|reset"},
		} {
			for range 12 {
				senders.Go(func() { assert.Regexp(t, c.status, send(s.Server, c.request)) })
			}
		}
		senders.Wait()
		assert.Contains(t, sendOn(spare, post(0, "")), "400", "it outlasts the slow requests")
		wiredPod(t, s.Sandbox, pod.DeepCopy())
		peak := statusOf(t, s.Server.PID()).VmHWM
		t.Logf("the peak was %d MiB", peak>>20)
		if !strings.Contains(os.Getenv("GOFLAGS"), "-race") {
			assert.Less(t, peak, uint64(256<<20), "the chart's memory limit")
		}
	})

	t.Run("and takes a pod as large as etcd does", func(t *testing.T) {
		large := pod.DeepCopy()
		for i := range 100_000 {
			large.Spec.Containers[0].Args = append(large.Spec.Containers[0].Args, fmt.Sprint("a,b,c,", i))
		}
		large.Spec.SchedulerName = "none"
		require.NoError(t, s.Client.Create(t.Context(), large))
		assert.Len(t, sidecars(large), 1)
		assert.Greater(t, large.Size(), 1<<20)
		require.NoError(t, s.Client.Delete(t.Context(), large, client.GracePeriodSeconds(0)))
	})

	t.Run("and follows the machine table", func(t *testing.T) {
		pool := s.createPool(t, "new", "machineType: newest")
		s.awaitState(t, pool, "InvalidSpec")
		const good = "stacks: {tcpxo: {pinnedRelease: v1.0.12}}\nmachines: {g2-standard-24: {aliases: [newest]}}"
		require.NoError(t, os.WriteFile(table, []byte(good), 0o600))
		awaitWiring(t, s.Sandbox, pod, "release=v1.0.12")
		s.awaitState(t, pool, "WaitingForPods")

		for _, c := range []struct {
			text  string
			valid int
		}{{"version: 1\nstack: {}", 0}, {good, 1}} {
			require.NoError(t, os.WriteFile(table, []byte(c.text), 0o600))
			await(t, "the metric", func(context.Context) error {
				if metric(t, s.Server, "gpudirect_machine_table_valid") != c.valid {
					return errors.New("it has not changed")
				}
				return nil
			})
			assert.Contains(t, wiredPod(t, s.Sandbox, pod.DeepCopy()).Annotations[v1alpha1.InjectedAnnotation], "release=v1.0.12")
		}
		log, err := s.Server.Log()
		require.NoError(t, err)
		assert.Equal(t, 1, strings.Count(log, "machines.yaml:2: stack: unknown field"))
	})

	t.Run("with another issuer's certificate, and checks its callers'", func(t *testing.T) {
		dir := t.TempDir()
		issue := func(name string) {
			_, certificate, key := selfSigned(t, name)
			require.NoError(t, errors.Join(os.WriteFile(dir+"/tls.key", key, 0o600), os.WriteFile(dir+"/tls.crt", certificate, 0o600)))
		}
		apiServer, apiServerPEM, _ := selfSigned(t, "api-server")
		kubelet, kubeletPEM, _ := selfSigned(t, "kubelet")
		impostor, _, _ := selfSigned(t, "api-server")
		require.NoError(t, os.WriteFile(dir+"/clients.crt", append(apiServerPEM, kubeletPEM...), 0o600))
		issue("first")
		replica, err := s.Server.NewReplica("picky", "--cert-dir="+dir, "--client-ca-file="+dir+"/clients.crt", "--client-names=api-server", "--provision=false")
		require.NoError(t, err)
		require.NoError(t, replica.Start(t.Context()))

		assert.Contains(t, send(replica, post(0, ""), apiServer), "400")
		for _, certificates := range [][]tls.Certificate{nil, {kubelet}, {impostor}} {
			assert.Regexp(t, "tls: |reset", send(replica, post(0, ""), certificates...))
		}
		issue("second")
		await(t, "the new certificate", func(context.Context) error {
			connection, err := tls.Dial("tcp", replica.WebhookAddress, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{apiServer}})
			if err != nil {
				return err
			}
			defer connection.Close()
			if served := connection.ConnectionState().PeerCertificates[0]; served.Subject.CommonName != "second" {
				return errors.New("it still serves " + served.Subject.CommonName)
			}
			return nil
		})
	})
}
