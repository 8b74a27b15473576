package inject_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestTheStartupProbeIsPatient(t *testing.T) {
	sidecar := given{mode: "tcpxo"}.wire(t).sidecar()
	assert.Equal(t, []string{"cat", env(sidecar)["HEALTH_CHECK_LOG_FILE"]}, sidecar.StartupProbe.Exec.Command)
	assert.EqualValues(t, 120, sidecar.StartupProbe.PeriodSeconds*sidecar.StartupProbe.FailureThreshold)
	assert.Nil(t, given{mode: "tcpxo", table: "stacks: {tcpxo: {defaultRelease: v1.0.4}}"}.wire(t).sidecar().StartupProbe, "that daemon writes no health file")
}

func TestAnOrdinaryDaemonStaysWhereItIsAndChoosesTheRelease(t *testing.T) {
	const image = "mirror.example/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.14@sha256:0123"
	w := given{mode: "tcpxo", others: "{name: rxdm, image: '" + image + "', command: [mine]}"}.wire(t)
	daemon := w.Spec.Containers[1]
	assert.Empty(t, w.Spec.InitContainers)
	assert.Equal(t, image, daemon.Image)
	assert.Equal(t, []string{"mine"}, daemon.Command)
	assert.Empty(t, daemon.Args)
	assert.Equal(t, "/proc/sys", w.mounts(daemon)["/hostprocsysfs"])
	assert.Contains(t, w.Annotations, "devices.gke.io/container.rxdm")

	assert.Contains(t, w.Annotations[record], "release=v1.0.8-1")
	assert.Equal(t, "Simple", env(w.main())["NCCL_PROTO"])
	assert.Contains(t, w.warned(), "a Job with this pod will not end")
	assert.Contains(t, w.warned(), "the nodes are taken to have v1.0.15")
}

func TestADaemonOfUnknownVersionGetsNoProbe(t *testing.T) {
	w := given{mode: "tcpxo", spec: "initContainers: [{name: tcpxo-daemon, image: own:latest}]"}.wire(t)
	assert.Nil(t, w.sidecar().StartupProbe)
	assert.Contains(t, w.warned(), "a tag that is not in the machine table")
}

func TestTheProbeReadsTheDaemonsOwnHealthFile(t *testing.T) {
	w := given{mode: "tcpxo", spec: "initContainers: [{name: d, image: '" + tcpxoImage + ":v1.0.21', env: [{name: HEALTH_CHECK_LOG_FILE, value: /run/up}]}]"}.wire(t)
	assert.Equal(t, []string{"cat", "/run/up"}, w.sidecar().StartupProbe.Exec.Command)
}

func TestAHandWiredDaemonKeepsAGuaranteedLookingPodBurstable(t *testing.T) {
	w := given{mode: "tcpxo", main: "resources: {limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 8}}", others: "{name: tcpxo-daemon, image: own}"}.wire(t)
	assert.Zero(t, w.Spec.Containers[1].Resources)
}

func TestTheTCPXSocket(t *testing.T) {
	const variable = "NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX"
	daemon := func(dir string) string {
		return "{name: tcpx-daemon, image: '" + tcpxImage + ":v2.0.15', command: [sh, -c, 'rxdm --uds_path " + dir + " --x'], volumeMounts: [{name: s, mountPath: " + dir + "}]}"
	}
	const volumes = "volumes: [{name: s, emptyDir: {}}, {name: other, emptyDir: {}}]"
	for name, tt := range map[string]struct {
		given
		dir, volume string
	}{
		"ours":                        {given{}, "/run/tcpx", "gpudirect-socket"},
		"in /tmp on request":          {given{main: "env: [{name: " + variable + ", value: /tmp}]"}, "/tmp", "gpudirect-socket"},
		"in /tmp as Google's samples": {given{spec: volumes, others: daemon("/run/tcpx"), main: "volumeMounts: [{name: s, mountPath: /tmp}]"}, "/tmp", "s"},
		"only the daemon has it":      {given{spec: volumes, others: daemon("/sockets")}, "/run/tcpx", "s"},
		"only the workload has it":    {given{spec: volumes, main: "volumeMounts: [{name: s, mountPath: /run/tcpx}]"}, "/run/tcpx", "s"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.mode = "tcpx"
			w := tt.wire(t)
			assert.Equal(t, tt.dir, env(w.main())[variable])
			assert.Equal(t, tt.volume, w.mounts(w.main())[tt.dir])
			d := append(w.Spec.Containers[1:], w.Spec.InitContainers...)[0]
			assert.Len(t, filterMounts(d, tt.volume), 1)
		})
	}
	given{mode: "tcpx", spec: volumes, others: daemon("/run/tcpx"), main: "volumeMounts: [{name: other, mountPath: /run/tcpx}]"}.refused(t, "where tcpx-daemon's socket must be")
	given{mode: "tcpx", main: "env: [{name: " + variable + ", value: $(ELSEWHERE)}]"}.refused(t, "not to an absolute path")
}

