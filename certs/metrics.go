package certs

import (
	"crypto/x509"

	"github.com/prometheus/client_golang/prometheus"
)

func newExpiry() *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "gpudirect_certificate_expiry_timestamp_seconds",
		Help: "When this replica's certificate (serving) and the newest CA (ca) expire.",
	}, []string{"certificate"})
}

func (k *Keeper) setExpiry(name string, c *x509.Certificate) {
	k.expiry.WithLabelValues(name).Set(float64(c.NotAfter.Unix()))
}
