package check

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
)

// probeMode is no mode, so the webhook is sure to refuse a pod that asks for it.
const probeMode = "probe"

func (a dryRunResponse) isProbeRefusal() bool {
	_, refusal := facts.ParseMode("label "+v1alpha1.InjectKey, probeMode)
	return a.isRefusal(*refusal)
}

func (c *checker) probe(ctx context.Context) dryRunResponse {
	if c.probeResponse == nil {
		// As a label, the opt-in reaches the webhook however the chart was installed.
		c.probeResponse = &dryRunResponse{c.Cluster.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, GenerateName: "gpudirect-check-", Labels: map[string]string{v1alpha1.InjectKey: probeMode}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
		}, client.DryRunAll)}
	}
	return *c.probeResponse
}

func (c *checker) install(ctx context.Context, r *recorder) string {
	if _, fromServer := errors.AsType[*apierrors.StatusError](c.tableErr); fromServer || c.tableErr == nil {
		r.addUnseen(c.tableErr)
	} else {
		r.fail("InvalidMachineTable", "the machine table cannot be used, so no replica can start: %v", c.tableErr).fix("correct the chart's machineTable")
	}
	_, namespace, err := c.Cluster.Webhook(ctx)
	if apierrors.IsNotFound(err) {
		r.fail("NotInstalled", "there is no MutatingWebhookConfiguration %s, so pods that opt in run unwired", live.ChartName).
			fix("install the chart, or pass --skip install,certificate if you use only `gpudirect inject`")
		return ""
	}
	logs := "read `kubectl logs -l app.kubernetes.io/name=gpudirect` in its namespace"
	if !r.addUnseen(err) && namespace != "" {
		logs = "see `kubectl -n " + namespace + " describe deployment gpudirect` and its log"
		var deployment appsv1.Deployment
		err := c.Cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: live.ChartName}, &deployment)
		if !r.addUnseen(client.IgnoreNotFound(err)) && err == nil && deployment.Status.ReadyReplicas == 1 {
			r.warn("SingleReplica", "only one replica is ready, so pods that opt in are refused while it moves").fix("run two, and %s", logs)
		}
	}
	for _, object := range []client.Object{&admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{}} {
		if err := c.Cluster.Get(ctx, client.ObjectKey{Name: live.ChartName}, object); kube.IsAbsent(err) {
			r.warn("NoAdmissionPolicy", "the admission policy %s or its binding is missing, so a pod that a later webhook damages would run", live.ChartName).fix("upgrade the chart")
		} else {
			r.addUnseen(err)
		}
	}
	switch p := c.probe(ctx); {
	case p.isProbeRefusal():
	case p.endedBeforeWebhooks():
		r.addUnseen(p.err)
	case p.isFromAWebhook():
		r.fail("WebhookFailing", "pods that opt in are refused: %v", p.err).
			fix("%s; on a private cluster, the firewall must let the control plane reach the webhook's port", logs)
	default:
		r.fail("NamespaceNotServed", "pods in namespace %s are not sent to the webhook, so they run unwired", c.Namespace).
			fix("use another namespace, or take it out of webhook.excludeNamespaces")
	}
	return "the webhook answers for namespace " + c.Namespace + ", and its admission policy is in place"
}

// certificate goes by the published CA and a real handshake, so that nobody needs to read the Secret with its keys.
func (c *checker) certificate(ctx context.Context, r *recorder) string {
	configuration, namespace, err := c.Cluster.Webhook(ctx)
	if apierrors.IsNotFound(err) {
		r.fail("NotInstalled", "there is no webhook configuration to hold a CA").fix("install the chart")
		return ""
	} else if r.addUnseen(err) {
		return ""
	}
	fix := fmt.Sprintf("a running replica mends that by itself, so see `kubectl -n %s logs deployment/gpudirect`", namespace)
	var until time.Time
	for _, webhook := range configuration.Webhooks {
		authorities, err := certutil.ParseCertsPEM(webhook.ClientConfig.CABundle)
		if err != nil {
			r.fail("NoCABundle", "the webhook configuration has no CA in its caBundle").fix("%s", fix)
			return ""
		}
		until = slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
		if left := time.Until(until); left < 0 {
			r.fail("CAExpired", "the CA expired on %s", until.Format(time.DateOnly)).fix("%s", fix)
		} else if left < 7*24*time.Hour {
			r.warn("CAExpiring", "the CA expires on %s", until.Format(time.DateOnly)).fix("%s", fix)
		}
	}
	switch p := c.probe(ctx); {
	case p.isAboutTLS():
		r.fail("UntrustedCertificate", "the API server does not trust the webhook's certificate: %v", p.err).fix("%s", fix)
	case p.endedBeforeWebhooks():
		r.addUnseen(p.err)
	case !p.isProbeRefusal():
		r.start(Unseen, "WebhookNotReached", "the serving certificate was not seen, since the webhook did not answer").fix("mend what the install check found")
	}
	return "the API server trusts it, and its CA is valid until " + until.Format(time.DateOnly)
}
