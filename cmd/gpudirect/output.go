package main

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/internal/text"
)

// report is what a command prints: as a table through WriteTable, or as itself in JSON.
type report interface {
	// WriteTable writes rows of tab-separated cells.
	WriteTable(io.Writer)
}

// outputFormat is the value of -o.
type outputFormat struct{ json bool }

func (f *outputFormat) addFlag(cmd *cobra.Command) {
	cmd.Flags().FuncP("output", "o", "`format`: table or json (default table)", func(value string) error {
		if value != "table" && value != "json" {
			return errors.New("must be table or json")
		}
		f.json = value == "json"
		return nil
	})
	completeWith(cmd, "output", "table", "json")
}

func (f *outputFormat) print(out io.Writer, r report) error {
	if f.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	return text.AlignColumns(out, r.WriteTable)
}
