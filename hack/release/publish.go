package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"go.yaml.in/yaml/v3"
)

type imageOptions struct {
	version, registry, out string
	// binaries and compilers are by architecture, and bases by program.
	binaries, compilers, bases map[string]string
}

// chartValues name the images for the chart.
type chartValues struct {
	Image    imageValues `yaml:"image,omitempty"`
	Exporter struct {
		Image imageValues `yaml:"image"`
	} `yaml:"exporter,omitempty"`
}

type imageValues struct{ Repository, Tag string }

func (o imageOptions) run(ctx context.Context, programs []string, progress io.Writer) error {
	if len(o.binaries) == 0 {
		return errors.New("no architecture was given; set ARCHS to amd64, arm64 or both")
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	var values chartValues
	valuesByProgram := map[string]*imageValues{"gpudirect": &values.Image, "gpudirect-exporter": &values.Exporter.Image}
	for _, program := range programs {
		image := valuesByProgram[program]
		if image == nil {
			return fmt.Errorf("no image is called %s; set IMAGES to gpudirect, gpudirect-exporter or both", program)
		}
		var err error
		if *image, err = o.publish(ctx, program, progress); err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
	}
	text, err := yaml.Marshal(values)
	if err != nil {
		return err
	}
	file := filepath.Join(o.out, "images.yaml")
	fmt.Fprintln(progress, "Give the chart these images with: --values", file)
	return os.WriteFile(file, text, 0o644)
}

func (o imageOptions) publish(ctx context.Context, program string, progress io.Writer) (imageValues, error) {
	values := imageValues{Repository: program, Tag: o.version}
	if o.registry != "" {
		// A bare word would mean an account on Docker Hub.
		host, _, _ := strings.Cut(o.registry, "/")
		if strings.Contains(o.registry, "://") || !strings.ContainsAny(host, ".:") {
			return values, fmt.Errorf("REGISTRY is %q; start with its host and no scheme, as in us-docker.pkg.dev/PROJECT/REPOSITORY", o.registry)
		}
		values.Repository = path.Join(o.registry, program)
	}
	tag, err := name.NewTag(values.Repository + ":" + values.Tag)
	if err != nil {
		return values, fmt.Errorf("%w; check REGISTRY and VERSION", err)
	}
	var index v1.ImageIndex = empty.Index
	for _, arch := range slices.Sorted(maps.Keys(o.binaries)) {
		image, err := o.build(ctx, program, arch)
		if err != nil {
			return values, err
		}
		if format, _ := image.MediaType(); format == types.DockerManifestSchema2 {
			index = mutate.IndexMediaType(index, types.DockerManifestList)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
		if o.registry == "" {
			file := filepath.Join(o.out, fmt.Sprintf("%s_%s_%s.image.tar", program, o.version, arch))
			if err := tarball.WriteToFile(file, tag, image); err != nil {
				return values, err
			}
			fmt.Fprintln(progress, "Wrote", file)
		}
	}
	if o.registry == "" {
		return values, nil
	}
	if err := remote.WriteIndex(tag, index, registryOptions(ctx)...); err != nil {
		return values, fmt.Errorf("pushing %s: %w; check that the repository exists and that you are logged in, as with `gcloud auth configure-docker %s`", tag, err, tag.RegistryStr())
	}
	// With the digest, pushing a tag again still rolls the pods, and no node keeps an older image of that name.
	digest, err := index.Digest()
	values.Tag += "@" + digest.String()
	fmt.Fprintf(progress, "Pushed %s:%s\n", values.Repository, values.Tag)
	return values, err
}

// registryOptions use the logins of Docker's configuration file, and the credential helpers that it names.
func registryOptions(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}
