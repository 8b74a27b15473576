// Package cleanup releases whatever would wait for ever once the provisioner, or all of gpudirect, is gone.
package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/kube"
)

// propagationTime lets API servers and replicas learn what has changed. Until they have, a new pod may still get the gate.
const propagationTime = 2 * time.Second

// Options are the flags of `gpudirect cleanup`.
type Options struct {
	DryRun bool
	// Abandon also takes the finalizer off pools whose teardown has begun.
	Abandon bool
}

type cleaner struct {
	Options
	client client.Client
	out    io.Writer
	// reported counts the lines written.
	reported int
}

// Run writes a line to out for each change. One failure does not keep it from releasing the rest.
func Run(ctx context.Context, kube client.Client, opts Options, out io.Writer) error {
	c := &cleaner{Options: opts, client: kube, out: out}
	if opts.DryRun {
		c.client = client.NewDryRunClient(kube)
	}
	hasWebhook, err := c.findWebhook(ctx)
	if err != nil {
		return err
	}
	// First stop what adds gates, and only then lift them.
	if !hasWebhook {
		err = c.deleteAdmission(ctx)
	}
	// That policy waits for a finalizer that only a provisioner adds.
	err = errors.Join(err, c.deletePolicy(ctx, live.ChartName+"-teardown"), c.releasePools(ctx))
	if !c.DryRun {
		time.Sleep(propagationTime)
	}
	if err = errors.Join(err, c.liftGates(ctx)); err != nil {
		return fmt.Errorf("%w\nrun `gpudirect cleanup` again as a cluster admin", err)
	}
	if c.reported == 0 {
		fmt.Fprintln(out, "Nothing waits for gpudirect.")
	}
	return nil
}

// findWebhook reports whether the chart's Deployment exists, and fails if that has a provisioner.
func (c *cleaner) findWebhook(ctx context.Context) (bool, error) {
	// Anyone can give a Deployment our labels, but only an admin can bind our role in its namespace.
	var binding rbacv1.ClusterRoleBinding
	err := client.IgnoreNotFound(c.client.Get(ctx, client.ObjectKey{Name: live.ChartName}, &binding))
	deployments := live.List(ctx, c.client, &appsv1.DeploymentList{}, func(d *appsv1.Deployment) bool {
		return d.DeletionTimestamp.IsZero() && slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Namespace == d.Namespace })
	}, client.MatchingLabels{"app.kubernetes.io/name": live.ChartName, "app.kubernetes.io/component": "webhook"})
	if err = cmp.Or(err, deployments.Err); err != nil {
		return false, fmt.Errorf("looking for gpudirect's Deployment: %w; check the kubeconfig, which must be a cluster admin's", err)
	}
	for _, d := range deployments.Items {
		if !slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, "--provision=false") }) {
			return false, fmt.Errorf("the provisioner is still installed, as Deployment %s/%s, and releases pods itself; "+
				"first uninstall gpudirect, or upgrade it with provisioner.enabled=false", d.Namespace, d.Name)
		}
	}
	return len(deployments.Items) > 0, nil
}

// deleteAdmission is for whoever removed only the namespace: a webhook with nothing behind it refuses every pod that opts in.
func (c *cleaner) deleteAdmission(ctx context.Context) error {
	return errors.Join(c.remove(ctx, "MutatingWebhookConfiguration", live.ChartName, &admissionv1.MutatingWebhookConfiguration{}), c.deletePolicy(ctx, live.ChartName))
}

func (c *cleaner) deletePolicy(ctx context.Context, name string) error {
	return errors.Join(
		c.remove(ctx, "ValidatingAdmissionPolicyBinding", name, &admissionv1.ValidatingAdmissionPolicyBinding{}),
		c.remove(ctx, "ValidatingAdmissionPolicy", name, &admissionv1.ValidatingAdmissionPolicy{}),
	)
}

func (c *cleaner) remove(ctx context.Context, kind, name string, object client.Object) error {
	object.SetName(name)
	return c.report(kind+" "+name, "deleted", c.client.Delete(ctx, object))
}

// report says what was done to an object, or wraps the error of trying. An object that is gone needs nothing.
func (c *cleaner) report(object, done string, err error) error {
	switch {
	case kube.IsAbsent(err):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", object, err)
	case c.DryRun:
		done += " (dry run)"
	}
	c.reported++
	_, err = fmt.Fprintf(c.out, "%s: %s\n", object, done)
	return err
}
