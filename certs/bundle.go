package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// The Secret's keys, beside tls.crt and tls.key.
const (
	// caCertsKey holds every CA that is trusted, newest first.
	caCertsKey = "ca.crt"
	// caKeyKey holds the newest CA's key.
	caKeyKey = "ca.key"
)

// bundle is the content of the Secret. A part that is missing or does not parse is nil.
type bundle struct {
	trusted []*x509.Certificate
	ca      *tls.Certificate
	leaf    *tls.Certificate
}

func parseBundle(data map[string][]byte) bundle {
	var b bundle
	// What does not parse is replaced, so the errors have no use.
	b.trusted, _ = certutil.ParseCertsPEM(data[caCertsKey])
	if ca, err := tls.X509KeyPair(data[caCertsKey], data[caKeyKey]); err == nil && ca.Leaf.IsCA {
		b.ca = &ca
	}
	if leaf, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]); err == nil {
		b.leaf = &leaf
	}
	return b
}

func (b bundle) encode() (map[string][]byte, error) {
	caKey, err := keyutil.MarshalPrivateKeyToPEM(b.ca.PrivateKey)
	if err != nil {
		return nil, err
	}
	leafKey, err := keyutil.MarshalPrivateKeyToPEM(b.leaf.PrivateKey)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		caCertsKey:              encodeCertificates(b.trusted...),
		caKeyKey:                caKey,
		corev1.TLSCertKey:       encodeCertificates(b.leaf.Leaf),
		corev1.TLSPrivateKeyKey: leafKey,
	}, nil
}

func encodeCertificates(certificates ...*x509.Certificate) (out []byte) {
	for _, c := range certificates {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: c.Raw})...)
	}
	return out
}

// renewed returns the bundle as it should be at now. An old CA stays trusted until it expires, and a leaf
// that works is replaced only by one that every API server will accept.
func (b bundle) renewed(p policy, now time.Time) (bundle, error) {
	var err error
	b.trusted = slices.DeleteFunc(slices.Clone(b.trusted), func(c *x509.Certificate) bool { return now.After(c.NotAfter) })
	if b.ca == nil || needsRenewal(b.ca.Leaf, p.ca, now) {
		b.ca, err = issue(&x509.Certificate{
			Subject:               pkix.Name{CommonName: "gpudirect CA " + now.UTC().Format(time.RFC3339)},
			IsCA:                  true,
			BasicConstraintsValid: true,
			MaxPathLenZero:        true,
			KeyUsage:              x509.KeyUsageCertSign,
		}, nil, now, p.ca)
		if err != nil {
			return b, fmt.Errorf("issuing a CA: %w", err)
		}
		b.trusted = slices.Insert(b.trusted, 0, b.ca.Leaf)
	}
	if !b.hasValidLeaf(p.dnsName, now) || (hasPropagated(b.ca.Leaf, now) && (needsRenewal(b.leaf.Leaf, p.leaf, now) || b.leaf.Leaf.CheckSignatureFrom(b.ca.Leaf) != nil)) {
		b.leaf, err = issue(&x509.Certificate{
			DNSNames:    []string{p.dnsName},
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, b.ca, now, p.leaf)
		if err != nil {
			return b, fmt.Errorf("issuing a certificate for %s: %w", p.dnsName, err)
		}
	}
	return b, nil
}

// hasValidLeaf reports whether a client that trusts the bundle accepts its leaf.
func (b bundle) hasValidLeaf(dnsName string, now time.Time) bool {
	if b.leaf == nil {
		return false
	}
	roots := x509.NewCertPool()
	for _, c := range b.trusted {
		roots.AddCert(c)
	}
	_, err := b.leaf.Leaf.Verify(x509.VerifyOptions{DNSName: dnsName, Roots: roots, CurrentTime: now})
	return err == nil
}

// issue signs the template for a new key. With no signer it is self-signed.
func issue(template *x509.Certificate, signer *tls.Certificate, now time.Time, lifetime time.Duration) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = now.Add(-backdate(lifetime)), now.Add(lifetime)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}
