// Package v1alpha1 holds the GPUPool and JobWiring types, and names the labels and annotations that gpudirect reads and writes.
//
// +groupName=gpudirect.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of both types.
var GroupVersion = schema.GroupVersion{Group: "gpudirect.dev", Version: "v1alpha1"}

// AddToScheme registers them.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &GPUPool{}, &GPUPoolList{}, &JobWiring{}, &JobWiringList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
