package finding

// Code names a kind of finding. It is the reason of an event, a label of a metric and a heading in
// docs/troubleshooting.md, so one that has been released never changes.
type Code string

// Topic groups the codes that come from a pod's surroundings.
type Topic string

// The topics.
const (
	TopicRelease     Topic = "PluginRelease"
	TopicNetworks    Topic = "Networks"
	TopicQueue       Topic = "Queue"
	TopicPodSecurity Topic = "PodSecurity"
	TopicMesh        Topic = "ServiceMesh"
	TopicHostname    Topic = "Hostname"
)

// Refusals.
var (
	InvalidValue         = refusal("InvalidValue")
	TooLarge             = refusal("TooLarge")
	NoMachine            = refusal("NoMachine")
	AmbiguousMachine     = refusal("AmbiguousMachine")
	PartialNode          = refusal("PartialNode")
	NotWholeGPUs         = refusal("NotWholeGPUs")
	ClaimMissing         = refusal("ClaimMissing")
	GPUContainerNotFirst = refusal("GPUContainerNotFirst")
	NoPool               = refusal("NoPool")
	AmbiguousPool        = refusal("AmbiguousPool")
	NetworkMissing       = refusal("NetworkMissing")
	AmbiguousNetworks    = refusal("AmbiguousNetworks")
	NetworkConflict      = refusal("NetworkConflict")
	MountConflict        = refusal("MountConflict")
	EnvMismatch          = refusal("EnvMismatch")
	DaemonConflict       = refusal("DaemonConflict")
	NeedsPrivilege       = refusal("NeedsPrivilege")
	LimitRangeConflict   = refusal("LimitRangeConflict")
	JobWiringLost        = refusal("JobWiringLost")
)

// Warnings about what the pod asks for, and where it goes.
var (
	WouldBeWired          = warning("WouldBeWired", "")
	UnknownKey            = warning("UnknownKey", "")
	NoGPUs                = warning("NoGPUs", "")
	ClassUnread           = warning("ClassUnread", "")
	SelectorBesideClass   = warning("SelectorBesideClass", "")
	ClassMayVary          = warning("ClassMayVary", "")
	PartOfNode            = warning("PartOfNode", "")
	SplitGPUs             = warning("SplitGPUs", "")
	MachineAssumed        = warning("MachineAssumed", "")
	TimeSliced            = warning("TimeSliced", "")
	NoProvisioningRequest = warning("NoProvisioningRequest", "")
	PoolPassedOver        = warning("PoolPassedOver", "")
	JobSplit              = warning("JobSplit", "")
	ClaimQueued           = warning("ClaimQueued", TopicQueue)
	OpenPlacement         = warning("OpenPlacement", TopicQueue)
)

// Warnings about the plugin and its release.
var (
	DaemonMismatch      = warning("DaemonMismatch", TopicRelease)
	UnknownRelease      = warning("UnknownRelease", TopicRelease)
	InstallerMissing    = warning("InstallerMissing", TopicRelease)
	InstallerMismatch   = warning("InstallerMismatch", TopicRelease)
	InstallerRollingOut = warning("InstallerRollingOut", TopicRelease)
	MixedReleases       = warning("MixedReleases", TopicRelease)
	PluginOfOtherStack  = warning("PluginOfOtherStack", "")
	PluginAssumed       = warning("PluginAssumed", "")
	PluginShadowed      = warning("PluginShadowed", "")
	PluginBypassed      = warning("PluginBypassed", "")
	OtherTransport      = warning("OtherTransport", "")
	RDMADisabled        = warning("RDMADisabled", "")
	Unconfirmed         = warning("Unconfirmed", "")
)

// Warnings about the NICs.
var (
	NetworksAssumed = warning("NetworksAssumed", TopicNetworks)
	NetworksIgnored = warning("NetworksIgnored", "")
	ClaimAssumed    = warning("ClaimAssumed", "")
	NICsNotPaired   = warning("NICsNotPaired", "")
	TooFewNICs      = warning("TooFewNICs", "")
)

// Warnings about the daemon.
var (
	DaemonNeverExits  = warning("DaemonNeverExits", "")
	RunsBeforeDaemon  = warning("RunsBeforeDaemon", "")
	MadePrivileged    = warning("MadePrivileged", "")
	PullSecretsHidden = warning("PullSecretsHidden", "")
	SidecarSized      = warning("SidecarSized", "")
	SidecarSizeKept   = warning("SidecarSizeKept", "")
	QoSLowered        = warning("QoSLowered", "")
	SidecarUncounted  = warning("SidecarUncounted", TopicQueue)
)

// Warnings about variables.
var (
	LibraryPathHidden = warning("LibraryPathHidden", "")
	LibraryPathUnread = warning("LibraryPathUnread", "")
	EnvFromHidden     = warning("EnvFromHidden", "")
	EnvSkipped        = warning("EnvSkipped", "")
	EnvDiffers        = warning("EnvDiffers", "")
	CheckerMayAbort   = warning("CheckerMayAbort", "")
)

