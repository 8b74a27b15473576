// Command refdoc prints a page of docs/reference, or the chart's schema, which it derives from the checkout that it is run in.
//
//	refdoc annotations|findings|gpupool|metrics|values|values-schema
package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	writers := map[string]func(*page) error{
		"annotations": writeAnnotations, "findings": writeFindings, "gpupool": writeGPUPool, "metrics": writeMetrics,
		"values": writeValues, "values-schema": writeValuesSchema,
	}
	if len(args) != 1 || writers[args[0]] == nil {
		return errors.New("usage: refdoc annotations|findings|gpupool|metrics|values|values-schema")
	}
	var p page
	if err := writers[args[0]](&p); err != nil {
		return err
	}
	_, err := fmt.Print(p.String())
	return err
}

type page struct{ strings.Builder }

func (p *page) start(title, source, introduction string) {
	fmt.Fprintf(p, "# %s\n\n<!-- Generated from %s by \"make generate\". -->\n\n%s\n", title, source, introduction)
}

func (p *page) section(title, introduction string) {
	fmt.Fprintf(p, "\n## %s\n\n", title)
	if introduction != "" {
		fmt.Fprintf(p, "%s\n\n", introduction)
	}
}

func (p *page) table(columns ...string) {
	p.row(columns...)
	fmt.Fprintf(p, "|%s\n", strings.Repeat("---|", len(columns)))
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
	}
	p.WriteString("|\n")
}

func quoted(names ...string) string {
	if len(names) == 0 {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}

var mentionOfPage = regexp.MustCompile(`docs/([a-z-]+\.md)(#[a-z-]+)?`)

// prose puts a comment on one line, and links the pages that it mentions.
func prose(comment string) string {
	return mentionOfPage.ReplaceAllString(strings.Join(strings.Fields(comment), " "), "[$1](../$1$2)")
}
