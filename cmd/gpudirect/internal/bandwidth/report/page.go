package report

import (
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Page is a run as one page of Markdown, to be shared. It names nodes and pools and quotes single lines of
// logs. It is never given the test's key, a credential or a whole log.
type Page struct {
	Time                time.Time
	Version, Kubernetes string
	// APIServer is the address to leave out of the errors that the page quotes.
	APIServer   string
	Assumptions []bandwidth.Assumption
	Result      *bandwidth.Result
	// RunErr says why the run ended early, if it did.
	RunErr error
}

// escape keeps a cluster's text from being read as a table's border, a link or HTML.
var escape = strings.NewReplacer("|", `\|`, "<", "&lt;", "[", `\[`, `\`, `\\`)

// Markdown returns the page.
func (p Page) Markdown() string {
	var page strings.Builder
	p.write(&page)
	const placeholder = "API-SERVER"
	hidden := strings.ReplaceAll(page.String(), p.APIServer, placeholder)
	// An error from dialling has the host alone.
	if address, err := url.Parse(p.APIServer); err == nil && address.Hostname() != "" {
		hidden = strings.ReplaceAll(hidden, address.Hostname(), placeholder)
	}
	return hidden
}

func (p Page) write(w io.Writer) {
	row := func(cells ...string) {
		fmt.Fprintf(w, "| %s |\n", strings.Join(list.Map(cells, func(cell string) string { return escape.Replace(collapseSpace(cell)) }), " | "))
	}
	fmt.Fprintf(w, "# gpudirect bandwidth: %s\n\n", strings.ToLower(headline(p.Result.Status)))
	fmt.Fprintf(w, "Run on %s by %s, on Kubernetes %s.\n\n", p.Time.UTC().Format("2006-01-02 at 15:04 MST"), p.Version, escape.Replace(p.Kubernetes))
	if p.RunErr != nil {
		fmt.Fprintf(w, "**The run stopped early:** %s\n\n", escape.Replace(collapseSpace(p.RunErr.Error())))
	}
	fmt.Fprint(w, "## Assumptions\n\n| Assumption | Result | Evidence |\n|---|---|---|\n")
	for _, a := range p.Assumptions {
		conclusion := string(a.Conclusion)
		if a.Conclusion == bandwidth.Refuted {
			conclusion = "**" + conclusion + "**"
		}
		row(a.Claim, conclusion, a.Evidence)
	}
	if len(p.Result.Plan.Groups) > 0 {
		section(w, "What was started", Plan{p.Result.Plan}.WriteTable)
	}
	if len(p.Result.Pairs) > 0 {
		section(w, "Results", Result{p.Result}.WriteTable)
	}
	if len(p.Result.Pairs) > 1 {
		// The first pair stands for the shape of the curve.
		section(w, "The first pair", Result{&bandwidth.Result{Plan: &bandwidth.Plan{}, Pairs: p.Result.Pairs[:1]}}.WriteTable)
	}
}

// section holds what the terminal shows. No line of that starts with a cluster's text, so none can close the block.
func section(w io.Writer, title string, write func(io.Writer)) {
	var body strings.Builder
	_ = text.AlignColumns(&body, write) // A Builder cannot fail.
	fmt.Fprintf(w, "\n## %s\n\n```text\n%s\n```\n", title, strings.TrimRight(body.String(), "\n"))
}
