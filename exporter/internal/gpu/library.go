package gpu

// Library is a loaded NVML.
type Library interface {
	// Count returns the number of GPUs, first connecting to the kernel's driver if need be. Calls must not overlap.
	Count() (int, error)
	// Read returns all that can be read of one GPU. Calls for different GPUs may overlap.
	Read(index int) GPU
	// Version returns the driver's, or is empty. It is valid once Count has succeeded.
	Version() string
	// Lacks returns the functions that the library is too old to have.
	Lacks() []string
}
