package facts

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/internal/list"
)

// The kinds of a pod's claims. Which version of them a cluster serves depends on its age.
var (
	ClaimKind         = schema.GroupKind{Group: resourcev1.GroupName, Kind: "ResourceClaim"}
	ClaimTemplateKind = schema.GroupKind{Group: resourcev1.GroupName, Kind: "ResourceClaimTemplate"}
)

// Reference names an object on which a pod's wiring depends. Its namespace is empty for a ComputeClass.
type Reference struct {
	schema.GroupKind
	Namespace, Name string
}

// MissingReferences returns what a pod refers to and the facts lack, each once.
func MissingReferences(p *Pod, c *Cluster) (unseen []Reference) {
	if CheckSize(p) != nil {
		return nil
	}
	for _, claim := range p.Spec.ResourceClaims {
		ref := Reference{ClaimTemplateKind, c.Namespace, TemplateName(claim)}
		if claim.ResourceClaimName != nil {
			ref = Reference{ClaimKind, c.Namespace, *claim.ResourceClaimName}
		}
		if _, known := FindClaim(c, claim); !known && !slices.Contains(unseen, ref) {
			unseen = append(unseen, ref)
		}
	}
	classes, _ := ClassesOf(p, c.NamespaceLabels)
	for _, name := range classes {
		if FindClass(c, name) == nil {
			unseen = append(unseen, Reference{ComputeClassKind.GroupKind(), "", name})
		}
	}
	// The API server validates the pod only after us.
	return list.Filter(unseen, func(ref Reference) bool { return IsObjectName(ref.Name) })
}

// IsObjectName reports whether an object could have the name. The API server validates a pod only after us.
func IsObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
