package main

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoldenBeforeAndAfterInTheReadme(t *testing.T) {
	t.Chdir("../..")
	const before = "manifests/examples/hand-wired.yaml"
	after, _, err := run("", "uninject", "-f", before)
	require.NoError(t, err)
	readme, lines := read(t, "README.md"), strings.Count(read(t, before), "\n")
	savings := regexp.MustCompile(`saves \d+ lines of \d+`)
	require.Regexp(t, savings, readme)
	golden(t, "README.md", savings.ReplaceAllString(readme, fmt.Sprintf("saves %d lines of %d", lines-strings.Count(after, "\n"), lines)))

	rest, _, err := run("", "uninject", "-f", before, "--diff")
	require.NoError(t, err)
	excerpt := regexp.MustCompile("(?s)```diff\n(.+?)```").FindStringSubmatch(readme)
	require.NotNil(t, excerpt)
	for part := range strings.SplitSeq(excerpt[1], "…\n") {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		assert.True(t, found, "the real diff does not go on with:\n%s", part)
	}
}

func TestGoldenPictureInTheReadme(t *testing.T) {
	t.Chdir("../..")
	const job, columns = "manifests/examples/job.yaml", 104
	// The command takes the width from its terminal, and a test has none.
	c, cmd := explainCommand{in: inputFlags{filenames: []string{job}}}, newExplainCommand()
	cmd.SetContext(t.Context())
	report, err := c.run(cmd, nil)
	require.NoError(t, err)
	report.Width = columns
	var out strings.Builder
	require.NoError(t, new(outputFormat).print(&out, report))
	golden(t, "docs/images/explain.svg", drawTerminal("$ gpudirect explain -f "+job+"\n"+out.String(), columns))
}

// drawTerminal returns an SVG. Each line has its length given, so that the columns hold in any monospaced font.
func drawTerminal(screen string, columns int) string {
	const cellWidth, cellHeight, margin = 8, 19, 16
	colors := map[string]string{"$": "#7ee787", "!": "#e3b341"}
	lines := strings.Split(strings.TrimSpace(screen), "\n")
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13.3">`+"\n", columns*cellWidth+2*margin, len(lines)*cellHeight+2*margin)
	svg.WriteString(`<rect width="100%" height="100%" rx="8" fill="#161b22"/>` + "\n")
	color := ""
	for i, line := range lines {
		words := strings.Fields(line)
		if len(words) == 0 {
			color = ""
			continue
		}
		// A finding keeps its color over the lines that it wraps to.
		if !strings.HasPrefix(line, " ") {
			color = colors[words[0]]
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" textLength="%d" fill="%s" xml:space="preserve">%s</text>`+"\n",
			margin, margin+i*cellHeight+14, utf8.RuneCountInString(line)*cellWidth, cmp.Or(color, "#e6edf3"), html.EscapeString(line))
	}
	return svg.String() + "</svg>\n"
}
