package main

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gpudirect/gpudirect/hack/internal/chartvalues"
)

const valuesIntroduction = "The defaults suit most clusters, once you have named the image. [Installing](../install.md) shows how. Give any other value to Helm\n" +
	"with --set or --values. The chart's schema refuses a key that is not listed here."

const longestDefaultShown = 70

func writeValuesSchema(p *page) error {
	root, err := chartvalues.Read()
	if err != nil {
		return err
	}
	return chartvalues.WriteSchema(p, root)
}

func writeValues(p *page) error {
	root, err := chartvalues.Read()
	if err != nil {
		return err
	}
	p.start("Chart values", chartvalues.File, valuesIntroduction)
	p.WriteString("\n")
	p.table("Value", "Default", "Meaning")
	return writeGroup(p, root)
}

// writeGroup gives a group that is written on one line a single row.
func writeGroup(p *page, group chartvalues.Value) error {
	for _, v := range group.Children() {
		write := writeValue
		if len(v.Children()) > 0 && v.Default.Style != yaml.FlowStyle {
			write = writeGroup
		}
		if err := write(p, v); err != nil {
			return err
		}
	}
	return nil
}

func writeValue(p *page, v chartvalues.Value) error {
	if v.Comment == "" {
		return fmt.Errorf("%s:%d: %s has no comment; say above it what it does", chartvalues.File, v.Default.Line, v.Path)
	}
	if v.Default.Kind != yaml.ScalarNode {
		v.Default.Style = yaml.FlowStyle
	}
	line, err := yaml.Marshal(v.Default)
	if err != nil {
		return err
	}
	shown := quoted(strings.TrimSpace(string(line)))
	if len(line) > longestDefaultShown {
		shown = "See [values.yaml](../../" + chartvalues.File + ")"
	}
	p.row(quoted(v.Path), shown, prose(v.Comment))
	return nil
}
