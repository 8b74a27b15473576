package text

import (
	"io"
	"text/tabwriter"
)

// AlignColumns writes to out the rows of tab-separated cells that write gives it.
func AlignColumns(out io.Writer, write func(io.Writer)) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	write(table)
	return table.Flush()
}
