package nccl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// signature is a line that is known to mean a failure.
type signature struct {
	// texts must all be in the line. The message quotes it from the first on.
	texts      []string
	code       finding.Code
	cause, fix string
	// generic is set for a line that says only that a rank stopped.
	generic bool
	// onlyInTest is set for a line that, before a test has begun, may mean only that its program could not be started.
	onlyInTest bool
}

const (
	checkInstaller = "see that the plugin's installer runs on the node and that the pod is wired, which `gpudirect check` does"
	readDaemonLog  = "read the log of the pod's daemon container, and see with `gpudirect check` that the device injector runs and that the daemon matches the plugin"
	findTheNode    = "either end may be at fault, so find the node with `gpudirect bandwidth --all`"
	checkFirewall  = "see that a firewall rule allows traffic within each GPU VPC and that both pods have the same Networks; if so, run `gpudirect bandwidth --all`"
)

// The lines are from Google's guide to NCCL and gIB logs (docs.cloud.google.com/ai-hypercomputer/docs/nccl), and
// from the sources of NCCL, nccl-tests, Open MPI and Google's TCPX and TCPXO plugins. The first that fits counts.
var signatures = []signature{
	{texts: []string{"error while loading shared libraries"}, code: finding.LibraryNotLoaded, cause: "a library could not be loaded",
		fix: "if it is the image's, list its directory in the annotation gpudirect.dev/extra-library-path; if it is NCCL, " + checkInstaller},
	{texts: []string{"version `GLIBC_", "not found"}, code: finding.LibraryNotLoaded, cause: "the image's glibc is too old for a library", fix: "build on a newer base image"},
	{texts: []string{"Error: network ", " not found"}, code: finding.PluginNotLoaded, cause: "NCCL did not get the network plugin that NCCL_NET names", fix: checkInstaller},
	{texts: []string{"Failed to initialize any NET plugin"}, code: finding.PluginNotLoaded, cause: "NCCL did not get the network plugin that NCCL_NET names", fix: checkInstaller},
	{texts: []string{"mismatch enforced: "}, code: finding.CheckerAborted, cause: "the node's checker stopped NCCL over a variable",
		fix: "take that variable out of the image, script or manifest that sets it; if gpudirect set it, give the expected value in the machine table"},

	{texts: []string{"CUDA initialization failed", "fastrak_gpumem_manager"}, code: finding.DaemonFailed, cause: "the TCPXO daemon sees no GPU",
		fix: "install Google's device injector, which `gpudirect check` looks for"},
	{texts: []string{"Number of GPUs detected in the PCI tree"}, code: finding.DaemonFailed, cause: "the TCPXO daemon does not see every GPU",
		fix: "see that the device injector runs on the node; if it does, a GPU is missing, so report the node to Google"},
	{texts: []string{"Incorrect number of fabric NICs detected"}, code: finding.DaemonFailed, cause: "the TCPXO daemon does not see every GPU NIC",
		fix: "compare the pod's Networks with the node's, which `gpudirect check` does"},
	{texts: []string{"Failed to initialize DXS client"}, code: finding.DaemonFailed, cause: "the TCPXO daemon cannot reach a GPU NIC",
		fix: "start the pod again; if that fails on this node alone, report the node to Google"},
	{texts: []string{"Timeout: RxDM not ready"}, code: finding.DaemonUnreachable, cause: "the plugin found no TCPXO daemon", fix: readDaemonLog},
	{texts: []string{"gpumem fd client connect failed"}, code: finding.DaemonUnreachable, cause: "the plugin could not reach the TCPX daemon's socket", fix: readDaemonLog},
	{texts: []string{"gpu_tx_reg_mr failed"}, code: finding.GPUMemoryRefused, cause: "the TCPX plugin could not register GPU memory, as when it is too old for the driver",
		fix: "install the newest plugin that `gpudirect machines a3-high` lists"},

	// Without WARN, NCCL is about to try again.
	{texts: []string{"ibv_modify_qp failed", "WARN", "No data available"}, code: finding.BrokenGIDTable, cause: "the node's table of RDMA addresses (GIDs) is broken",
		fix: "remove any NCCL_IB_GID_INDEX of your own; if there is none, restart the node"},
	{texts: []string{"ibv_modify_qp failed", "WARN", "Invalid argument"}, code: finding.BrokenGIDTable, cause: "a peer's table of RDMA addresses (GIDs) is broken",
		fix: "remove any NCCL_IB_GID_INDEX of your own; if there is none, restart the node that logs errno 61"},
	{texts: []string{"ibv_modify_qp failed", "WARN", "timed out"}, code: finding.PeerUnreachable, cause: "RDMA could not reach a peer",
		fix: "see that both nodes are in one zone and have the same RDMA Networks; if so, run `gpudirect bandwidth --all`"},
	{texts: []string{"DXS flow ID", "connect timeout"}, code: finding.PeerUnreachable, cause: "TCPXO could not reach a peer", fix: checkFirewall},
	{texts: []string{"DXS flow ID", "accept timeout"}, code: finding.PeerUnreachable, cause: "a peer never connected over TCPXO", fix: checkFirewall},
	{texts: []string{"Got completion from peer", "status=12 "}, code: finding.LinkFault, cause: "an RDMA link failed", fix: findTheNode},
	{texts: []string{"Got completion from peer", "IBV_WC_RETRY_EXC_ERR"}, code: finding.LinkFault, cause: "an RDMA link failed", fix: findTheNode},
	{texts: []string{"Message truncated", "NCCL WARN"}, code: finding.RanksDisagree, cause: "the ranks disagree on a message's size, as when their NCCL versions or variables differ",
		fix: "let the installer finish its rollout, and restart the whole job"},
	{texts: []string{"MNNVL", "is available but not working"}, code: finding.NoIMEXChannel, cause: "NVLink between nodes is there, and the pod has no channel for it",
		fix: "give the job a ComputeDomain, or set NCCL_MNNVL_ENABLE=0 to use the NICs"},

	{texts: []string{"Test NCCL failure"}, generic: true, code: finding.TestCrashed, cause: "NCCL failed", fix: "look for a line with NCCL WARN before it, with NCCL_DEBUG=INFO set"},
	{texts: []string{"Test CUDA failure"}, generic: true, code: finding.TestCrashed, cause: "CUDA failed", fix: "see that the node's driver is new enough for the image, and that its GPUs are healthy"},
	{texts: []string{"Test timeout"}, generic: true, code: finding.TestHung, cause: "a rank waited too long for the others", fix: findTheNode},
	{texts: []string{"time limit for job execution has been reached"}, generic: true, code: finding.TestHung, cause: "the test did not end", fix: findTheNode},
	{texts: []string{"exited on signal", "mpirun noticed"}, generic: true, code: finding.TestCrashed, cause: "a rank was killed", fix: "read the lines before it; signal 9 often means too little memory"},
	{texts: []string{"processes exited with non-zero status"}, generic: true, onlyInTest: true, code: finding.TestCrashed, cause: "a rank failed", fix: "read the lines before it"},

	// A job on one node runs well without the plugin, so this only explains a wrong transport.
	{texts: []string{"NET/Plugin: Could not find: libnccl-net.so"}},
}

// failure is the first line of a log that fits a signature.
type failure struct {
	*signature
	line        int
	host, quote string
}

var testHost = regexp.MustCompile(`^([\w.-]{1,253}): Test `)

func (l *Log) matchSignatures(number int, host, line string) {
	for i := range signatures {
		s := &signatures[i]
		if (s.onlyInTest && len(l.Tests) == 0) || !list.All(s.texts, func(t string) bool { return strings.Contains(line, t) }) {
			continue
		}
		if m := testHost.FindStringSubmatch(line); m != nil {
			host = m[1]
		}
		if s.code == "" {
			l.pluginMissing = true
		} else if !slices.ContainsFunc(l.failures, func(f failure) bool { return f.cause == s.cause }) {
			_, rest, _ := strings.Cut(line, s.texts[0])
			l.failures = append(l.failures, failure{s, number, host, s.texts[0] + rest})
		}
		return
	}
}

func (f failure) finding() *finding.Finding {
	where := fmt.Sprint("line ", f.line)
	if f.host != "" {
		where += ", from " + f.host
	}
	return f.code.Cause("%s (%s: %s)", f.cause, where, text.Quote(f.quote)).Fix("%s", f.fix)
}
