// Package ranks tests the launch of `gpudirect bandwidth` for real. The pods that the webhook has wired run their own
// commands, with real sshd and Open MPI, each on a node that is a network namespace. `make test-ranks` runs it.
//
// The test binary starts itself again as the first process of new mount, network and PID namespaces. Nothing in
// them can reach a network, and all of it ends with the test.
package ranks
