package e2e

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func TestTodaysCRDTakesAStoredPoolWhole(t *testing.T) {
	parallel(t, slots)
	// A real GPUPool would draw other tests' pods, so these go into a copy of the installed CRD under another group.
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, shared.Client.Get(t.Context(), client.ObjectKey{Name: "gpupools.gpudirect.dev"}, &crd))
	crd.Spec.Group = "stored.example.com"
	crd.ObjectMeta = metav1.ObjectMeta{Name: "copies." + crd.Spec.Group}
	crd.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Plural: "copies", Kind: "Copy"}
	require.NoError(t, shared.Client.Create(t.Context(), &crd))
	strict := client.WithFieldValidation(shared.Client, metav1.FieldValidationStrict)

	for _, name := range []string{"high", "a4x"} {
		text, err := os.ReadFile("../hack/compat/stored/pool-" + name + ".yaml")
		require.NoError(t, err)
		var stored unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal(text, &stored))
		pool := stored.DeepCopy()
		pool.SetAPIVersion(crd.Spec.Group + "/v1alpha1")
		pool.SetKind(crd.Spec.Names.Kind)
		pool.SetResourceVersion("")
		await(t, "the copy to be served", func(ctx context.Context) error {
			return client.IgnoreNotFound(strict.Get(ctx, client.ObjectKey{Name: name}, pool.DeepCopy()))
		})
		require.NoError(t, strict.Create(t.Context(), pool))
		pool.Object["status"] = stored.Object["status"]
		require.NoError(t, strict.Status().Update(t.Context(), pool))
		assert.Equal(t, stored.Object["spec"], pool.Object["spec"])
		assert.Equal(t, stored.Object["status"], pool.Object["status"])
	}
}
