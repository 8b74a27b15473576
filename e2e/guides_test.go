package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/internal/list"
)

// The guides take turns on one cluster, which is brought to the state that each starts from.
func TestGuides(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient})

	t.Run("a new cluster", func(t *testing.T) {
		guide := readGuide(t, "new-cluster.md")
		// The sandbox has installed the chart, but for what the guide's helm command turns on.
		values := regexp.MustCompile(`--set \S+`).FindString(guide)
		kubectl(t, s.Sandbox, "", "label", "--overwrite", "namespace", sandbox.Namespace, "pod-security.kubernetes.io/enforce=privileged")
		kubectl(t, s.Sandbox, renderChart(t, append(strings.Fields(values), "--show-only", "templates/node-components.yaml")...), "create", "-f", "-")
		follow(t, s.Sandbox, guide)
	})
	t.Run("hand-wired jobs", func(t *testing.T) {
		require.NoError(t, s.Sim.CreateNetworks(t.Context(), 8244, vpcs...))
		require.NoError(t, sim.AddNodes(t.Context(), s.Client, sim.GKENode("mega-0", "a3-megagpu-8g", "mega", vpcs...), sim.GKENode("mega-1", "a3-megagpu-8g", "mega", vpcs...)))
		follow(t, s.Sandbox, readGuide(t, "hand-wired.md"))
		kubectl(t, s.Sandbox, "", "delete", "--all", "--wait=false", "jobs,nodes,networks,gkenetworkparamsets")
	})
	t.Run("ComputeClasses", func(t *testing.T) {
		require.NoError(t, s.PrepareForExampleClass(t.Context()))
		follow(t, s.Sandbox, readGuide(t, "compute-classes.md"))
	})
}

func readGuide(t *testing.T, name string) string {
	text, err := os.ReadFile("../docs/guides/" + name)
	require.NoError(t, err)
	return string(text)
}

var (
	consoleBlock = regexp.MustCompile("(?s)```console(\n.*?)```")
	// What these show follows the cluster by a moment, and they change nothing.
	repeatable = regexp.MustCompile(`^(kubectl get|gpudirect (check|explain)) `)
)

// follow runs the commands of a guide's console blocks. Each must succeed, and print what the guide shows below it.
func follow(t *testing.T, s *sandbox.Sandbox, guide string) {
	root, err := sandbox.Root()
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(root, "manifests"), filepath.Join(dir, "manifests")))
	env := s.Command(t.Context(), "kubectl").Env
	env = append(env, fmt.Sprintf("PATH=%s/bin:%[1]s/.tools/bin:/usr/bin:/bin", root))

	blocks := consoleBlock.FindAllStringSubmatch(guide, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		for _, step := range strings.Split(block[1], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			run := func(ctx context.Context) error {
				// A guide gives real nodes half an hour.
				cmd := exec.CommandContext(ctx, "sh", "-c", strings.Replace(command, "--timeout=30m", "--timeout=2m", 1))
				cmd.Dir, cmd.Env = dir, env
				out, err := cmd.CombinedOutput()
				if err != nil {
					return fmt.Errorf("%w:\n%s", err, out)
				} else if shown != "" && !patternOf(shown).Match(out) {
					return fmt.Errorf("the guide shows\n%s\nand it printed\n%s", shown, out)
				}
				return nil
			}
			if repeatable.MatchString(command + " ") {
				await(t, command, run)
			} else {
				require.NoError(t, run(t.Context()), command)
			}
		}
	}
}

// patternOf lets … stand for any lines where it is alone, and otherwise for any part of its line. Columns may be of any width.
func patternOf(shown string) *regexp.Regexp {
	lines := list.Map(strings.Split(strings.TrimSuffix(shown, "\n"), "\n"), func(line string) string {
		if line == "…" {
			return `(.*\n)*`
		}
		return ` *` + strings.ReplaceAll(strings.Join(strings.Fields(regexp.QuoteMeta(line)), ` +`), "…", `.*`) + `\n`
	})
	return regexp.MustCompile(`\A` + strings.Join(lines, "") + `\z`)
}
