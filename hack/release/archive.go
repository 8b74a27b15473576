package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

var markdownLink = regexp.MustCompile(`\[([^]]*)\]\(([^)#:\s]+)(#[^)]*)?\)`)

func writeArchive(file, binaries, contents string) error {
	top, files := strings.TrimSuffix(filepath.Base(file), ".tar.gz"), tree{}
	if err := errors.Join(files.addAll(path.Join(top, "bin"), binaries), files.addAll(top, contents)); err != nil {
		return err
	}
	unlinkWhatIsLeftOut(files)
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

// unlinkWhatIsLeftOut turns the docs' links to source files into plain text.
func unlinkWhatIsLeftOut(files tree) {
	for name, page := range files {
		if path.Ext(name) != ".md" {
			continue
		}
		files.addText(name, markdownLink.ReplaceAllStringFunc(string(page.data), func(link string) string {
			parts := markdownLink.FindStringSubmatch(link)
			if files.has(path.Join(path.Dir(name), parts[2])) {
				return link
			}
			return parts[1] + " (in the source)"
		}))
	}
}
