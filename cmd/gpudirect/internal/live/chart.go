package live

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// ChartName is that of the chart's objects.
const ChartName = "gpudirect"

// Webhook returns our webhook configuration, and the namespace that it leads to.
func (c *Snapshot) Webhook(ctx context.Context) (_ *admissionv1.MutatingWebhookConfiguration, namespace string, _ error) {
	var configuration admissionv1.MutatingWebhookConfiguration
	err := c.Get(ctx, client.ObjectKey{Name: ChartName}, &configuration)
	for _, webhook := range configuration.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil {
			namespace = service.Namespace
		}
	}
	return &configuration, namespace, err
}

// Table returns the machine table that the chart was given, which is the built-in one if it was given none.
func (c *Snapshot) Table(ctx context.Context) (*machineconfig.Table, error) {
	var file corev1.ConfigMap
	_, namespace, err := c.Webhook(ctx)
	if err == nil && namespace != "" {
		err = c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ChartName}, &file)
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the cluster's machine table: %w", err)
	}
	table, err := machineconfig.Parse("ConfigMap "+namespace+"/"+ChartName, []byte(file.Data["machines.yaml"]))
	if err == nil {
		facts.FollowOwnInstallers(table, namespace)
	}
	return table, err
}

// TableOrBuiltIn is Table for a command that can go on without it. Unread says why it has to.
func (c *Snapshot) TableOrBuiltIn(ctx context.Context) (table *machineconfig.Table, unread, err error) {
	if table, unread = c.Table(ctx); unread != nil {
		table, err = machineconfig.Load("")
	}
	return table, unread, err
}
