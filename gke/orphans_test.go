package gke

import (
	"encoding/base64"
	"testing"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

func TestOrphansAreNotJudgedByAnotherClustersKubeconfig(t *testing.T) {
	api := emulator.New(emulator.Options{})
	api.With(func(state *emulator.State) {
		state.Cluster.MasterAuth = &containerpb.MasterAuth{ClusterCaCertificate: base64.StdEncoding.EncodeToString([]byte("our CA\n"))}
		state.Cluster.ControlPlaneEndpointsConfig = &containerpb.ControlPlaneEndpointsConfig{
			DnsEndpointConfig: &containerpb.ControlPlaneEndpointsConfig_DNSEndpointConfig{Endpoint: "ours.us-central1.gke.goog"},
		}
	})
	id := cloud.ClusterID{Project: emulator.Project, Location: "us-central1", Name: emulator.ClusterName}
	google, err := cloud.NewClient(t.Context(), cloud.Config{ClusterID: id}, api.Client())
	require.NoError(t, err)
	// The hosts are only compared.
	for _, tt := range []struct {
		host, ca string
		accepted bool
	}{
		{"https://127.0.0.1", "our CA", true},
		{"https://127.0.0.1", "their CA", false},
		{"https://ours.us-central1.gke.goog", "", true},
		{"https://theirs.us-central1.gke.goog", "", false},
		{"https://gateway.example", "", true},
	} {
		err := requireSameCluster(t.Context(), &rest.Config{Host: tt.host, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(tt.ca)}}, google)
		assert.Equal(t, tt.accepted, err == nil, "%+v: %v", tt, err)
	}
}
