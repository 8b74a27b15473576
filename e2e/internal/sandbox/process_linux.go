package sandbox

import "syscall"

// childAttributes keep Ctrl-C from reaching a child before we stop it, and end it if we are killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
