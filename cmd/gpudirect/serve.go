package main

import (
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/serve"
)

func newServeCommand() *cobra.Command {
	var opts serve.Options
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the admission webhook",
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
	flags.StringVar(&opts.Certs.Namespace, "namespace", "", "namespace of the Service and the Secret (default: the pod's own, or the kubeconfig's)")
	flags.StringVar(&opts.Certs.Service, "service-name", "gpudirect", "Service that the certificate is issued for")
	flags.StringVar(&opts.Certs.Secret, "secret-name", "gpudirect-tls", "Secret in which replicas share the certificate")
	flags.StringVar(&opts.Certs.WebhookConfiguration, "webhook-configuration", "gpudirect", "MutatingWebhookConfiguration to publish the CA in")
	flags.DurationVar(&opts.ShutdownDelay, "shutdown-delay", 5*time.Second, "how long to go on serving after SIGTERM, while the Service stops sending")
	flags.TextVar(&opts.LogLevel, "log-level", opts.LogLevel, "debug, info, warn or error")
	return cmd
}
