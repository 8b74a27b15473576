package main

import (
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/gpudirect/gpudirect/certs"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/serve"
	"github.com/gpudirect/gpudirect/gke"
)

func newServeCommand() *cobra.Command {
	var opts serve.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the admission webhook and the provisioner",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve.Run(signals.SetupSignalHandler(), opts, cmd.ErrOrStderr())
		},
	}
	addMachineTableFlag(cmd, &opts.MachineTable)
	flags := cmd.Flags()
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", "", "`file` with the cluster's address and credentials (default: $KUBECONFIG, ~/.kube/config, or the pod's own)")
	flags.StringVar(&opts.WebhookAddress, "webhook-address", ":10250", "`host:port` for /mutate; a private GKE control plane reaches only ports 443 and 10250")
	flags.StringVar(&opts.MetricsAddress, "metrics-address", ":8080", "`host:port` for /metrics, or 0 for none")
	flags.StringVar(&opts.HealthAddress, "health-address", ":8081", "`host:port` for /healthz and /readyz, or 0 for none")
	flags.StringVar(&opts.ProfileAddress, "pprof-address", "", "`host:port` for Go's profiles under /debug/pprof, which have no authentication (default: none)")
	flags.StringVar(&opts.Certs.Namespace, "namespace", "", "namespace of the Service and the Secret (default: the pod's own, or the kubeconfig's)")
	flags.StringVar(&opts.Certs.Service, "service-name", "gpudirect", "Service that the certificate is issued for")
	flags.StringVar(&opts.Certs.Secret, "secret-name", "gpudirect-tls", "Secret in which replicas share the certificate")
	flags.StringVar(&opts.Certs.WebhookConfiguration, "webhook-configuration", "gpudirect", "MutatingWebhookConfiguration to publish the CA in")
	flags.DurationVar(&opts.Certs.Lifetime, "certificate-lifetime", certs.DefaultLifetime, "how long a serving certificate is valid; it is renewed in the last third")
	flags.DurationVar(&opts.Certs.CALifetime, "ca-lifetime", certs.DefaultCALifetime, "the same for the CA")
	flags.StringVar(&opts.Certs.Directory, "cert-dir", "", "`directory` with a tls.crt and tls.key to serve, such as cert-manager's, in place of issuing and publishing our own")
	flags.StringVar(&opts.ClientCAFile, "client-ca-file", "", "`file` of CAs; if it is given, a caller of /mutate must show a certificate that one of them signed")
	flags.StringSliceVar(&opts.ClientNames, "client-names", nil, "common `names` that such a certificate may have (default: any)")
	flags.DurationVar(&opts.ShutdownDelay, "shutdown-delay", 5*time.Second, "how long to go on serving after SIGTERM, while the Service stops sending")
	flags.TextVar(&opts.LogLevel, "log-level", opts.LogLevel, "debug, info, warn or error")
	addProvisionerFlags(cmd, &opts)
	return cmd
}

func addProvisionerFlags(cmd *cobra.Command, opts *serve.Options) {
	flags, p := cmd.Flags(), &opts.Provisioner
	flags.BoolVar(&opts.Provision, "provision", true, "build what GPUPools declare; with no GPUPool, Google Cloud is never called")
	addGoogleFlags(cmd, p, "from the metadata server")
	flags.DurationVar(&p.Resync, "resync-interval", 5*time.Minute, "how often a ready pool is checked; retry times scale with it")

	flags.StringVar(&p.Legacy.MachineType, "machine-type", "a3-mega", "for the two --create flags: a3-mega or a3-high")
	flags.BoolVar(&p.Legacy.CreateNetworks, "create-networks", false, "as in Google's gpudirect-webhook: declare an eager GPUPool that makes networks")
	flags.BoolVar(&p.Legacy.CreateNodePool, "create-node-pool", false, "as in Google's gpudirect-webhook: declare an eager GPUPool that makes a node pool")
	flags.StringVar(&p.Legacy.Zone, "zone", "", "for the two --create flags (default: a zonal cluster's zone, or else that of this pod's node)")
}

// addGoogleFlags adds those that say where the cluster is in Google Cloud.
func addGoogleFlags(cmd *cobra.Command, opts *gke.Options, byDefault string) {
	flags := cmd.Flags()
	flags.StringVar(&opts.Cluster.Project, "project-id", "", "the cluster's project (default: "+byDefault+")")
	flags.StringVar(&opts.Cluster.Location, "cluster-location", "", "the cluster's region, or its zone if it is zonal (default: "+byDefault+")")
	flags.StringVar(&opts.Cluster.Name, "cluster-name", "", "the cluster's name (default: "+byDefault+")")
	flags.StringVar(&opts.ComputeEndpoint, "compute-endpoint", "", "`origin` of the Compute Engine API, if not Google's public one")
	flags.StringVar(&opts.ContainerEndpoint, "container-endpoint", "", "`origin` of the GKE API, if not Google's public one")
}
