package main

import (
	"archive/tar"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// tree is the content of a layer or an archive, by path. It keeps no owner, time or umask, so the same files
// always give the same bytes.
type tree map[string]entry

type entry struct {
	kind byte
	mode int64
	data []byte
	link string
}

func (t tree) put(name string, e entry) {
	t[name] = e
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		t[dir+"/"] = entry{kind: tar.TypeDir, mode: 0o755}
	}
}

func (t tree) has(name string) bool {
	_, isFile := t[name]
	_, isDirectory := t[name+"/"]
	return isFile || isDirectory
}

func (t tree) addText(name, text string) {
	t.put(name, entry{kind: tar.TypeReg, mode: 0o644, data: []byte(text)})
}

func (t tree) addLink(name, target string) {
	t.put(name, entry{kind: tar.TypeSymlink, mode: 0o777, link: target})
}

// addFile follows symbolic links.
func (t tree) addFile(name, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	e := entry{kind: tar.TypeReg, mode: 0o644}
	if info.Mode()&0o100 != 0 {
		e.mode = 0o755
	}
	e.data, err = os.ReadFile(source)
	t.put(name, e)
	return err
}

// addAll adds all that is under a directory.
func (t tree) addAll(name, source string) error {
	return filepath.WalkDir(source, func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		below, err := filepath.Rel(source, file)
		if err != nil {
			return err
		}
		return t.addFile(path.Join(name, filepath.ToSlash(below)), file)
	})
}

// Some programs take the epoch itself for a missing time, and warn.
var fixedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

func (t tree) writeTar(out io.Writer) error {
	w := tar.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		e := t[name]
		err := w.WriteHeader(&tar.Header{Name: name, Typeflag: e.kind, Mode: e.mode, Size: int64(len(e.data)), Linkname: e.link, ModTime: fixedTime})
		if err == nil {
			_, err = w.Write(e.data)
		}
		if err != nil {
			return err
		}
	}
	return w.Close()
}
