package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// executable is what a built program needs from its image.
type executable struct {
	arch string
	// loader is empty in a static program.
	loader        string
	libraries     []string
	glibcVersions []string
}

func (e executable) isStatic() bool { return e.loader == "" }

var elfMachines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// nvmlGlibcLibraries are the parts of glibc that libnvidia-ml.so.1 links, and the exporter itself may not.
var nvmlGlibcLibraries = []string{"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1"}

func inspect(file, arch string) (executable, error) {
	e := executable{arch: arch}
	f, err := elf.Open(file)
	if err != nil {
		return e, fmt.Errorf("%s is not a Linux program: %w", file, err)
	}
	defer f.Close()
	if f.Machine != elfMachines[arch] {
		return e, fmt.Errorf("%s is for %s, not %s; the architectures are amd64 and arm64", file, f.Machine, arch)
	}
	section := f.Section(".interp")
	if section == nil {
		return e, nil
	}
	loader, loaderErr := section.Data()
	symbols, symbolsErr := f.ImportedSymbols()
	e.loader = string(bytes.TrimRight(loader, "\x00"))
	e.libraries, err = f.ImportedLibraries()
	for _, symbol := range symbols {
		if strings.HasPrefix(symbol.Version, "GLIBC_") {
			e.glibcVersions = append(e.glibcVersions, symbol.Version)
		}
	}
	return e, errors.Join(loaderErr, symbolsErr, err)
}

// addGlibc takes the C library from the compiler that linked the program, so the two always agree.
func addGlibc(ctx context.Context, files tree, binary executable, compiler string) error {
	command := strings.Fields(cmp.Or(strings.TrimSpace(compiler), "cc"))
	add := func(name string) error {
		library := path.Base(name)
		out, err := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{"-print-file-name=" + library})...).Output()
		source := strings.TrimSpace(string(out))
		if err == nil && !filepath.IsAbs(source) {
			err = errors.New("it has none")
		}
		if err == nil {
			_, err = inspect(source, binary.arch)
		}
		if err != nil {
			return fmt.Errorf("asking %s for glibc's %s: %w; set CC_%s to a compiler that uses glibc, or EXPORTER_BASE to an image with it", command[0], library, err, binary.arch)
		}
		return files.addFile(name, source)
	}
	if err := add(strings.TrimPrefix(binary.loader, "/")); err != nil {
		return err
	}
	for _, library := range slices.Concat(binary.libraries, nvmlGlibcLibraries) {
		if err := add("lib64/" + library); err != nil {
			return err
		}
		// Debian's loader looks in /lib, and Red Hat's in /lib64.
		if isLoader := files.has("lib/" + library); !isLoader {
			files.addLink("lib/"+library, "../lib64/"+library)
		}
	}
	return nil
}

// requireGlibc finds now what would otherwise show only as a crash loop on every GPU node.
func requireGlibc(base v1.Image, binary executable) error {
	content := mutate.Extract(base)
	defer content.Close()
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("it has no glibc, which NVIDIA's library needs")
		} else if err != nil {
			return err
		}
		// Before 2.34, libc.so.6 was a link to libc-VERSION.so.
		name := path.Base(header.Name)
		if isOld, _ := path.Match("libc-2.*.so", name); header.Typeflag != tar.TypeReg || (name != "libc.so.6" && !isOld) {
			continue
		}
		data, err := io.ReadAll(files)
		if err != nil {
			return err
		}
		if libc, err := elf.NewFile(bytes.NewReader(data)); err == nil && libc.Machine == elfMachines[binary.arch] {
			return requireVersions(libc, binary.glibcVersions)
		}
	}
}

func requireVersions(libc *elf.File, needed []string) error {
	defined, err := libc.DynamicVersions()
	if err != nil {
		return fmt.Errorf("reading its glibc's versions: %w", err)
	}
	for _, version := range needed {
		if !slices.ContainsFunc(defined, func(v elf.DynamicVersion) bool { return v.Name == version }) {
			return fmt.Errorf("its glibc is older than the compiler's, and lacks %s", version)
		}
	}
	return nil
}
