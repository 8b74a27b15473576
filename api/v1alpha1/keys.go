package v1alpha1

// Prefix starts every key of ours, except the two legacy ones.
const Prefix = "gpudirect.dev/"

// Keys that opt a pod in.
const (
	// InjectKey is a pod annotation, pod label or namespace label that holds a mode:
	// auto, tcpx, tcpxo, rdma, nics, schedule, env or off.
	InjectKey = Prefix + "inject"
	// LegacyInjectLabel is InjectKey as Google's gpudirect-webhook spells it.
	LegacyInjectLabel = "gpudirect"
	// MachineTypeAnnotation names a machine type or alias from the machine table.
	MachineTypeAnnotation = Prefix + "machine-type"
	// PoolAnnotation names the GPUPool to run on.
	PoolAnnotation = Prefix + "pool"
)

// Annotations that adjust the wiring of a pod that is opted in.
const (
	// NetworksAnnotation lists the GPU NICs' Networks in order, as in vpc-[1-8] or a,b,c,d.
	NetworksAnnotation = Prefix + "networks"
	// LegacyNetworksAnnotation is NetworksAnnotation as Google's gpudirect-webhook spells it.
	LegacyNetworksAnnotation = "gpudirect-networks"
	// DRANETAnnotation says whether an RDMA pod gets its NICs by a resource claim (true) or by Networks (false).
	DRANETAnnotation = Prefix + "dranet"
	// ComputeDomainAnnotation, when false, keeps the pod out of the ComputeDomain that its job would get.
	ComputeDomainAnnotation = Prefix + "compute-domain"
	// ComputeDomainChannelAnnotation names the ResourceClaimTemplate of the pod's ComputeDomain.
	ComputeDomainChannelAnnotation = Prefix + "compute-domain-channel"
	// ReleaseAnnotation pins the plugin release that the pod is wired for.
	ReleaseAnnotation = Prefix + "release"
	// PluginAnnotation says where the NCCL plugin comes from: node, pod or deliver.
	PluginAnnotation = Prefix + "plugin"
	// WaitForPluginAnnotation, when false, lets a pod start before the node's installer has put the plugin in place.
	WaitForPluginAnnotation = Prefix + "wait-for-plugin"
	// PinTransportAnnotation says whether NCCL_NET is set, so that NCCL fails where it would fall back to TCP.
	PinTransportAnnotation = Prefix + "pin-transport"
	// SkipEnvAnnotation lists variables to leave alone, separated by commas.
	SkipEnvAnnotation = Prefix + "skip-env"
	// ExtraLibraryPathAnnotation lists directories to put on LD_LIBRARY_PATH ahead of ours.
	ExtraLibraryPathAnnotation = Prefix + "extra-library-path"
	// AllowEnvMismatchAnnotation, when true, admits a value that the node's checker would abort on.
	AllowEnvMismatchAnnotation = Prefix + "allow-env-mismatch"
	// PrivilegedAnnotation, when true, lets a hostNetwork pod be given the privilege its stack needs.
	PrivilegedAnnotation = Prefix + "privileged"
	// SidecarRequestsAnnotation holds the sidecar's requests, as in cpu=1,memory=2Gi.
	SidecarRequestsAnnotation = Prefix + "sidecar-requests"
	// SidecarLimitsAnnotation holds the sidecar's limits, as in cpu=1,memory=2Gi.
	SidecarLimitsAnnotation = Prefix + "sidecar-limits"
)

// What wiring writes on a pod. None of it decides how a pod is wired.
const (
	// InjectedAnnotation records what was done.
	InjectedAnnotation = Prefix + "injected"
	// NeedsAnnotation tells the chart's admission policy which daemon and how many NICs the pod must still
	// have once every webhook has run, as in daemon=tcpxo-daemon,nics=8.
	NeedsAnnotation = Prefix + "needs"
	// WiredForLabel holds the plugin release, so that a job's pods can be found and compared. It is empty in mode nics.
	WiredForLabel = Prefix + "wired-for"
)

// Names by which pods, GPUPools and the provisioner find each other.
const (
	// ProvisioningGate is the scheduling gate that holds a pod until its GPUPool is ready.
	ProvisioningGate = Prefix + "provisioning"
	// WaitingForLabel names the GPUPool of a pod that has the gate. It goes when the gate does.
	WaitingForLabel = Prefix + "waiting-for"
	// DemandedAnnotation on a GPUPool says when a pod first asked for it, and starts a lazy one.
	DemandedAnnotation = Prefix + "demanded"
	// OwnerLabel names the GPUPool that a Network or GKENetworkParamSet was made for.
	OwnerLabel = Prefix + "owner"
	// TeardownFinalizer holds a GPUPool whose deletionPolicy is Delete until its resources are gone.
	TeardownFinalizer = Prefix + "teardown"
)

// What `gpudirect bandwidth --label` writes on a node.
const (
	// BandwidthLabel says whether the node passed or failed.
	BandwidthLabel = Prefix + "bandwidth"
)

// PodAnnotations returns every pod annotation under Prefix.
func PodAnnotations() []string {
	return []string{
		InjectKey, MachineTypeAnnotation, PoolAnnotation, NetworksAnnotation, SkipEnvAnnotation,
		ExtraLibraryPathAnnotation, AllowEnvMismatchAnnotation, PrivilegedAnnotation,
		SidecarRequestsAnnotation, SidecarLimitsAnnotation, InjectedAnnotation, NeedsAnnotation,
		DRANETAnnotation, ComputeDomainChannelAnnotation, ReleaseAnnotation, PinTransportAnnotation,
		PluginAnnotation, WaitForPluginAnnotation, ComputeDomainAnnotation,
	}
}

// PodLabels returns every pod label under Prefix.
func PodLabels() []string {
	return []string{InjectKey, WaitingForLabel, WiredForLabel}
}
