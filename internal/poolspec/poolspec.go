// Package poolspec refuses the GPUPools that the API server refuses, by the schema of the chart's own CRD.
package poolspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	schemaerrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/manifests"
)

// Schema returns that of a GPUPool's spec.
var Schema = sync.OnceValue(func() *spec.Schema {
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(manifests.GPUPoolCRD), &crd); err != nil {
		panic(err) // The file is generated, and built in.
	}
	return new(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
})

// Validate returns what is wrong with a pool that has been decoded, and may have been stored under older rules.
func Validate(pool *v1alpha1.GPUPool) error {
	if pool.Unreadable != "" {
		return fmt.Errorf("the GPUPool cannot be read: %s; delete it, and create it again with that mended", pool.Unreadable)
	}
	encoded, err := json.Marshal(pool.Spec)
	if err != nil {
		return err
	}
	return cmp.Or(checkSchema(encoded), checkRules(pool))
}

// ValidateNew is Validate for a pool that is yet to be created. It also takes the spec as it was written, since
// decoding loses the difference between a field that is zero and one that is left out.
func ValidateNew(pool *v1alpha1.GPUPool, writtenSpec json.RawMessage) error {
	if pool.APIVersion != "" && pool.APIVersion != v1alpha1.GroupVersion.String() {
		return fmt.Errorf("apiVersion must be %s", v1alpha1.GroupVersion)
	}
	if len(writtenSpec) == 0 {
		return errors.New("spec is required, with machineType, zone and maxNodes")
	}
	at := field.NewPath("metadata")
	metadata := slices.Concat(metavalidation.ValidateLabels(pool.Labels, at.Child("labels")),
		apivalidation.ValidateAnnotations(pool.Annotations, at.Child("annotations")), apivalidation.ValidateFinalizers(pool.Finalizers, at.Child("finalizers")))
	if len(metadata) > 0 {
		return metadata[0]
	}
	return cmp.Or(checkSchema(writtenSpec), checkRules(pool), checkSelectorSize(pool.Spec.NamespaceSelector))
}

func checkSchema(encoded []byte) error {
	var value any
	if err := kjson.UnmarshalCaseSensitivePreserveInts(encoded, &value); err != nil {
		return err
	}
	dropNulls(value)
	var problems []string
	for _, err := range validate.NewSchemaValidator(Schema(), nil, "spec", strfmt.Default).Validate(value).Errors {
		problems = append(problems, explain(err))
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New(slices.Min(problems))
}

// dropNulls does as the API server does with a field that has no value.
func dropNulls(value any) {
	switch v := value.(type) {
	case map[string]any:
		maps.DeleteFunc(v, func(_ string, member any) bool { dropNulls(member); return member == nil })
	case []any:
		for _, item := range v {
			dropNulls(item)
		}
	}
}

// explain puts a field's description in the place of its regular expression.
func explain(err error) string {
	broken, ok := errors.AsType[*schemaerrors.Validation](err)
	if !ok {
		return err.Error()
	}
	switch value := text.Quote(fmt.Sprint(broken.Value)); broken.Code() {
	case schemaerrors.PatternFailCode:
		at := *Schema()
		for _, name := range strings.Split(broken.Name, ".")[1:] {
			name, _, _ = strings.Cut(name, "[")
			at = at.Properties[name]
		}
		return fmt.Sprintf("%s is %s, which is not of the right form. %s", broken.Name, value, strings.Join(strings.Fields(at.Description), " "))
	case schemaerrors.EnumFailCode:
		return fmt.Sprintf("%s is %s, and must be one of %v", broken.Name, value, broken.Values)
	}
	return strings.NewReplacer(" in body should ", " must ", " in body ", " ").Replace(broken.Error())
}

var (
	namePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,27}[a-z0-9])?$`)
	zonePattern = regexp.MustCompile(`^[a-z]+-[a-z]+[0-9]+-[a-z0-9]+$`)
)

// checkRules has the CRD's rules in CEL, a library for which would grow the program. A test gives both the same pools.
func checkRules(pool *v1alpha1.GPUPool) error {
	switch s := pool.Spec; {
	case !namePattern.MatchString(pool.Name):
		return errors.New("metadata.name must start with a letter and have at most 29 lower-case letters, digits and hyphens")
	case !zonePattern.MatchString(s.Zone):
		return fmt.Errorf("spec.zone is %q, and must be a zone such as us-central1-a", s.Zone)
	case s.MinNodes > s.MaxNodes:
		return errors.New("spec.minNodes is above spec.maxNodes")
	case (s.Capacity == v1alpha1.CapacityReservation) != (s.Reservation != ""):
		return errors.New("set spec.reservation if, and only if, spec.capacity is Reservation")
	case len(s.Networks) > 0 && s.AddressRange != "":
		return errors.New("spec.addressRange is for new subnets, and a pool that names networks makes none; remove one of them")
	case s.DRANET && (len(s.Networks) > 0 || s.AddressRange != "" || s.NetworksOnly):
		return errors.New("with spec.dranet, GKE makes the networks; remove spec.networks, spec.networksOnly and spec.addressRange")
	case s.Nodes.CompactPlacement && s.Nodes.PlacementPolicy != "":
		return errors.New("set spec.nodes.compactPlacement or spec.nodes.placementPolicy, not both")
	}
	return nil
}

func checkSelectorSize(s *metav1.LabelSelector) error {
	const maxTerms, maxValues = 64, 1024
	isLong := func(e metav1.LabelSelectorRequirement) bool { return len(e.Values) > maxValues }
	if s != nil && (max(len(s.MatchLabels), len(s.MatchExpressions)) > maxTerms || slices.ContainsFunc(s.MatchExpressions, isLong)) {
		return fmt.Errorf("spec.namespaceSelector has at most %d labels and %[1]d expressions, each of at most %d values; label the namespaces instead", maxTerms, maxValues)
	}
	return nil
}
