//go:build !linux

package sandbox

import "syscall"

// childAttributes leave a child in our process group, since only Linux can end it with its parent.
func childAttributes() *syscall.SysProcAttr { return nil }
