package v1alpha1

// NodeSettings are what a company's project may require of nodes.
//
// +kubebuilder:validation:XValidation:rule="!self.?compactPlacement.orValue(false) || !has(self.placementPolicy)",message="set compactPlacement or placementPolicy, not both"
type NodeSettings struct {
	// CompactPlacement puts the nodes close together. That makes NCCL faster, and nodes harder to get.
	// It does not work with Queued, and with FlexStart it works only on A3 Ultra and A4.
	CompactPlacement bool `json:"compactPlacement,omitempty"`

	// PlacementPolicy is the bare name of a resource policy in the cluster's project and region, such as a reservation's.
	// It takes the place of compactPlacement.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	PlacementPolicy string `json:"placementPolicy,omitempty"`

	// +optional
	BootDisk BootDisk `json:"bootDisk,omitzero"`

	// +optional
	LocalSSDs LocalSSDs `json:"localSSDs,omitzero"`

	// SecureBoot verifies what the nodes boot, as the policy compute.requireShieldedVm requires. The default is the cluster's.
	SecureBoot *bool `json:"secureBoot,omitempty"`

	// Labels go on the nodes, for pods to select.
	// +kubebuilder:validation:MaxProperties=32
	Labels map[string]string `json:"labels,omitempty"`

	// ResourceLabels go on the VMs, and show in Google's bills.
	// +kubebuilder:validation:MaxProperties=32
	ResourceLabels map[string]string `json:"resourceLabels,omitempty"`

	// Version is the GKE version that the nodes start with, such as 1.34 or 1.34.5-gke.1153000. The default is the control plane's.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[0-9]+\.[0-9]+(\.[0-9]+(-gke\.[0-9]+)?)?$`
	Version string `json:"version,omitempty"`
}

// BootDisk describes each node's boot disk.
type BootDisk struct {
	// Type is a disk type such as pd-ssd. The default is one that the machine takes.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z][-a-z0-9]*$`
	Type string `json:"type,omitempty"`

	// SizeGB is the disk's size. The default is 100.
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=65536
	SizeGB int32 `json:"sizeGB,omitempty"`

	// KMSKey is a customer-managed key, as projects/P/locations/L/keyRings/R/cryptoKeys/K. The policy
	// gcp.restrictNonCmekServices requires one. The default is the cluster's.
	// +kubebuilder:validation:MaxLength=320
	// +kubebuilder:validation:Pattern=`^projects/[^/ ]+/locations/[^/ ]+/keyRings/[^/ ]+/cryptoKeys/[^/ ]+$`
	KMSKey string `json:"kmsKey,omitempty"`
}

// LocalSSDs describes each node's local SSDs.
type LocalSSDs struct {
	// Count is for machines whose type does not fix it, such as G2 and N1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	Count int32 `json:"count,omitempty"`

	// Raw leaves them as block devices, where they otherwise back the pods' ephemeral storage.
	Raw bool `json:"raw,omitempty"`
}
