package inject_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	gibPlugin   = "us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib"
	tcpxPlugin  = "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/nccl-plugin-gpudirecttcpx-dev"
	libraryPath = "LD_LIBRARY_PATH"
	onA4        = "~/machine-type: a4"
)

// bringing adds an init container that copies a plugin into a volume, which main mounts at dir, and any others after it.
func (g given) bringing(image, dir string, others ...string) given {
	g.spec += fmt.Sprintf(`volumes: [{name: logs, emptyDir: {}}, {name: net, emptyDir: {}}], initContainers: [{name: copy, image: %q, `+
		`command: [sh, -c, cp -r /var/lib/x/. /into], volumeMounts: [{name: logs, mountPath: /logs}, {name: net, mountPath: /into}]}`, image)
	for _, other := range others {
		g.spec += ", " + other
	}
	g.spec += "]"
	g.main = strings.TrimSuffix("volumeMounts: [{name: logs, mountPath: /logs}, {name: net, mountPath: "+dir+"}], "+g.main, ", ")
	return g
}

// seenWith is a cluster that has every machine's usual Networks, and these DaemonSets alone.
func seenWith(daemonSets ...inject.DaemonSet) inject.Cluster {
	cluster := inject.Cluster{Complete: true, DaemonSets: daemonSets}
	for i := range 8 {
		cluster.Networks = append(cluster.Networks, fmt.Sprint("vpc", i+1), fmt.Sprint("rdma-", i))
	}
	return cluster
}

func (w wired) codes() (codes []string) {
	for _, f := range w.Findings {
		codes = append(codes, string(f.Code))
	}
	return codes
}

func TestAPodKeepsItsOwnGIB(t *testing.T) {
	for _, dir := range []string{"/usr/local/gib", "/opt/fast"} {
		w := given{annotations: onA4, cluster: seenWith()}.bringing(gibPlugin+":v1.1.0", dir).wire(t)
		assert.Equal(t, "pod", w.Plugin)
		assert.Equal(t, "v1.1.0", w.Release)
		assert.Len(t, w.Networks, 8)
		assert.Equal(t, map[string]string{"/logs": "logs", dir: "net", "/usr/local/nvidia": "/home/kubernetes/bin/nvidia", "/dev/shm": "gpudirect-shm"}, w.mounts(w.main()))
		assert.Equal(t, dir+"/lib64:/usr/local/nvidia/lib64", env(w.main())[libraryPath])
		assert.Equal(t, dir+"/configs/tuner_config_a4.txtpb", env(w.main())["NCCL_TUNER_CONFIG_PATH"])
		assert.Equal(t, "gIB", env(w.main())["NCCL_NET"])
		assert.NotContains(t, w.codes(), "InstallerMissing")
	}
}

func TestAPluginIsKnownInAnyVariantAndRegistry(t *testing.T) {
	for image, machine := range map[string]string{
		gibPlugin + "-diagnostic:v1.0.6":                      "a4-highgpu-8g",
		"mirror.example/nccl-plugin-gib@sha256:00":            "a4-highgpu-8g",
		"mirror.example/nccl-plugin-gpudirecttcpx-dev:v1.0.7": "a3-megagpu-8g",
		"mirror.example/nccl-plugin-gpudirecttcpx:v3.1.7":     "a3-highgpu-8g",
	} {
		assert.Equal(t, "pod", given{annotations: "~/machine-type: " + machine}.bringing(image, "/p").wire(t).Plugin, image)
	}
	assert.Equal(t, "a3-megagpu-8g", given{mode: "auto"}.bringing(tcpxoPlugin+":v1.0.7", "/p").wire(t).Machine, "the plugin tells the machine")
}

func TestThePodsPluginChoosesTheDaemonAndTheVariables(t *testing.T) {
	w := given{mode: "tcpxo"}.bringing(tcpxoPlugin+":v1.0.3", "/opt/p").wire(t)
	variables := env(w.main())
	assert.Equal(t, tcpxoImage+":v1.0.9", w.sidecar().Image)
	assert.NotContains(t, variables, "NCCL_NET")
	assert.Equal(t, "/opt/p/lib64:/usr/local/nvidia/lib64", variables[libraryPath])
	assert.Equal(t, "/opt/p/lib64", variables["NCCL_LIB_DIR"])
	assert.Equal(t, "/opt/p/lib64/a3plus_tuner_config.textproto", variables["NCCL_TUNER_CONFIG_PATH"])
	assert.Equal(t, "/opt/p/lib64/a3plus_guest_config.textproto", variables["NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE"])
	assert.Contains(t, w.mounts(w.main()), "/usr/local/nvidia/lib64", "the driver is still needed")

	w = given{mode: "tcpx"}.bringing(tcpxPlugin+":v3.1.9", "/opt/p").wire(t)
	assert.Equal(t, tcpxImage+":v2.0.12", w.sidecar().Image)
	assert.Equal(t, "Ring", env(w.main())["NCCL_ALGO"])
	assert.Equal(t, "/opt/p/lib64:/usr/local/nvidia/lib64", env(w.main())[libraryPath])
}

