package main

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// A number, so that a kubelet can tell that it is not root. The chart runs the exporter as root all the same.
const nonRootUser = "65532:65532"

// build returns one program's image for one architecture.
func (o imageOptions) build(ctx context.Context, program, arch string) (v1.Image, error) {
	file := filepath.Join(o.binaries[arch], program)
	binary, err := inspect(file, arch)
	if err != nil {
		return nil, err
	}
	base, err := o.baseFor(ctx, program, binary)
	if err != nil {
		return nil, err
	}
	files := tree{}
	if err := files.addFile(program, file); err != nil {
		return nil, err
	}
	if err := files.addFile("usr/share/doc/gpudirect/LICENSE", "LICENSE"); err != nil {
		return nil, err
	}
	image, err := addLayer(base, files)
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	config = config.DeepCopy()
	config.OS, config.Architecture, config.Created = "linux", arch, v1.Time{Time: fixedTime}
	config.Config.Entrypoint, config.Config.Cmd, config.Config.User = []string{"/" + program}, nil, nonRootUser
	config.Config.Labels = map[string]string{
		"org.opencontainers.image.title":    program,
		"org.opencontainers.image.version":  o.version,
		"org.opencontainers.image.source":   "https://github.com/gpudirect/gpudirect",
		"org.opencontainers.image.licenses": "Apache-2.0",
	}
	return mutate.ConfigFile(image, config)
}

func (o imageOptions) baseFor(ctx context.Context, program string, binary executable) (v1.Image, error) {
	if base := o.bases[program]; base != "" {
		image, err := pull(ctx, base, binary)
		if err != nil {
			return nil, fmt.Errorf("base image %s: %w; name another, or none", base, err)
		}
		return image, nil
	}
	files := tree{}
	files.addText("etc/passwd", "root:x:0:0::/:/sbin/nologin\nnonroot:x:65532:65532::/:/sbin/nologin\n")
	files.addText("etc/group", "root:x:0:\nnonroot:x:65532:\n")
	files.addText("etc/ssl/certs/ca-certificates.crt", caRoots())
	if !binary.isStatic() {
		if err := addGlibc(ctx, files, binary, o.compilers[binary.arch]); err != nil {
			return nil, err
		}
	}
	return addLayer(empty.Image, files)
}

func pull(ctx context.Context, base string, binary executable) (v1.Image, error) {
	reference, err := name.ParseReference(base)
	if err != nil {
		return nil, err
	}
	image, err := remote.Image(reference, append(registryOptions(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: binary.arch}))...)
	if err != nil {
		return nil, err
	}
	// An image of one platform is returned whatever was asked for.
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	} else if config.Architecture != binary.arch {
		return nil, fmt.Errorf("it is for %s, not %s", config.Architecture, binary.arch)
	}
	if binary.isStatic() {
		return image, nil
	}
	return image, requireGlibc(image, binary)
}

// caRoots returns Mozilla's, at the version in go.mod. This machine's own might include a proxy's.
func caRoots() string {
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is only partly trusted.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return string(roots)
}

func addLayer(image v1.Image, files tree) (v1.Image, error) {
	var content bytes.Buffer
	if err := files.writeTar(&content); err != nil {
		return nil, err
	}
	// Registries refuse a manifest that mixes OCI's media types with Docker's.
	format, err := image.MediaType()
	if err != nil {
		return nil, err
	}
	mediaType := types.DockerLayer
	if format == types.OCIManifestSchema1 {
		mediaType = types.OCILayer
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(mediaType), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
