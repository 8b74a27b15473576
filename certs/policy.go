package certs

import (
	"crypto/x509"
	"time"
)

// How long what is issued is valid, unless Options say otherwise.
const (
	DefaultLifetime   = 365 * 24 * time.Hour
	DefaultCALifetime = 10 * DefaultLifetime
)

const (
	maxBackdate = time.Hour
	// maxPropagationTime is how long a new CA is published before it signs, so that every API server knows it first.
	maxPropagationTime = 10 * time.Minute
)

// policy is what to issue. The times above shrink with a lifetime that is too short for them.
type policy struct {
	dnsName  string
	leaf, ca time.Duration
}

// checkInterval is how often to look, so that several looks fall in each window for renewal.
func (p policy) checkInterval() time.Duration { return min(maxPropagationTime, p.leaf/20, p.ca/40) }

// backdate allows for an API server whose clock is behind ours.
func backdate(lifetime time.Duration) time.Duration { return min(maxBackdate, lifetime/10) }

func validityOf(c *x509.Certificate) time.Duration { return c.NotAfter.Sub(c.NotBefore) }

// hasPropagated reports whether a CA has been published long enough to sign.
func hasPropagated(ca *x509.Certificate, now time.Time) bool {
	return now.After(ca.NotBefore.Add(min(maxBackdate+maxPropagationTime, validityOf(ca)/5)))
}

// needsRenewal reports whether a certificate is in the last third of its life, or has far longer to live than is now wanted.
func needsRenewal(c *x509.Certificate, lifetime time.Duration, now time.Time) bool {
	left := c.NotAfter.Sub(now)
	return left < validityOf(c)/3 || left/2 > lifetime
}