func filterMounts(c corev1.Container, volume string) (mounts []corev1.VolumeMount) {
	for _, m := range c.VolumeMounts {
		if m.Name == volume {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

func TestAPodsOwnDeviceList(t *testing.T) {
	const key = "devices.gke.io/container.tcpxo-daemon"
	list := given{mode: "tcpxo", annotations: key + `: "- path: /dev/nvidia3\n  uid: 5"`}.wire(t).Annotations[key]
	assert.True(t, strings.HasPrefix(list, "- path: /dev/nvidia3\n  uid: 5\n- path: /dev/nvidia0\n"), list)
	assert.Equal(t, 11, strings.Count(list, "- path:"))

	given{mode: "tcpxo", annotations: key + ": '[{path: /dev/nvidia0}]'"}.refused(t, "lacks /dev/nvidia1")
	given{mode: "tcpxo", annotations: key + ": /dev/nvidia0"}.refused(t, "is not a YAML list")
}

func TestDaemonsThatCannotWork(t *testing.T) {
	for containers, want := range map[string]string{
		"{name: tcpxo-daemon, image: '" + tcpxImage + ":v2.0.15'}":                                           "is the tcpx daemon, but a3-megagpu-8g uses tcpxo",
		"{name: tcpxo-daemon, image: d}, {name: b, image: '" + tcpxoImage + ":v1.0.21'}":                     "are both GPUDirect daemons",
		"{name: tcpxo-daemon, image: d, restartPolicy: Never}":                                               "give it restartPolicy: Always",
		"{name: tcpxo-daemon, image: d, resources: {limits: {nvidia.com/gpu: 1}}}":                           "must not request GPUs",
		"{name: tcpxo-daemon, image: d, securityContext: {runAsUser: 5}}":                                    "must run as root",
		"{name: tcpxo-daemon, image: d, volumeMounts: [{name: sys, mountPath: /hostsysfs, readOnly: true}]}": "remove readOnly",
	} {
		given{mode: "tcpxo", spec: "volumes: [{name: sys, hostPath: {path: /sys}}], initContainers: [" + containers + "]"}.refused(t, want)
	}
}

func TestASocketDirectoryGivenByReference(t *testing.T) {
	g := given{mode: "tcpx", others: "{name: tcpx-daemon, image: d, args: [--uds_path, $(S)], env: [{name: S, value: /sock}]}"}
	w := g.wire(t)
	assert.Equal(t, w.mounts(w.main())["/run/tcpx"], w.mounts(w.Spec.Containers[1])["/sock"])
	g.others = "{name: tcpx-daemon, image: d, command: [sh, -c, 'rxdm --uds_path $S']}"
	g.refused(t, "its socket cannot be shared")
	assert.Contains(t, given{mode: "tcpx", annotations: "~/skip-env: NCCL_GPUDIRECTTCPX_UNIX_CLIENT_PREFIX"}.wire(t).warned(), "finds the daemon only if")
}

func TestADaemonsOwnResourcesBeatTheAnnotationWithAWarning(t *testing.T) {
	w := given{mode: "tcpxo", annotations: "~/sidecar-limits: cpu=2", others: "{name: tcpxo-daemon, image: d, resources: {requests: {cpu: 1}}}"}.wire(t)
	assert.Contains(t, w.warned(), "has resources of its own")
}

func TestPrivilegedWorkloadsAreConsentForThePodsOwnDaemon(t *testing.T) {
	const daemon = "hostNetwork: true, initContainers: [{name: tcpxo-daemon, restartPolicy: Always, image: '" + tcpxoImage + ":v1.0.21'"
	g := given{mode: "tcpxo", spec: daemon + "}]", main: "securityContext: {privileged: true}"}
	w := g.wire(t)
	assert.True(t, *w.sidecar().SecurityContext.Privileged)
	assert.Contains(t, w.codes(), "MadePrivileged")

	g.annotations = "devices.gke.io/container.tcpxo-daemon: '- path: /dev/nvidia0'"
	g.spec = daemon + ", volumeMounts: [{name: s, mountPath: /hostsysfs}, {name: p, mountPath: /hostprocsysfs}]}], " +
		"volumes: [{name: s, hostPath: {path: /sys}}, {name: p, hostPath: {path: /proc/sys}}]"
	assert.Nil(t, g.wire(t).sidecar().SecurityContext.Privileged, "with its devices and mounts, it needs none")
}

func TestTheAdminsPullSecretComesOnceAfterThePodsOwn(t *testing.T) {
	const table = "{version: 1, imagePullSecrets: [mirror, theirs]}"
	w := given{mode: "tcpxo", table: table, spec: "imagePullSecrets: [{name: theirs}]"}.wire(t)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "theirs"}, {Name: "mirror"}}, w.Spec.ImagePullSecrets)
	assert.NotContains(t, w.codes(), "PullSecretsHidden")
	assert.Contains(t, given{mode: "tcpxo", table: table}.wire(t).codes(), "PullSecretsHidden")
	assert.Empty(t, given{annotations: onA4, table: table}.wire(t).Spec.ImagePullSecrets, "it gets no image of ours")
}

func TestALauncherThatAlsoWorksGetsTheDaemonAndTheFlags(t *testing.T) {
	for _, g := range []given{
		{mode: "tcpxo", main: "command: [sh, -c, mpirun $GPUDIRECT_MPI_ARGS train]"},
		{mode: "tcpxo", metadata: "labels: {training.kubeflow.org/job-role: launcher}"},
	} {
		w := g.wire(t)
		assert.Equal(t, "tcpxo-daemon", w.sidecar().Name)
		assert.Contains(t, env(w.main())["GPUDIRECT_MPI_ARGS"], "-x NCCL_FASTRAK_IFNAME")
	}
	assert.NotContains(t, env(given{mode: "tcpxo"}.wire(t).main()), "GPUDIRECT_MPI_ARGS")
}
