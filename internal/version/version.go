// Package version says which build is running.
package version

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// stamped is set by the Makefile, through the linker.
var stamped string

// String returns the version that the Makefile stamped, or else the one that the go command recorded.
func String() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(stamped, module, "(devel)")
}

// Describe returns the line that `gpudirect version` prints.
func Describe() string {
	return fmt.Sprintf("gpudirect %s (%s, %s/%s)", String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
