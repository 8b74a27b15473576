package main

import (
	"testing"

	"github.com/gpudirect/gpudirect/hack/compat"
)

func TestReleasedFlags(t *testing.T) {
	cmd := newCommand()
	cmd.Version = "any" // Without one there is no --version.
	compat.HoldLines(t, "../../hack/compat/baseline/flags-exporter.txt", compat.Flags(cmd))
}