func TestAnUnknownTagOfThePodsPluginIsAWarning(t *testing.T) {
	w := given{mode: "tcpxo"}.bringing(tcpxoPlugin+":v1.0.99", "/p").wire(t)
	assert.Equal(t, "v1.0.17", w.Release)
	assert.NotContains(t, env(w.main()), "NCCL_NET")
	assert.Contains(t, w.codes(), "UnknownRelease")
}

func TestThePodsDaemonIsHeldAgainstItsOwnPlugin(t *testing.T) {
	withDaemon := func(tag string) wired {
		return given{mode: "tcpxo"}.bringing(tcpxoPlugin+":v1.0.7", "/p", "{name: rx, restartPolicy: Always, image: '"+tcpxoImage+":"+tag+"'}").wire(t)
	}
	assert.NotContains(t, withDaemon("v1.0.13").codes(), "DaemonMismatch")
	w := withDaemon("v1.0.21")
	assert.Equal(t, "v1.0.7", w.Release)
	assert.Contains(t, w.warned(), "give it the tag v1.0.13_1")
}

func TestTCPXONeedsItsInstallerEvenWithThePodsPlugin(t *testing.T) {
	assert.Contains(t, given{mode: "tcpxo", cluster: seenWith()}.bringing(tcpxoPlugin+":v1.0.7", "/p").wire(t).warned(), "prepare the pod's a3-megagpu-8g nodes")
}

func TestThePodsPluginGoesAheadOfTheNodesUnlessTheUserWroteTheOrder(t *testing.T) {
	for own, want := range map[string]string{
		"/mine":                          "/mine:/p/lib64:/usr/local/nvidia/lib64",
		"/mine:/usr/local/nvidia/lib64/": "/mine:/p/lib64:/usr/local/nvidia/lib64/",
		"/mine:$(DRIVER)":                "/p/lib64:/mine:$(DRIVER)",
		"$(DRIVER):/p/lib64":             "$(DRIVER):/p/lib64",
	} {
		main := "env: [{name: DRIVER, value: /usr/local/nvidia/lib64}, {name: LD_LIBRARY_PATH, value: '" + own + "'}]"
		w := given{annotations: onA4, main: main}.bringing(gibPlugin+":v1.1.0", "/p").wire(t)
		assert.Equal(t, want, env(w.main())[libraryPath])
		assert.Equal(t, own == want, slices.Contains(w.codes(), "PluginShadowed"), own)
	}
	w := given{mode: "tcpxo", main: "env: [{name: NCCL_LIB_DIR, value: /usr/local/nvidia/lib64}]"}.bringing(tcpxoPlugin+":v1.0.7", "/p").wire(t)
	assert.Contains(t, w.warned(), "set it to /p/lib64")
}

func TestEveryGPUContainerLoadsThePodsPlugin(t *testing.T) {
	w := given{annotations: onA4, gpus: 4, others: "{name: second, image: app, resources: {limits: {nvidia.com/gpu: 4}}}"}.bringing(gibPlugin+":v1.1.0", "/p").wire(t)
	assert.Equal(t, "net", w.mounts(w.Spec.Containers[1])["/p"])
}

func TestWhatOnlyLooksLikeAPodsPluginIsNone(t *testing.T) {
	unshared := given{annotations: onA4, spec: "initContainers: [{name: test, image: '" + gibPlugin + ":v1.1.0'}]"}.wire(t)
	assert.Equal(t, "node", unshared.Plugin)
	assert.Equal(t, "v1.1.1", unshared.Release)

	other := given{mode: "tcpxo"}.bringing(gibPlugin+":v1.1.0", "/p").wire(t)
	assert.Equal(t, "node", other.Plugin)
	assert.Contains(t, other.codes(), "PluginOfOtherStack")

	assert.Equal(t, "node", given{annotations: onA4 + ", ~/plugin: node"}.bringing(gibPlugin+":v1.1.0", "/p").wire(t).Plugin)
	given{annotations: onA4}.bringing("mine:1", "/usr/local/gib").refused(t, "gpudirect.dev/plugin: pod")
	given{annotations: onA4 + ", ~/plugin: pods"}.refused(t, `did you mean "pod"?`)
}

