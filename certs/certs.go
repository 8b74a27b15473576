// Package certs issues the webhook's serving certificate, shares it between replicas through a Secret,
// renews it, and publishes its CA in the webhook configuration.
package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Options name the objects involved.
type Options struct {
	// Namespace holds the Service and the Secret.
	Namespace string
	Service   string
	Secret    string
	// WebhookConfiguration is the MutatingWebhookConfiguration whose caBundle is kept current.
	WebhookConfiguration string

	// Lifetime and CALifetime are those of what is issued. Zero means the default.
	Lifetime, CALifetime time.Duration
	// Directory, if it is set, holds a tls.crt and tls.key to serve. Nothing is then issued or published.
	Directory string
}

// Keeper keeps the certificate. Every replica runs one; the API server's conflict check picks whose write stands.
type Keeper struct {
	opts   Options
	policy policy
	client client.Client
	expiry *prometheus.GaugeVec

	// lastData is the Secret's data as last seen. Only reconcile uses it.
	lastData map[string][]byte
	serving  atomic.Pointer[tls.Certificate]
}

// New returns a Keeper that has no certificate until Setup is called and the manager runs.
func New(opts Options) *Keeper {
	return &Keeper{opts: opts, expiry: newExpiry(), policy: policy{
		dnsName: opts.Service + "." + opts.Namespace + ".svc", leaf: cmp.Or(opts.Lifetime, DefaultLifetime), ca: cmp.Or(opts.CALifetime, DefaultCALifetime),
	}}
}

// GetCertificate is for tls.Config. It always gives the current certificate.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := k.serving.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("the serving certificate has not been published yet")
}

// Setup runs the Keeper under the manager, and makes readiness wait for the certificate.
func (k *Keeper) Setup(mgr manager.Manager) (err error) {
	hasCertificate := func(*http.Request) error { _, err := k.GetCertificate(nil); return err }
	if err := errors.Join(metrics.Registry.Register(k.expiry), mgr.AddReadyzCheck("certificate", hasCertificate)); err != nil {
		return err
	}
	if k.opts.Directory != "" {
		return k.watchFiles(mgr)
	}
	// Reads are rare and must not be stale, so they bypass the caches.
	if k.client, err = client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()}); err != nil {
		return err
	}
	// Watching by name lets RBAC grant these two objects and no others.
	secret, configuration := &corev1.Secret{}, &admissionv1.MutatingWebhookConfiguration{}
	watches, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(),
		Mapper:     mgr.GetRESTMapper(),
		ByObject: map[client.Object]cache.ByObject{
			secret:        {Field: named(k.opts.Secret), Namespaces: map[string]cache.Config{k.opts.Namespace: {}}},
			configuration: {Field: named(k.opts.WebhookConfiguration)},
		},
	})
	if err != nil {
		return fmt.Errorf("watching the certificate's Secret: %w", err)
	}
	if err := mgr.Add(onEveryReplica{watches}); err != nil {
		return err
	}
	enqueue := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	atStart := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{})
		return nil
	})
	return builder.ControllerManagedBy(mgr).Named("certificate").
		WithOptions(controller.Options{
			NeedLeaderElection: new(false),
			RateLimiter:        workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, 30*time.Second),
		}).
		WatchesRawSource(atStart).
		WatchesRawSource(source.Kind[client.Object](watches, secret, enqueue)).
		WatchesRawSource(source.Kind[client.Object](watches, configuration, enqueue)).
		Complete(reconcile.Func(k.reconcile))
}

func named(name string) fields.Selector {
	return fields.OneTermEqualSelector("metadata.name", name)
}

type onEveryReplica struct{ manager.Runnable }

func (onEveryReplica) NeedLeaderElection() bool { return false }

func (k *Keeper) reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		b, err := k.syncSecret(ctx)
		if err != nil {
			return err
		}
		// A certificate is served only once its CA is published.
		if err := k.publish(ctx, k.lastData[caCertsKey]); err != nil {
			return err
		}
		k.serving.Store(b.leaf)
		k.setExpiry("serving", b.leaf.Leaf)
		k.setExpiry("ca", b.ca.Leaf)
		return nil
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: k.policy.checkInterval()}, nil
}

func (k *Keeper) syncSecret(ctx context.Context) (bundle, error) {
	secret := &corev1.Secret{}
	key := client.ObjectKey{Namespace: k.opts.Namespace, Name: k.opts.Secret}
	err := k.client.Get(ctx, key, secret)
	missing := apierrors.IsNotFound(err)
	if err != nil && !missing {
		return bundle{}, fmt.Errorf("reading Secret %s: %w", key, err)
	}
	b := parseBundle(secret.Data)
	if !b.hasValidLeaf(k.policy.dnsName, time.Now()) && k.lastData != nil {
		// Restoring what the replicas already serve keeps a deleted or damaged Secret from costing a pod.
		b = parseBundle(k.lastData)
	}
	if b, err = b.renewed(k.policy, time.Now()); err != nil {
		return b, err
	}
	data, err := b.encode()
	if err != nil {
		return b, err
	}

	before := secret.Data
	secret.Data = map[string][]byte{}
	maps.Copy(secret.Data, before)
	maps.Copy(secret.Data, data)
	if !maps.EqualFunc(before, secret.Data, bytes.Equal) {
		if missing {
			secret.Namespace, secret.Name, secret.Type = key.Namespace, key.Name, corev1.SecretTypeTLS
			secret.Labels = map[string]string{"app.kubernetes.io/managed-by": "gpudirect"}
			err = k.client.Create(ctx, secret)
		} else {
			err = k.client.Update(ctx, secret)
		}
		if err != nil {
			return b, fmt.Errorf("writing Secret %s: %w", key, err)
		}
		log.FromContext(ctx).Info("Stored the serving certificate", "secret", key, "expires", b.leaf.Leaf.NotAfter)
	}
	k.lastData = data
	return b, nil
}

func (k *Keeper) publish(ctx context.Context, caBundle []byte) error {
	name := k.opts.WebhookConfiguration
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	if err := k.client.Get(ctx, client.ObjectKey{Name: name}, configuration); err != nil {
		return fmt.Errorf("reading MutatingWebhookConfiguration %s, which the chart installs: %w", name, err)
	}
	before, current := configuration.DeepCopy(), true
	for i := range configuration.Webhooks {
		config := &configuration.Webhooks[i].ClientConfig
		current = current && bytes.Equal(config.CABundle, caBundle)
		config.CABundle = caBundle
	}
	if current {
		return nil
	}
	// A strategic patch touches only caBundle, so fields newer than our types survive.
	if err := k.client.Patch(ctx, configuration, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("publishing the CA in MutatingWebhookConfiguration %s: %w", name, err)
	}
	log.FromContext(ctx).Info("Published the CA", "webhookConfiguration", name)
	return nil
}
