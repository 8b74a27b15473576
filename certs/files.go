package certs

import (
	"crypto/tls"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// watchFiles serves a certificate that someone else issues, renews and publishes.
func (k *Keeper) watchFiles(mgr manager.Manager) error {
	watcher, err := certwatcher.New(filepath.Join(k.opts.Directory, corev1.TLSCertKey), filepath.Join(k.opts.Directory, corev1.TLSPrivateKeyKey))
	if err != nil {
		return fmt.Errorf("reading the certificate: %w; %s must hold tls.crt and tls.key", err, k.opts.Directory)
	}
	watcher.RegisterCallback(func(certificate tls.Certificate) {
		k.serving.Store(&certificate)
		k.setExpiry("serving", certificate.Leaf)
	})
	return mgr.Add(onEveryReplica{watcher})
}