func TestAPluginInTheImage(t *testing.T) {
	w := given{annotations: onA4 + ", ~/plugin: ' Pod'"}.wire(t)
	assert.NotContains(t, w.mounts(w.main()), "/usr/local/gib", "the node's would hide the image's")
	assert.Equal(t, "/usr/local/gib/lib64:/usr/local/nvidia/lib64", env(w.main())[libraryPath])

	w = given{mode: "tcpxo", annotations: "~/plugin: pod, ~/release: v1.0.12", main: "env: [{name: NCCL_LIB_DIR, value: /opt/f}]"}.wire(t)
	assert.Equal(t, tcpxoImage+":v1.0.18", w.sidecar().Image)
	assert.Equal(t, "/opt/f/a3plus_tuner_config.textproto", env(w.main())["NCCL_TUNER_CONFIG_PATH"])
	assert.Equal(t, []string{"LibraryPathHidden"}, w.codes())

	assert.Subset(t, given{mode: "tcpxo", annotations: "~/plugin: pod"}.wire(t).codes(), []string{"UnknownRelease", "PluginAssumed"})
}

func TestWhereThePodsPluginLands(t *testing.T) {
	for _, c := range []struct{ command, initMount, mounts, env, want string }{
		{command: "cp -R /var/lib/gib /into/", want: "/p/gib/lib64"},
		{command: "cp -R /var/lib/gib /into/new", want: "/p/new/lib64"},
		{command: "cp -a /var/lib/gib/lib64/. /into", want: "/p"},
		{command: "cp -r /var/lib/gib/* /into/ > /logs/out", want: "/p/lib64"},
		{command: "cp -R /var/lib/gib/. /into", initMount: ", subPath: gib", want: "/p/gib/lib64"},
		{command: "cp -R /var/lib/gib/. /into", mounts: "{name: net, mountPath: /s, subPath: scripts}, {name: net, mountPath: /l, subPath: lib64}", want: "/l"},
		{command: "install-to /into", env: "{name: LD_LIBRARY_PATH, value: /p/libs}", want: "/p/libs"},
		{command: "install-to /into", want: "/p/lib64, assumed"},
		{command: "ibv_devinfo > /into/report", want: "/usr/local/gib/lib64"},
	} {
		w := given{
			annotations: onA4, main: "env: [" + c.env + "], volumeMounts: [{name: logs, mountPath: /logs}, " + cmp.Or(c.mounts, "{name: net, mountPath: /p}") + "]",
			spec: fmt.Sprintf("volumes: [{name: logs, emptyDir: {}}, {name: net, emptyDir: {}}], initContainers: [{name: copy, image: %q, args: [%q], "+
				"volumeMounts: [{name: logs, mountPath: /logs}, {name: net, mountPath: /into%s}]}]", gibPlugin+":v1.1.0", c.command, c.initMount),
		}.wire(t)
		got, _, _ := strings.Cut(env(w.main())[libraryPath], ":")
		if slices.Contains(w.codes(), "PluginAssumed") {
			got += ", assumed"
		}
		assert.Equal(t, c.want, got, c.command)
	}
}

func TestImagesThatAMirrorHasMadeAlikeAreTakenForThePodsStack(t *testing.T) {
	for _, mode := range []string{"tcpx", "tcpxo"} {
		w := given{mode: mode}.bringing("m.example/nccl-plugin-gpudirecttcpx-dev"+digest, "/p", "{name: rx, restartPolicy: Always, image: 'm.example/x-tcpgpudmarxd-dev"+digest+"'}").wire(t)
		assert.Equal(t, "pod", w.Plugin)
		assert.Equal(t, []string{"copy", "rx"}, w.initNames())
	}
}

func TestAGPUNICOnAnInterfaceThatNoVariableNamesIsRefused(t *testing.T) {
	entries := []string{`{"interfaceName": "eth1", "network": "storage"}`}
	for i := 1; i <= 4; i++ {
		entries = append(entries, fmt.Sprintf(`{"interfaceName": "eth%d", "network": "vpc%d"}`, i+1, i))
	}
	g := given{mode: "tcpx", annotations: interfaces + ": '[" + strings.Join(entries, ", ") + "]'"}
	g.refused(t, "eth1 on Network vpc1")
	g.main = "env: [{name: NCCL_GPUDIRECTTCPX_SOCKET_IFNAME, value: 'eth2,eth3,eth4,eth5'}]"
	assert.Len(t, g.wire(t).Networks, 5)
}
