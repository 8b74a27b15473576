package node

import (
	"os"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
)

// writeStandInImage makes the one that serves as the pause container, the workload, and Google's daemon and plugin.
func writeStandInImage(t *testing.T) (file string) {
	const root = state + "/stand-in"
	run(t, "install -D "+testdata+"daemon.sh "+root+"/fts/entrypoint_rxdm_container.sh")
	run(t, "install -D "+testdata+"plugin.sh "+root+"/scripts/container_entry.sh")
	run(t, "install -D .tools/bin/busybox "+root+"/bin/busybox")
	require.NoError(t, os.Mkdir(root+"/run", 0o755))
	for _, applet := range []string{"cat", "chmod", "cp", "env", "find", "httpd", "ls", "mkdir", "mv", "rm", "sh", "sleep", "wget"} {
		require.NoError(t, os.Symlink("busybox", root+"/bin/"+applet))
	}
	run(t, "tar --create --file "+root+".tar --directory "+root+" bin fts run scripts")
	layer, err := tarball.LayerFromFile(root + ".tar")
	require.NoError(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/bin"}, Cmd: []string{"sleep", "3600"}},
	})
	require.NoError(t, err)
	image, err = mutate.AppendLayers(image, layer)
	require.NoError(t, err)
	require.NoError(t, tarball.WriteToFile(root+".image.tar", name.MustParseReference("localhost/stand-in:test"), image))
	return root + ".image.tar"
}
