package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const pageHead = `# Chart values

<!-- Generated from manifests/chart/values.yaml by "make generate". -->

The defaults suit most clusters, once you have named the image. [Installing](../install.md) shows how. Give any other value to Helm
with --set or --values. The chart's schema refuses a key that is not listed here.

| Value | Default | Meaning |
|---|---|---|
`

// longestDefault keeps the table readable.
const longestDefault = 70

var mentionOfPage = regexp.MustCompile(`docs/([a-z-]+\.md)`)

func writePage(out io.Writer, root value) error {
	if _, err := io.WriteString(out, pageHead); err != nil {
		return err
	}
	return writeRows(out, root)
}

// writeRows gives a group that is written on one line a single row.
func writeRows(out io.Writer, group value) error {
	for _, v := range group.children() {
		write := writeRow
		if len(v.children()) > 0 && v.node.Style != yaml.FlowStyle {
			write = writeRows
		}
		if err := write(out, v); err != nil {
			return err
		}
	}
	return nil
}

func writeRow(out io.Writer, v value) error {
	if v.comment == "" {
		return fmt.Errorf("line %d: %s has no comment; say above it what it does", v.node.Line, v.path)
	}
	if v.node.Kind != yaml.ScalarNode {
		v.node.Style = yaml.FlowStyle
	}
	line, err := yaml.Marshal(v.node)
	if err != nil {
		return err
	}
	shown := "`" + strings.TrimSpace(string(line)) + "`"
	if len(line) > longestDefault {
		shown = "See [values.yaml](../../manifests/chart/values.yaml)"
	}
	_, err = fmt.Fprintf(out, "| `%s` | %s | %s |\n", v.path, shown, mentionOfPage.ReplaceAllString(v.comment, "[$1](../$1)"))
	return err
}
