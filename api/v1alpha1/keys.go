package v1alpha1

// Prefix starts every key of ours, except the two legacy ones.
const Prefix = "gpudirect.dev/"

// Keys that opt a pod in.
const (
	// InjectKey is a pod annotation, pod label or namespace label that holds a mode: `auto`, `tcpx`, `tcpxo`, `rdma`,
	// `nics`, `schedule`, `env` or `off`. A namespace can also say `audit`. See docs/pods.md#opting-in.
	InjectKey = Prefix + "inject"
	// LegacyInjectLabel is the pod label for InjectKey, as Google's gpudirect-webhook spells it.
	LegacyInjectLabel = "gpudirect"
	// MachineTypeAnnotation is an annotation that names the machine, such as `a3-mega`, by a name or alias from
	// `gpudirect machines`. By itself it opts the pod in as `auto`. See docs/pods.md#which-machine.
	MachineTypeAnnotation = Prefix + "machine-type"
	// PoolAnnotation is an annotation that names the GPUPool to run on. By itself it opts the pod in as `auto`.
	// See docs/pools.md#pods.
	PoolAnnotation = Prefix + "pool"
)

// Annotations that adjust the wiring. They go on the pod template, and most pods need none.
const (
	// NetworksAnnotation lists the GPU NICs' Networks in order, as in `vpc-[1-8]` or `a,b,c,d`.
	// By default they are found. See docs/pods.md#which-networks.
	NetworksAnnotation = Prefix + "networks"
	// LegacyNetworksAnnotation is NetworksAnnotation as Google's gpudirect-webhook spells it.
	LegacyNetworksAnnotation = "gpudirect-networks"
	// DRANETAnnotation says whether an RDMA pod gets its NICs by a resource claim (`"true"`) or by Networks (`"false"`).
	// By default that follows its nodes. See docs/claims.md#rdma-nics-by-claim.
	DRANETAnnotation = Prefix + "dranet"
	// ComputeDomainAnnotation, when `"false"`, keeps the pod out of the ComputeDomain that its job gets on A4X and A4X Max.
	ComputeDomainAnnotation = Prefix + "compute-domain"
	// ComputeDomainChannelAnnotation names the ResourceClaimTemplate of a ComputeDomain of your own, on A4X and A4X Max.
	// See docs/claims.md#nvlink-between-nodes.
	ComputeDomainChannelAnnotation = Prefix + "compute-domain-channel"
	// ReleaseAnnotation pins the plugin release that the pod is wired for, such as `v1.0.15`. See docs/plugin.md#which-release.
	ReleaseAnnotation = Prefix + "release"
	// PluginAnnotation says where the NCCL plugin comes from: `node`, `pod` or `deliver`.
	// By default that follows what the pod and the cluster have. See docs/plugin.md.
	PluginAnnotation = Prefix + "plugin"
	// WaitForPluginAnnotation, when `"false"`, lets a pod start before the node's installer has put the plugin in place.
	// See docs/plugin.md#the-nodes-plugin.
	WaitForPluginAnnotation = Prefix + "wait-for-plugin"
	// PinTransportAnnotation says whether `NCCL_NET` is set, so that NCCL fails where it would fall back to TCP.
	// By default it is set where a source confirms its value. See docs/plugin.md#no-silent-slow-path.
	PinTransportAnnotation = Prefix + "pin-transport"
	// SkipEnvAnnotation lists variables to leave alone, as in `NCCL_DEBUG,LD_LIBRARY_PATH`. See docs/pods.md#variables.
	SkipEnvAnnotation = Prefix + "skip-env"
	// ExtraLibraryPathAnnotation lists directories to put on `LD_LIBRARY_PATH`, as in `/opt/nccl/lib:/opt/ucx/lib`.
	// They go after any that the pod sets, and before the node's. Leave it empty to say that the image needs none.
	ExtraLibraryPathAnnotation = Prefix + "extra-library-path"
	// AllowEnvMismatchAnnotation, when `"true"`, admits a variable whose value the node's checker would abort on.
	// The pod then gets a warning in place of a refusal.
	AllowEnvMismatchAnnotation = Prefix + "allow-env-mismatch"
	// PrivilegedAnnotation, when `"true"`, lets a `hostNetwork` pod be given the privilege that its stack needs.
	// See docs/pods.md#hostnetwork.
	PrivilegedAnnotation = Prefix + "privileged"
	// SidecarRequestsAnnotation holds the sidecar's requests, as in `cpu=1,memory=2Gi`. See docs/pods.md#the-sidecar.
	SidecarRequestsAnnotation = Prefix + "sidecar-requests"
	// SidecarLimitsAnnotation holds the sidecar's limits, in the same form.
	SidecarLimitsAnnotation = Prefix + "sidecar-limits"
)

// What wiring writes on a pod. None of it decides how a pod is wired.
const (
	// InjectedAnnotation is an annotation that records what was done, as in `machine=a3-megagpu-8g,stack=tcpxo,release=v1.0.15`.
	// The stack may also be `nics`, `schedule` or `env`. A pod on a GPUPool also has `pool=NAME`.
	InjectedAnnotation = Prefix + "injected"
	// NeedsAnnotation is an annotation that tells the chart's admission policy which daemon and how many NICs the pod must still
	// have once every webhook has run, as in `daemon=tcpxo-daemon,nics=8`.
	NeedsAnnotation = Prefix + "needs"
	// WiredForLabel is a label that holds the plugin release, so that a job's pods can be found and compared.
	// It is empty in mode `nics`.
	WiredForLabel = Prefix + "wired-for"
)

// Names by which pods, GPUPools and the provisioner find each other.
const (
	// ProvisioningGate is the scheduling gate that holds a pod until its GPUPool is ready.
	ProvisioningGate = Prefix + "provisioning"
	// WaitingForLabel is a label that names the GPUPool of a pod that has the gate. It goes when the gate does.
	WaitingForLabel = Prefix + "waiting-for"
	// DemandedAnnotation is an annotation of a GPUPool that says when a pod first asked for it. It starts a lazy pool.
	DemandedAnnotation = Prefix + "demanded"
	// OwnerLabel is a label that names the GPUPool that a Network or GKENetworkParamSet was made for.
	OwnerLabel = Prefix + "owner"
	// TeardownFinalizer is the finalizer that holds a GPUPool whose deletionPolicy is Delete until its resources are gone.
	TeardownFinalizer = Prefix + "teardown"
)

// What `gpudirect bandwidth --label` writes on a node.
const (
	// BandwidthLabel is a label whose value is `passed` or `failed`.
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
