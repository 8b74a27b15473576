// Command chartdoc derives the chart's schema, or its reference page, from values.yaml.
//
//	chartdoc schema|page VALUES_FILE
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"go.yaml.in/yaml/v3"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	writers := map[string]func(io.Writer, value) error{"schema": writeSchema, "page": writePage}
	if len(args) != 2 || writers[args[0]] == nil {
		return errors.New("usage: chartdoc schema|page VALUES_FILE")
	}
	text, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	var document yaml.Node
	if err = yaml.Unmarshal(text, &document); err == nil && len(document.Content) == 1 {
		err = writers[args[0]](os.Stdout, value{node: document.Content[0]})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", args[1], err)
	}
	return nil
}