// Warnings about what is not ours to change.
var (
	ComputeDomainMissing  = warning("ComputeDomainMissing", "")
	NVLinkOff             = warning("NVLinkOff", "")
	DRADriverAssumed      = warning("DRADriverAssumed", "")
	ComputeDomainIgnored  = warning("ComputeDomainIgnored", "")
	PodSecurity           = warning("PodSecurity", TopicPodSecurity)
	ServiceMesh           = warning("ServiceMesh", TopicMesh)
	UserNamespace         = warning("UserNamespace", "")
	CapabilityIneffective = warning("CapabilityIneffective", "")
	HostnameTooLong       = warning("HostnameTooLong", TopicHostname)
)

// Warnings of the webhook about itself.
var (
	JobNotRecorded = warning("JobNotRecorded", "")
)

// Warnings about a whole workload, which only a manifest shows.
var (
	MisplacedOptIn   = warning("MisplacedOptIn", "")
	NoPodTemplate    = warning("NoPodTemplate", "")
	HalfWiredJob     = warning("HalfWiredJob", "")
	PodFailurePolicy = warning("PodFailurePolicy", "")
)

// Warnings of `gpudirect check` and `gpudirect explain`.
var (
	NotOptedIn         = warning("NotOptedIn", "")
	AdmittedUnwired    = warning("AdmittedUnwired", "")
	QueueMissing       = warning("QueueMissing", TopicQueue)
	FlavorRefused      = warning("FlavorRefused", TopicQueue)
	FlavorWithoutStack = warning("FlavorWithoutStack", TopicQueue)
	ClaimMayNotQueue   = warning("ClaimMayNotQueue", TopicQueue)
	ClaimCannotQueue   = warning("ClaimCannotQueue", TopicQueue)
	NoTopologyRequest  = warning("NoTopologyRequest", TopicQueue)
	ResourceNotCovered = warning("ResourceNotCovered", TopicQueue)
)

// Warnings of `gpudirect inject` about its input and its output.
var (
	RepeatedKey     = warning("RepeatedKey", "")
	FileLeftOut     = warning("FileLeftOut", "")
	NothingWired    = warning("NothingWired", "")
	FlavorSelected  = warning("FlavorSelected", "")
	FlavorUnchecked = warning("FlavorUnchecked", "")
	NoFlavor        = warning("NoFlavor", "")
)

// Warnings of `gpudirect uninject`.
var (
	WiringKept     = warning("WiringKept", "")
	StillHandWired = warning("StillHandWired", "")
)

// Failures that the log of a job or of a bandwidth test shows.
var (
	LibraryNotLoaded  = failure("LibraryNotLoaded")
	PluginNotLoaded   = failure("PluginNotLoaded")
	CheckerAborted    = failure("CheckerAborted")
	DaemonFailed      = failure("DaemonFailed")
	DaemonUnreachable = failure("DaemonUnreachable")
	GPUMemoryRefused  = failure("GPUMemoryRefused")
	BrokenGIDTable    = failure("BrokenGIDTable")
	PeerUnreachable   = failure("PeerUnreachable")
	LinkFault         = failure("LinkFault")
	RanksDisagree     = failure("RanksDisagree")
	NoIMEXChannel     = failure("NoIMEXChannel")
	WrongTransport    = failure("WrongTransport")
	WrongResults      = failure("WrongResults")
	BelowFloor        = failure("BelowFloor")
	TestCrashed       = failure("TestCrashed")
	TestHung          = failure("TestHung")
	BadNode           = failure("BadNode")
	NoNodeNamed       = failure("NoNodeNamed")
)

// Warnings of `gpudirect bandwidth`. All but the last leave it unable to tell.
var (
	TestNotRun       = warning("TestNotRun", "")
	NoTestInLog      = warning("NoTestInLog", "")
	LogIncomplete    = warning("LogIncomplete", "")
	TransportUnknown = warning("TransportUnknown", "")
	NotComparable    = warning("NotComparable", "")
	NoFloor          = warning("NoFloor", "")
	ResultsUnchecked = warning("ResultsUnchecked", "")
)

type entry struct {
	rank     int
	severity Severity
	topic    Topic
}

var entries = map[Code]entry{}

func refusal(c Code) Code { entries[c] = entry{len(entries), Refusal, ""}; return c }

func failure(c Code) Code { entries[c] = entry{len(entries), Failure, ""}; return c }

func warning(c Code, topic Topic) Code { entries[c] = entry{len(entries), Warning, topic}; return c }

// IsInformative reports whether the code only says what was done, at no cost in speed or correctness. It causes no event.
func (c Code) IsInformative() bool {
	switch c {
	case ClaimQueued, SidecarSized, SidecarSizeKept, MadePrivileged, Unconfirmed, NetworksIgnored, ComputeDomainIgnored:
		return true
	}
	return false
}

// Topic returns "" for most codes.
func (c Code) Topic() Topic { return entries[c].topic }

// Codes returns every code with its severity.
func Codes() map[Code]Severity {
	codes := make(map[Code]Severity, len(entries))
	for code, e := range entries {
		codes[code] = e.severity
	}
	return codes
}
