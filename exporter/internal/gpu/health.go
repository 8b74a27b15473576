package gpu

// Health is what a GPU says of its own condition. A nil value is one that it does not have, or that could not be read.
type Health struct {
	// Xids counts the driver's error reports since the GPU was first read.
	Xids map[Xid]uint64
	// UncorrectedECC counts memory errors since the driver was loaded.
	UncorrectedECC *uint64
	RowRemap       *RowRemap
	Slowdown       *Slowdown
	// NeedsRecovery means that the driver asks for a reset, a drain or a reboot.
	NeedsRecovery *bool
	// NVLinksUp counts the links that are active or asleep, and NVLinkRecoveries the times that one was retrained.
	NVLinksUp, NVLinkRecoveries *uint64
}

// Xid is one kind of error report.
type Xid struct {
	Code uint64
	// MIGInstance is empty if it is about the whole GPU.
	MIGInstance string
}

// RowRemap is the state of the replacement of bad rows of memory by spare ones.
type RowRemap struct{ Pending, Failed bool }

// Slowdown has the reasons for lower clocks that are not normal. The hardware sets Hardware for any of its own.
type Slowdown struct{ Thermal, PowerBrake, Hardware bool }
