package certs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const dnsName = "gpudirect.ns.svc"

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// pass is what a replica does: read the Secret, renew, and write it.
func pass(t *testing.T, data map[string][]byte, name string, now time.Time) map[string][]byte {
	t.Helper()
	b, err := parseBundle(data).renewed(policy{name, DefaultLifetime, DefaultCALifetime}, now)
	require.NoError(t, err)
	data, err = b.encode()
	require.NoError(t, err)
	require.True(t, parseBundle(data).hasValidLeaf(name, now))
	return data
}

func TestAGoodBundleIsLeftAlone(t *testing.T) {
	data := pass(t, nil, dnsName, epoch)
	assert.Equal(t, data, pass(t, data, dnsName, epoch.Add(200*24*time.Hour)))
}

// Replicas and API servers see a change at different moments, so each state must work with the one before.
func TestRenewalOverlaps(t *testing.T) {
	data := pass(t, nil, dnsName, epoch)
	cas, leaves := map[string]bool{}, map[string]bool{}
	for now := epoch; now.Before(epoch.AddDate(15, 0, 0)); now = now.AddDate(0, 1, 0) {
		before := parseBundle(data)
		data = pass(t, data, dnsName, now)
		after := parseBundle(data)
		require.True(t, bundle{trusted: before.trusted, leaf: after.leaf}.hasValidLeaf(dnsName, now), "new leaf, old CAs, at %s", now)
		require.True(t, bundle{trusted: after.trusted, leaf: before.leaf}.hasValidLeaf(dnsName, now), "old leaf, new CAs, at %s", now)
		require.LessOrEqual(t, len(after.trusted), 2)
		cas[string(data[caKeyKey])], leaves[string(data["tls.key"])] = true, true
	}
	assert.Len(t, cas, 3)
	assert.Greater(t, len(leaves), 15)
}

func TestWhatIsDamagedIsReplaced(t *testing.T) {
	for key, keepsCA := range map[string]bool{"tls.crt": true, "tls.key": true, caKeyKey: false, caCertsKey: false} {
		data := pass(t, nil, dnsName, epoch)
		ca := string(data[caCertsKey])
		data[key] = []byte("damaged")
		assert.Equal(t, keepsCA, ca == string(pass(t, data, dnsName, epoch)[caCertsKey]), key)
	}
}

func TestANewNameOrALongSleepGetsANewCertificate(t *testing.T) {
	data := pass(t, nil, dnsName, epoch)
	assert.Equal(t, data[caCertsKey], pass(t, data, "other.ns.svc", epoch)[caCertsKey])
	assert.Len(t, parseBundle(pass(t, data, dnsName, epoch.AddDate(20, 0, 0))).trusted, 1)
}

func TestAShorterLifetimeReplacesLongCertificatesWithOverlap(t *testing.T) {
	short := policy{dnsName, time.Hour, 10 * time.Hour}
	old := parseBundle(pass(t, nil, dnsName, epoch))
	published, err := old.renewed(short, epoch)
	require.NoError(t, err)
	assert.Len(t, published.trusted, 2)
	assert.Same(t, old.leaf, published.leaf, "the new CA does not sign at once")
	later := epoch.Add(15 * time.Minute)
	signed, err := published.renewed(short, later)
	require.NoError(t, err)
	assert.Equal(t, later.Add(time.Hour), signed.leaf.Leaf.NotAfter)
}

// FuzzBundle holds that whatever a Secret has, one pass leaves a certificate that works.
func FuzzBundle(f *testing.F) {
	good, err := bundle{}.renewed(policy{dnsName, DefaultLifetime, DefaultCALifetime}, epoch)
	require.NoError(f, err)
	data, err := good.encode()
	require.NoError(f, err)
	f.Add(data[caCertsKey], data[caKeyKey], data["tls.crt"], data["tls.key"])
	f.Add(data["tls.crt"], data["tls.key"], data[caCertsKey], data[caKeyKey])
	f.Fuzz(func(t *testing.T, cas, caKey, leaf, leafKey []byte) {
		pass(t, map[string][]byte{caCertsKey: cas, caKeyKey: caKey, "tls.crt": leaf, "tls.key": leafKey}, dnsName, epoch)
	})
}
