package render

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

var flagValue = regexp.MustCompile(`^[=\s\\"']+(/[^\s"';\\]*)`)

// socketDirectory returns where the daemon listens, which a hand-written one may have changed.
// It is "" if the command line names a directory in a way that cannot be read.
func socketDirectory(daemon *containerEditor) string {
	socket := daemon.plan.Stack.Daemon.Socket
	commandLine, _ := daemon.Expand(daemon.CommandLine(), len(daemon.Env))
	_, rest, named := strings.Cut(commandLine, socket.Flag)
	if !named {
		return socket.Directory
	}
	for after := range strings.SplitSeq(rest, socket.Flag) {
		if match := flagValue.FindStringSubmatch(after); match != nil {
			if strings.ContainsAny(match[1], "$:") {
				break
			}
			return path.Clean(match[1])
		}
	}
	return ""
}

// mountSocket gives the daemon a volume to listen in: the one that a workload expects it in, or a new one.
func mountSocket(daemon *containerEditor) *finding.Finding {
	dir := socketDirectory(daemon)
	if dir == "" {
		return finding.DaemonConflict.Cause("%s gives %s a value that cannot be read here, so its socket cannot be shared", daemon, daemon.plan.Stack.Daemon.Socket.Flag).
			Fix("write the directory out")
	}
	if daemon.MountCovering(dir) != nil {
		return nil
	}
	for _, c := range daemon.workloads() {
		if m := c.MountAt(dir); m != nil && m.SubPathExpr == "" {
			if v := facts.FindVolume(daemon.pod, m.Name); v.EmptyDir != nil || v.HostPath != nil {
				daemon.addMount(corev1.VolumeMount{Name: m.Name, MountPath: dir, SubPath: m.SubPath})
				return nil
			}
		}
	}
	name := daemon.ensureVolume("socket", facts.Volume{EmptyDir: &facts.EmptyDir{}}, nil)
	daemon.addMount(corev1.VolumeMount{Name: name, MountPath: dir})
	return nil
}

// shareSocket lets a workload see the daemon's socket, and returns the directory that it sees it in.
func shareSocket(c, daemon *containerEditor) (string, *finding.Finding) {
	socket := c.plan.Stack.Daemon.Socket
	listen := socketDirectory(daemon)
	source := daemon.MountCovering(listen)
	inVolume := facts.PathInVolume(source, listen)
	seesSocketAt := func(dir string) bool {
		m := c.MountCovering(dir)
		return m != nil && ((m.Name == source.Name && facts.PathInVolume(m, dir) == inVolume) ||
			(facts.HostPathAt(c.pod, m, dir) != "" && facts.HostPathAt(c.pod, m, dir) == facts.HostPathAt(c.pod, source, listen)))
	}

	dir := socket.Directory
	if own, known := c.LiteralEnv(socket.Variable); known && path.IsAbs(own) && !strings.Contains(own, ":") {
		dir = path.Clean(own)
	} else if c.HasEnv(socket.Variable) {
		return "", finding.MountConflict.Cause("%s sets %s, but not to an absolute path that can be read here", c, socket.Variable).
			Fix("write the directory out, or remove the variable")
	} else if i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return seesSocketAt(facts.MountPath(&m)) }); i >= 0 && !seesSocketAt(dir) {
		dir = facts.MountPath(&c.VolumeMounts[i])
	}
	if c.plan.Settings.Skips(socket.Variable) && !c.HasEnv(socket.Variable) {
		c.warn(finding.EnvSkipped.Cause("%s: %s is left alone, and the plugin finds the daemon only if it is %s", c, socket.Variable, text.Quote(dir)).
			Fix(fixUnskip))
	}
	if seesSocketAt(dir) {
		return dir, nil
	}
	if cover := c.MountAt(dir); cover != nil {
		return "", finding.MountConflict.Cause("%s mounts volume %s at %s, where %s's socket must be", c, text.Quote(cover.Name), text.Quote(dir), daemon.Name).
			Fix("move that mount, or name a free directory in %s", socket.Variable)
	}
	c.addMount(corev1.VolumeMount{Name: source.Name, MountPath: dir, SubPath: strings.TrimPrefix(inVolume, "/")})
	return dir, nil
}
