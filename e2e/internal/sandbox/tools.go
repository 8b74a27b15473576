package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Root returns the top of the checkout that the working directory is in.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "manifests", "chart", "Chart.yaml")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("this is not a checkout of gpudirect; run it from one")
}

// Prepare brings the tools and the programs in bin up to date, so that a bare `go test` never runs an old server.
func Prepare(ctx context.Context, progress io.Writer) error {
	root, err := Root()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "make", "--no-print-directory", "-C", root, "test-tools", "build")
	cmd.Stdout, cmd.Stderr = progress, progress
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	_, err = gkeModule()
	return err
}

// gkeModule returns the directory of gke-networking-api. Prepare asks for it, so tests can then empty HOME.
var gkeModule = sync.OnceValues(func() (string, error) {
	return output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/GoogleCloudPlatform/gke-networking-api"))
})

func isOurs(program string) bool { return strings.HasPrefix(program, "gpudirect") }

func (s *Sandbox) program(name string) string {
	if isOurs(name) {
		return filepath.Join(s.root, "bin", name)
	}
	return filepath.Join(s.root, ".tools", "bin", name)
}

// output runs a command, and puts what it wrote to standard error in any error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}
