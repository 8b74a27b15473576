package main

import (
	"testing"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/hack/compat"
)

func TestReleasedFlags(t *testing.T) {
	compat.HoldLines(t, "../../hack/compat/baseline/flags.txt", compat.Flags(newRootCommand()))
}

// The Go API holds each key's spelling. This holds that pods may still carry it.
func TestReleasedPodKeys(t *testing.T) {
	compat.HoldLines(t, "../../hack/compat/baseline/pod-annotations.txt", v1alpha1.PodAnnotations())
	compat.HoldLines(t, "../../hack/compat/baseline/pod-labels.txt", v1alpha1.PodLabels())
}
