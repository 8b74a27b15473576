package main

import (
	"archive/tar"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const arch = runtime.GOARCH

// newCheckout moves to a directory with two small programs in bin: a static one, and one that needs glibc.
func newCheckout(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a C compiler for Linux")
	}
	dir := t.TempDir()
	t.Chdir(dir)
	// No login or credential helper of the developer's may be found.
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, dir)
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	require.NoError(t, errors.Join(os.Mkdir("bin", 0o700), os.WriteFile("LICENSE", []byte("terms"), 0o600)))
	compile(t, "void _start(void) {}", "-static", "-nostdlib", "-o", "bin/gpudirect")
	compile(t, "int main(void) { return 7; }", "-o", "bin/gpudirect-exporter")
}

func compile(t *testing.T, source string, args ...string) {
	cmd := exec.CommandContext(t.Context(), "cc", append(args, "-x", "c", "-")...)
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
}

func release(t *testing.T, args ...string) error {
	cmd := newCommand()
	cmd.SetArgs(args)
	cmd.SetOut(io.Discard)
	return cmd.ExecuteContext(t.Context())
}

func images(t *testing.T, args ...string) error {
	return release(t, append([]string{"images", "--version=v1", "--binaries", arch + "=bin"}, args...)...)
}

// newRegistry starts one that wants a password, and logs in to it.
func newRegistry(t *testing.T) (host string) {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()
	login := fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte("admin:secret")))
	require.NoError(t, os.WriteFile("config.json", login, 0o600))
	return host
}

func parse(t *testing.T, reference string) name.Reference {
	parsed, err := name.ParseReference(reference)
	require.NoError(t, err)
	return parsed
}

func readValues(t *testing.T) (values chartValues) {
	require.NoError(t, yaml.Unmarshal(read(t, "dist/images.yaml"), &values))
	return values
}

func read(t *testing.T, file string) []byte {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return data
}

func pushed(t *testing.T, values imageValues) v1.Image {
	platform := remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})
	image, err := remote.Image(parse(t, values.Repository+":"+values.Tag), append(registryOptions(t.Context()), platform)...)
	require.NoError(t, err)
	return image
}

func filesOf(t *testing.T, image v1.Image) map[string][]byte {
	content := mutate.Extract(image)
	defer content.Close()
	files := map[string][]byte{}
	for reader := tar.NewReader(content); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		files[header.Name], err = io.ReadAll(reader)
		require.NoError(t, err)
	}
}

func TestTarballsNeedNoBaseAndRepeatExactly(t *testing.T) {
	newCheckout(t)
	require.NoError(t, images(t, "gpudirect", "gpudirect-exporter"))
	assert.Equal(t, imageValues{"gpudirect-exporter", "v1"}, readValues(t).Exporter.Image)

	webhook, err := tarball.ImageFromPath("dist/gpudirect_v1_"+arch+".image.tar", nil)
	require.NoError(t, err)
	config, err := webhook.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "65532:65532", config.Config.User)
	assert.Equal(t, []string{"/gpudirect"}, config.Config.Entrypoint)
	assert.Equal(t, "linux/"+arch, config.Platform().String())
	files := filesOf(t, webhook)
	assert.Equal(t, read(t, "bin/gpudirect"), files["gpudirect"])
	assert.NotContains(t, files, "lib64/libc.so.6")
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]))

	file := "dist/gpudirect-exporter_v1_" + arch + ".image.tar"
	exporter, err := tarball.ImageFromPath(file, nil)
	require.NoError(t, err)
	assert.Subset(t, filesOf(t, exporter), map[string][]byte{"lib/libc.so.6": {}, "lib/libm.so.6": {}, "lib/libpthread.so.0": {}})

	first := read(t, file)
	require.NoError(t, os.Chtimes("bin/gpudirect-exporter", fixedTime, fixedTime))
	require.NoError(t, images(t, "gpudirect-exporter"))
	assert.True(t, string(first) == string(read(t, file)), "a second build gives other bytes")
}

