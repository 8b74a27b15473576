package nccl

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/gpudirect/gpudirect/internal/finding"
)

// socketTransport is NCCL's name for plain TCP.
const socketTransport = "Socket"

var interfaceVersion = regexp.MustCompile(`_v\d+$`)

// sameTransport ignores the version of NCCL's plugin interface, which TCPX has in its name.
func sameTransport(a, b string) bool {
	return interfaceVersion.ReplaceAllString(a, "") == interfaceVersion.ReplaceAllString(b, "")
}

func (l *Log) judgeTransport(used Transport, expected string) *finding.Finding {
	if sameTransport(used.Name, expected) || (expected == "" && used.Name != socketTransport) {
		return nil
	}
	name := used.Name
	if name == socketTransport {
		name = "plain TCP (" + name + ")"
	}
	cause := fmt.Sprintf("%s used %s, and not %s", cmp.Or(used.Host, "NCCL"), name, cmp.Or(expected, "GPUDirect"))
	switch {
	case l.pluginMissing:
		return finding.WrongTransport.Cause("%s, because NCCL found no plugin on its library path", cause).Fix("%s, and that nothing replaces LD_LIBRARY_PATH", checkInstaller)
	case used.Name == socketTransport || used.Name == "IB":
		return finding.WrongTransport.Cause("%s, so the plugin did not load or did not start", cause).Fix("read the lines with NET/ before that; %s", checkInstaller)
	}
	return finding.WrongTransport.Cause("%s", cause).Fix("see that the machine type is the right one, and that no other stack's installer runs on its nodes")
}
