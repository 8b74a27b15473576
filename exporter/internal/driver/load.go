package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

const libraryName = "libnvidia-ml.so.1"

// Candidates returns the places where NVML may be, in the order to try them.
func Candidates(hostRoot string) []string {
	multiarch := map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}[runtime.GOARCH]
	var paths []string
	for _, dir := range []string{
		"home/kubernetes/bin/nvidia/lib64", // GKE's installer
		"run/nvidia/driver/usr/lib64",      // the GPU Operator's driver container
		"run/nvidia/driver/usr/lib/" + multiarch,
		"usr/lib64", // the node's own packages
		"usr/lib/" + multiarch,
	} {
		paths = append(paths, filepath.Join(hostRoot, dir, libraryName))
	}
	// A bare name goes to the dynamic loader, which finds one that the container runtime put in.
	return append(paths, libraryName)
}

type connection struct {
	Info
	library gpu.Library
	count   int
	err     error
}

// loader belongs to whichever goroutine is connecting.
type loader struct {
	open     func(path string) (gpu.Library, error)
	hostRoot string
	paths    []string

	library gpu.Library
	path    string
	file    os.FileInfo // nil if the dynamic loader found it
}

func (l *loader) connect() connection {
	if l.library == nil {
		if err := l.load(); err != nil {
			return connection{err: err}
		}
	}
	count, err := l.library.Count()
	if err != nil && l.replaced() {
		err = ErrReplaced
	}
	if err != nil {
		return connection{err: fmt.Errorf("%s: %w", l.path, err)}
	}
	return connection{Info: Info{l.path, l.library.Version(), l.library.Lacks()}, library: l.library, count: count}
}

func (l *loader) load() error {
	var broken []error
	for _, path := range l.paths {
		resolved := l.resolve(path)
		file, err := os.Stat(resolved)
		if filepath.Base(path) == path {
			file = nil
		} else if errors.Is(err, os.ErrNotExist) {
			continue
		}
		library, err := l.open(resolved)
		if err == nil {
			l.library, l.path, l.file = library, path, file
			return nil
		}
		if file != nil || !strings.HasPrefix(err.Error(), path+": cannot open") {
			broken = append(broken, err)
		}
	}
	if len(broken) > 0 {
		return errors.Join(broken...)
	}
	return fmt.Errorf("found none of %s", strings.Join(l.paths, ", "))
}

// resolve follows links as the node would. On GKE's Ubuntu nodes the driver's directory is one, and the kernel
// would look for an absolute target in our own image.
func (l *loader) resolve(path string) string {
	relative, err := filepath.Rel(l.hostRoot, path)
	if err != nil || !filepath.IsLocal(relative) {
		return path
	}
	resolved, err := securejoin.SecureJoin(l.hostRoot, relative)
	if err != nil {
		return path // Opening it will say what is wrong.
	}
	return resolved
}

// replaced reports whether another file has taken the library's path.
func (l *loader) replaced() bool {
	file, err := os.Stat(l.resolve(l.path))
	return err == nil && l.file != nil && !os.SameFile(file, l.file)
}
