package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// writeArchive keeps the checkout's layout, so that the README's commands work in the unpacked directory too.
func writeArchive(file, binaries string, paths []string) error {
	top, files := strings.TrimSuffix(filepath.Base(file), ".tar.gz"), tree{}
	err := files.addAll(path.Join(top, "bin"), binaries)
	for _, source := range paths {
		err = errors.Join(err, files.addAll(path.Join(top, filepath.ToSlash(source)), source))
	}
	if err != nil {
		return err
	}
	for _, plugin := range []string{"kubectl-gpudirect", "kubectl_complete-gpudirect"} {
		files.addLink(path.Join(top, "bin", plugin), "gpudirect")
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	if err := errors.Join(files.writeTar(zip), zip.Close()); err != nil {
		return err
	}
	return os.WriteFile(file, packed.Bytes(), 0o644)
}