func TestPushingUsesTheLoginAndPinsTheDigest(t *testing.T) {
	newCheckout(t)
	host := newRegistry(t)
	require.NoError(t, images(t, "--registry", host+"/team/", "gpudirect"))
	values := readValues(t)
	assert.Equal(t, host+"/team/gpudirect", values.Image.Repository)
	assert.Regexp(t, "^v1@sha256:[0-9a-f]{64}$", values.Image.Tag)
	assert.Equal(t, read(t, "bin/gpudirect"), filesOf(t, pushed(t, values.Image))["gpudirect"])
	assert.NotContains(t, string(read(t, "dist/images.yaml")), "exporter")

	require.NoError(t, os.Remove("config.json"))
	assert.ErrorContains(t, images(t, "--registry", host, "gpudirect"), "gcloud auth configure-docker "+host)
}

func TestABaseMustBeAbleToRunTheProgram(t *testing.T) {
	newCheckout(t)
	host := newRegistry(t)
	pushBase := func(repository, arch string, files tree) string {
		image, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{OS: "linux", Architecture: arch})
		require.NoError(t, err)
		files.addText("etc/marker", repository)
		image, err = addLayer(image, files)
		require.NoError(t, err)
		require.NoError(t, remote.Write(parse(t, host+"/"+repository), image, registryOptions(t.Context())...))
		return host + "/" + repository
	}
	exporter, err := inspect("bin/gpudirect-exporter", arch)
	require.NoError(t, err)
	current, old := tree{}, tree{}
	require.NoError(t, addGlibc(t.Context(), current, exporter, "cc"))
	require.NoError(t, os.WriteFile("old.map", []byte("GLIBC_2.0 { global: *; };"), 0o600))
	compile(t, "int puts;", "-shared", "-nostdlib", "-Wl,--version-script=old.map", "-o", "old.so")
	require.NoError(t, old.addFile("lib/libc-2.0.so", "old.so"))
	static := pushBase("static", arch, tree{})

	require.NoError(t, images(t, "--registry", host, "--base", "gpudirect="+static,
		"--base", "gpudirect-exporter="+pushBase("current", arch, current), "gpudirect", "gpudirect-exporter"))
	assert.Equal(t, "static", string(filesOf(t, pushed(t, readValues(t).Image))["etc/marker"]))
	manifest, err := pushed(t, readValues(t).Exporter.Image).Manifest()
	require.NoError(t, err)
	assert.Equal(t, types.OCILayer, manifest.Layers[1].MediaType)

	for base, message := range map[string]string{
		static:                               "it has no glibc",
		pushBase("old", arch, old):           "older than the compiler's, and lacks GLIBC_",
		pushBase("foreign", "s390x", tree{}): "it is for s390x",
		host + "/missing":                    "name another, or none",
	} {
		assert.ErrorContains(t, images(t, "--base", "gpudirect-exporter="+base, "gpudirect-exporter"), message)
	}
}

func TestMistakesStopBeforeAnyRegistryIsCalled(t *testing.T) {
	newCheckout(t)
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[arch]
	assert.ErrorContains(t, images(t, "--binaries", other+"=bin", "gpudirect"), "not "+other)
	assert.ErrorContains(t, images(t, "exporter"), "no image is called exporter")
	// Were the registry accepted, the missing programs would still keep this from pushing.
	for _, registry := range []string{"team", "http://127.0.0.1:1/team"} {
		assert.ErrorContains(t, release(t, "images", "--binaries", arch+"=nowhere", "--registry", registry, "gpudirect"), "start with its host")
	}
}

func TestAnArchiveUnpacksToOneDirectory(t *testing.T) {
	newCheckout(t)
	require.NoError(t, os.CopyFS("contents", fstest.MapFS{
		"LICENSE":   {Data: []byte("terms")},
		"docs/a.md": {Data: []byte("[a](a.md#top) [docs](../docs) [web](https://example.com) [here](#top) [code](../hack/x.go)")},
	}))
	require.NoError(t, release(t, "archive", "gpudirect_v1.tar.gz", "bin", "contents"))
	require.NoError(t, exec.CommandContext(t.Context(), "tar", "-xzf", "gpudirect_v1.tar.gz").Run())
	assert.Equal(t, "terms", string(read(t, "gpudirect_v1/LICENSE")))
	assert.Equal(t, "[a](a.md#top) [docs](../docs) [web](https://example.com) [here](#top) code (in the source)", string(read(t, "gpudirect_v1/docs/a.md")))
	assert.Equal(t, read(t, "bin/gpudirect"), read(t, "gpudirect_v1/bin/kubectl-gpudirect"))
	assert.EqualError(t, exec.CommandContext(t.Context(), filepath.Join("gpudirect_v1", "bin", "gpudirect-exporter")).Run(), "exit status 7")
}
