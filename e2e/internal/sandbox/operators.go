package sandbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (s *Sandbox) operatorObjects(file string) ([]*unstructured.Unstructured, error) {
	manifest, err := os.ReadFile(filepath.Join(s.root, ".tools", "operators", file))
	if err != nil {
		return nil, fmt.Errorf("%w; e2e/tools/operators.sh fetches it", err)
	}
	return decodeObjects(string(manifest))
}

// LooseCRD is for a kind whose real CRD no Go module has. It checks nothing.
func LooseCRD(group, version, kind, plural string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[4]s.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
		names: {kind: %[3]s, plural: %[4]s}, versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		group, version, kind, plural)
}

// InstallCRD returns once the API server serves the manifest's CRD.
func (s *Sandbox) InstallCRD(ctx context.Context, manifest string) error {
	objects, err := decodeObjects(manifest)
	if err != nil {
		return err
	}
	return s.create(ctx, objects[0])
}

// InstallCRDs installs operators' real CRDs, each named as in ray.io_rayclusters, with no controller behind them.
func (s *Sandbox) InstallCRDs(ctx context.Context, names ...string) error {
	for _, name := range names {
		objects, err := s.operatorObjects(name + ".yaml")
		if err == nil {
			err = s.create(ctx, objects[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// StartKueue installs JobSet and Kueue from their own manifests, and runs their controllers as local processes.
// moreConfig is added to Kueue's configuration.
func (s *Sandbox) StartKueue(ctx context.Context, moreConfig string) error {
	// Left to issue its own certificate, JobSet looks for it in a fixed directory, and Kueue does so if it is not.
	certificate, key, err := certutil.GenerateSelfSignedCertKey("jobset-webhook-service.jobset-system.svc", nil, nil)
	if err != nil {
		return err
	}
	err = s.startOperator(ctx, operator{
		name: "jobset", ca: certificate,
		config: "apiVersion: config.jobset.x-k8s.io/v1alpha1\ninternalCertManagement: {enable: false}",
	}, func(context.Context) (map[string][]byte, error) {
		return map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key}, nil
	})
	if err != nil {
		return err
	}
	return s.startOperator(ctx, operator{
		name: "kueue", args: []string{"--feature-gates=VisibilityOnDemand=false"},
		config: "apiVersion: config.kueue.x-k8s.io/v1beta2\nintegrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset, pod, statefulset]}\n" + moreConfig,
	}, func(ctx context.Context) (map[string][]byte, error) {
		var secret corev1.Secret
		err := s.Client.Get(ctx, client.ObjectKey{Namespace: "kueue-system", Name: "kueue-webhook-server-cert"}, &secret)
		return secret.Data, err
	})
}

type operator struct {
	name, config string
	args         []string
	// ca is nil if the operator publishes its own.
	ca []byte
}

// startOperator does the kubelet's part, which includes mounting the certificate's files once they exist.
func (s *Sandbox) startOperator(ctx context.Context, o operator, certificate func(context.Context) (map[string][]byte, error)) error {
	addresses, err := freeAddresses(2)
	if err != nil {
		return err
	}
	certDir, configPath := s.path(o.name+"-certs"), s.path(o.name+".yaml")
	port, _ := strconv.ParseInt(portOf(addresses[0]), 10, 64) // It is a listener's.
	config := fmt.Sprintf("%s\nkind: Configuration\nwebhook: {host: 127.0.0.1, port: %d, certDir: %q}\nhealth: {healthProbeBindAddress: %q}\n"+
		"metrics: {bindAddress: \"0\"}\nleaderElection: {leaderElect: false}\n", o.config, port, certDir, addresses[1])
	mountFiles := func(ctx context.Context) error {
		files, err := certificate(ctx)
		for _, name := range []string{corev1.TLSPrivateKeyKey, corev1.TLSCertKey} {
			if _, absent := os.Stat(filepath.Join(certDir, name)); absent != nil && len(files[name]) > 0 {
				err = errors.Join(err, os.WriteFile(filepath.Join(certDir, name), files[name], 0o600))
			}
		}
		return err
	}
	if err := errors.Join(os.MkdirAll(certDir, 0o700), os.WriteFile(configPath, []byte(config), 0o600), s.applyOperator(ctx, o, port), mountFiles(ctx)); err != nil {
		return err
	}
	p, err := s.start(o.name, o.name, append(o.args, "--config="+configPath)...)
	if err != nil {
		return err
	}
	return p.await(ctx, o.name+" to be ready", func(ctx context.Context) error {
		_, unready := get(ctx, "http://"+addresses[1]+"/readyz")
		return errors.Join(mountFiles(ctx), unready)
	})
}

// applyOperator points an operator's Services and webhooks at a port on loopback.
func (s *Sandbox) applyOperator(ctx context.Context, o operator, port int64) error {
	objects, err := s.operatorObjects(o.name + ".manifest")
	if err != nil {
		return err
	}
	for _, object := range objects {
		switch object.GetKind() {
		case "Service":
			err = s.Client.Create(ctx, &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
			})
		case "ConfigMap":
			// Its readers must find the configuration that is in force.
			err = s.Client.Create(ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()},
				Data:       map[string]string{"controller_manager_config.yaml": o.config},
			})
		case "Namespace", "Secret", "CustomResourceDefinition", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
			o.redirect(object.Object, port)
			err = s.Client.Create(ctx, object)
		}
		if err != nil {
			return fmt.Errorf("%s's %s %s: %w", o.name, object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// redirect changes every clientConfig, which webhooks and CRDs both have.
func (o operator) redirect(value any, port int64) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			o.redirect(item, port)
		}
	case map[string]any:
		if _, isClient, _ := unstructured.NestedString(v, "clientConfig", "service", "name"); isClient {
			_ = unstructured.SetNestedField(v, port, "clientConfig", "service", "port") // The path exists.
			if o.ca != nil {
				_ = unstructured.SetNestedField(v, base64.StdEncoding.EncodeToString(o.ca), "clientConfig", "caBundle")
			}
		}
		for _, child := range v {
			o.redirect(child, port)
		}
	}
}
