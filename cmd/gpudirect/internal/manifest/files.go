package manifest

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// file is the text of one input, in UTF-8 and with Unix line ends.
type file struct {
	name string
	text []byte
	// inFolder is set on a file of a folder. Nobody named it, so it may hold anything.
	inFolder bool
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// loader reads every file before any is parsed, so that too large an input is refused at once.
type loader struct {
	files []file
	size  size
	// leftOut names the files of folders that hold no manifest.
	leftOut []string
}

func (l *loader) load(path string, stdin io.Reader) error {
	if path == "-" {
		return l.add(file{name: "stdin"}, stdin)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return l.open(file{name: path})
	}
	// WalkDir goes in name order, and follows no link to a folder but the first.
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			return nil
		}
		name = filepath.Join(path, name)
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			return l.open(file{name: name, inFolder: true})
		} else if !entry.IsDir() {
			l.leftOut = append(l.leftOut, name)
		}
		return nil
	})
}

func (l *loader) open(f file) error {
	from, err := os.Open(f.name)
	if err != nil {
		return err
	}
	defer from.Close()
	return l.add(f, from)
}

func (l *loader) add(f file, from io.Reader) (err error) {
	// PowerShell's > writes UTF-16, and Notepad a byte order mark.
	if f.text, err = io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), maxBytes+1)); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	if f.inFolder && (!bytes.Contains(f.text, []byte("apiVersion")) || !bytes.Contains(f.text, []byte("kind"))) {
		l.leftOut = append(l.leftOut, f.name)
		return nil
	}
	if err := l.size.add(f); err != nil {
		return err
	}
	f.text = []byte(lineEnds.Replace(string(f.text)))
	l.files = append(l.files, f)
	return nil
}
