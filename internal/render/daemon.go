package render

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

const probePeriodSeconds = 5

// wireDaemon completes the pod's daemon. If there is none, it completes an empty container and appends that.
func wireDaemon(e *editor) (*containerEditor, *finding.Finding) {
	spec := e.plan.Stack.Daemon
	d := &containerEditor{Container: facts.Container{ContainerSpec: &facts.ContainerSpec{Name: spec.Name}, Init: true, Index: len(e.pod.Spec.InitContainers)}, editor: e}
	if own := e.plan.Daemon.Own; own != nil {
		d = e.container(*own)
	}
	if d.Image == "" {
		set(d.edits, d.path+"/image", &d.Image, e.plan.Daemon.Image)
	}
	if d.isNew() {
		d.ImagePullPolicy = spec.ImagePullPolicy
	}
	if d.Command == nil && d.Args == nil {
		set(d.edits, d.path+"/command", &d.Command, spec.Command)
		set(d.edits, d.path+"/args", &d.Args, e.plan.Release.Value.DaemonArgs)
	}
	setDaemonEnv(d)
	for _, step := range []func(*containerEditor) *finding.Finding{makeNativeSidecar, mountDaemon, grantDaemonRights, injectDevices, sizeDaemon} {
		if refusal := step(d); refusal != nil {
			return nil, refusal
		}
	}
	warnOfUncountedRequests(d)
	if d.isNew() {
		appendItem(&e.patch, "/spec/initContainers", &e.pod.Spec.InitContainers, *d.ContainerSpec)
	}
	return d, nil
}

// makeNativeSidecar makes the daemon a native sidecar, which starts before the workload and ends with it.
func makeNativeSidecar(d *containerEditor) *finding.Finding {
	switch {
	case !d.Init:
		d.warn(finding.DaemonNeverExits.Cause("%s never exits, so a Job with this pod will not end", d).
			Fix("remove it to get a native sidecar, or move it to initContainers"))
	case d.RestartPolicy == "":
		set(d.edits, d.path+"/restartPolicy", &d.RestartPolicy, corev1.ContainerRestartPolicyAlways)
	case d.RestartPolicy != corev1.ContainerRestartPolicyAlways:
		return finding.DaemonConflict.Cause("%s never exits, so the pod would never start", d).Fix("give it restartPolicy: Always")
	}
	return nil
}

// setDaemonEnv also adds the startup probe, which reads the file that one of the variables names.
func setDaemonEnv(d *containerEditor) {
	spec := d.plan.Stack.Daemon
	var added []facts.EnvVar
	for _, name := range list.SortedKeys(spec.Env) {
		if !d.HasEnv(name) {
			added = append(added, facts.EnvVar{Name: name, Value: spec.Env[name]})
		} else if name == facts.LibraryPathVariable {
			mergeLibraryPath(d, decide.Workload{LibraryPath: strings.Split(spec.Env[name], ":")})
		}
	}
	// A daemon of unknown version may never write the file, and a probe would then kill it.
	probed := d.Init && d.StartupProbe == nil && d.plan.Release.Value.HealthFile != "" && facts.RunsDaemonOf(d.Image, d.plan.Release.Value)
	if probed && !d.HasEnv(spec.HealthVariable) {
		added = append(added, facts.EnvVar{Name: spec.HealthVariable, Value: d.plan.Release.Value.HealthFile})
	}
	prependItems(d.edits, d.path+"/env", &d.Env, added)
	if file, known := d.LiteralEnv(spec.HealthVariable); probed && known && file != "" {
		set(d.edits, d.path+"/startupProbe", &d.StartupProbe, &corev1.Probe{
			ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"cat", file}}},
			InitialDelaySeconds: 1,
			PeriodSeconds:       probePeriodSeconds,
			TimeoutSeconds:      1,
			FailureThreshold:    (spec.StartupSeconds + probePeriodSeconds - 1) / probePeriodSeconds,
		})
	}
}

func mountDaemon(d *containerEditor) *finding.Finding {
	if refusal := mountHost(d, d.plan.Daemon.Mounts); refusal != nil {
		return refusal
	}
	maskToken(d)
	if d.plan.Stack.Daemon.Socket != nil {
		return mountSocket(d)
	}
	return nil
}

// maskToken keeps the pod's credentials from a container of ours, which has no use for them. The API server mounts them in
// any container that has nothing at that path, and would then have to call every webhook again.
func maskToken(d *containerEditor) {
	if d.isNew() && ptr.Deref(d.pod.Spec.AutomountServiceAccountToken, true) {
		name := d.ensureVolume("no-token", facts.Volume{EmptyDir: &facts.EmptyDir{}}, func(v facts.Volume) bool { return v.Name == volumePrefix+"no-token" && v.EmptyDir != nil })
		d.addMount(corev1.VolumeMount{Name: name, MountPath: facts.TokenDirectory, ReadOnly: true})
	}
}

func deviceList(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return "- path: " + strings.Join(paths, "\n- path: ") + "\n"
}

// injectDevices gives the daemon the GPUs, which it cannot request: the workload has them all.
func injectDevices(d *containerEditor) *finding.Finding {
	if d.pod.Spec.HostNetwork && d.IsPrivileged() {
		return nil
	}
	key := facts.DevicesAnnotationPrefix + d.Name
	type device struct {
		Path string `yaml:"path"`
	}
	var have []device
	existing := facts.Meta(d.pod).Annotations[key]
	// Nearly every pod has no list or ours, and needs no parser.
	if whole := deviceList(d.plan.Stack.Daemon.Devices); existing == "" || existing == whole {
		if whole != "" {
			d.annotate(key, whole)
		}
		return nil
	}
	if len(existing) > facts.MaxAnnotation || yaml.Unmarshal([]byte(existing), &have) != nil {
		return finding.DaemonConflict.Cause(`annotation %s is not a YAML list of "- path: /dev/..."`, key).Fix("correct it, or remove it to have it written for you")
	}
	missing := list.Filter(d.plan.Stack.Daemon.Devices, func(p string) bool { return !slices.Contains(have, device{p}) })
	if len(missing) == 0 {
		return nil
	}
	completed := existing
	if !strings.HasSuffix(completed, "\n") {
		completed += "\n"
	}
	completed += deviceList(missing)
	// Lines can be added only to a list in block style.
	var now []device
	if yaml.Unmarshal([]byte(completed), &now) != nil || len(now) != len(have)+len(missing) {
		return finding.DaemonConflict.Cause("annotation %s lacks %s", key, strings.Join(missing, ", ")).Fix("add them, or remove it to have it written for you")
	}
	d.annotate(key, completed)
	return nil
}
