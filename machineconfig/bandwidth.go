package machineconfig

import (
	"cmp"
	"regexp"

	"github.com/gpudirect/gpudirect/machineconfig/internal/overlay"
)

// BandwidthTest is how `gpudirect bandwidth` measures a stack or a machine, and what it expects.
type BandwidthTest struct {
	Source string `json:"source,omitempty"`
	// Image has bash, sshd, Open MPI and Program. With no tag, it gets that of the pod's plugin release.
	Image string `json:"image,omitempty"`
	// Program is the path of nccl-tests' all_gather_perf, built with MPI.
	Program string `json:"program,omitempty"`
	// CPUs is the list, as taskset takes it, that the ranks are held to.
	CPUs string `json:"cpus,omitempty"`
	Env  Env    `json:"env,omitempty"`
	// Floor is the least bus bandwidth of two healthy nodes, in GB/s: the mean of an all-gather from 2 GiB to 8 GiB.
	// It is 0 where none is known.
	Floor int `json:"floor,omitempty"`
}

// BandwidthTestOf returns the stack's test with the machine's overrides.
func (t *Table) BandwidthTestOf(m *Machine) BandwidthTest {
	stack := t.StackOf(m)
	if stack == nil {
		return BandwidthTest{}
	}
	own, base, env := m.Bandwidth, stack.Bandwidth, Env{}
	for name, value := range mergeEnv(base.Env, own.Env) {
		env[name] = &value
	}
	return BandwidthTest{
		Source: cmp.Or(own.Source, base.Source), Image: cmp.Or(own.Image, base.Image), Program: cmp.Or(own.Program, base.Program),
		CPUs: cmp.Or(own.CPUs, base.CPUs), Env: env, Floor: cmp.Or(own.Floor, base.Floor),
	}
}

var cpuListPattern = regexp.MustCompile(`^(\d+(-\d+)?(,\d+(-\d+)?)*)?$`)

func (v *validator) bandwidthTest(at overlay.Path, b BandwidthTest) {
	if b.Program != "" {
		v.absolute(at.Child("program"), b.Program)
	}
	v.require(cpuListPattern.MatchString(b.CPUs), at.Child("cpus"), "%q is not a list of CPUs such as 0-7,52-59", b.CPUs)
	v.env(at.Child("env"), b.Env)
}
