package serve

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
)

const (
	// An API server opens one for each request under way.
	maxConnections = 1024
	maxHeaderBytes = 16 << 10
	// The API server sends a body at once, and by default waits this long for the answer.
	bodyTimeout = 10 * time.Second
	// It waits 30 s at most. This also bounds the handshake.
	writeTimeout = 35 * time.Second
	// It keeps an unused connection for 90 s, even one that a burst opened and never needed. Were we to close that first,
	// a request could cross the close, and its pod would be refused.
	idleTimeout = 2 * time.Minute
)

// server is controller-runtime's webhook server, for its routes and metrics, behind a listener with limits that it lacks.
type server struct {
	ctrlwebhook.Server
	address   string
	tls       *tls.Config
	listening atomic.Bool
	// stopping is done once the process has been told to stop.
	stopping <-chan struct{}
}

func newServer(stop context.Context, opts Options, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) (*server, error) {
	if _, port, _ := net.SplitHostPort(opts.WebhookAddress); port == "" || port == "0" {
		return nil, fmt.Errorf("--webhook-address %q is not host:port; write something like :10250", opts.WebhookAddress)
	}
	// With HTTP/1.1 alone, a connection carries one request at a time, so the limit on connections bounds requests too.
	config := &tls.Config{GetCertificate: certificate, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}
	if opts.ClientCAFile != "" {
		authorities, err := certutil.NewPool(opts.ClientCAFile)
		if err != nil {
			return nil, fmt.Errorf("--client-ca-file: %w; give the PEM file of the CA that signs the API server's client certificate", err)
		}
		config.ClientCAs, config.ClientAuth = authorities, tls.RequireAndVerifyClientCert
		config.VerifyConnection = func(state tls.ConnectionState) error { return requireName(state.PeerCertificates[0], opts.ClientNames) }
	}
	return &server{Server: ctrlwebhook.NewServer(ctrlwebhook.Options{WebhookMux: http.NewServeMux()}), address: opts.WebhookAddress, tls: config, stopping: stop.Done()}, nil
}

func requireName(client *x509.Certificate, names []string) error {
	if len(names) > 0 && !slices.Contains(names, client.Subject.CommonName) {
		return fmt.Errorf("the client certificate is for %q, which is not in --client-names", client.Subject.CommonName)
	}
	return nil
}

// Start returns once ctx is done and the requests under way have been answered.
func (s *server) Start(ctx context.Context) error {
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return fmt.Errorf("--webhook-address: %w", err)
	}
	httpServer := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: idleTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
	}
	served := make(chan error, 1)
	go func() {
		served <- httpServer.Serve(tls.NewListener(netutil.LimitListener(listener, maxConnections), s.tls))
	}()
	s.listening.Store(true)
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		// The timeouts above bound this.
		return httpServer.Shutdown(context.WithoutCancel(ctx))
	}
}

// ServeHTTP asks callers to hang up once we are stopping. Closing an idle connection ourselves could cross a request on it.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.stopping:
		w.Header().Set("Connection", "close")
	default:
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // It fails only on a closed connection.
	s.WebhookMux().ServeHTTP(w, r)
}

// StartedChecker does not dial, since it has no client certificate to show.
func (s *server) StartedChecker() healthz.Checker {
	return func(*http.Request) error {
		if !s.listening.Load() {
			return errors.New("the webhook's port is not open yet")
		}
		return nil
	}
}
