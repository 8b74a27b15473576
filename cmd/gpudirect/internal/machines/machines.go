// Package machines presents the machine table.
package machines

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Row is a machine in the list.
type Row struct {
	Name    string `json:"name"`
	Default bool   `json:"default,omitempty"`
	*machineconfig.Machine
	// Release is the plugin release that pods on the machine are wired for where no installer tells.
	Release string `json:"release,omitempty"`

	stack *machineconfig.Stack
}

// Rows is the list of machines.
type Rows []Row

// List returns the machines with a stack first, and each group by accelerator.
func List(table *machineconfig.Table) Rows {
	rows := Rows{}
	for _, m := range table.SortedMachines() {
		rows = append(rows, newRow(table, m))
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.Stack, a.Stack), cmp.Compare(a.Accelerator, b.Accelerator))
	})
	return rows
}

func newRow(table *machineconfig.Table, m *machineconfig.Machine) Row {
	row := Row{Name: m.Name, Default: m.Name == table.DefaultMachine, Machine: m}
	if stack := table.StackOf(m); stack != nil {
		row.Release, row.stack = stack.DefaultReleaseOn(m).Name, stack
	}
	return row
}

// WriteTable writes a line for each machine.
func (rows Rows) WriteTable(w io.Writer) {
	fmt.Fprintln(w, "MACHINE\tALIASES\tACCELERATOR\tGPUS\tSTACK\tNICS\tRELEASE\tUNCONFIRMED")
	for _, r := range rows {
		name, gpus, nics := r.Name, fmt.Sprint(r.GPUs), ""
		if r.Default {
			name += " (default)"
		}
		if r.TimeSlices > 1 {
			gpus += fmt.Sprintf(" (%d slices)", r.Capacity())
		}
		unconfirmed := list.SortedKeys(r.Unconfirmed)
		if r.stack != nil {
			nics = fmt.Sprint(r.NICs)
			for _, field := range list.SortedKeys(r.stack.Unconfirmed) {
				unconfirmed = append(unconfirmed, r.Stack+"."+field)
			}
		}
		writeRow(w, name, strings.Join(r.Aliases, ","), r.Accelerator, gpus, r.Stack, nics, r.Release, strings.Join(unconfirmed, ","))
	}
}

// Detail is one machine with all that its pods get.
type Detail struct {
	Row
	// Variables are those of the default release.
	Variables map[string]string `json:"variables,omitempty"`
	Releases  []Release         `json:"releases,omitempty"`
}

// Release is a plugin release with its name.
type Release struct {
	Name string `json:"name"`
	*machineconfig.Release
}

// Describe returns the detail of a machine, by name or alias.
func Describe(table *machineconfig.Table, name string) (Detail, error) {
	m, err := table.Machine(name)
	if err != nil {
		return Detail{}, err
	}
	d := Detail{Row: newRow(table, m)}
	if d.stack != nil {
		d.Variables = d.stack.Variables(d.stack.DefaultReleaseOn(m), m)
		d.Variables[facts.LibraryPathVariable] = strings.Join(d.stack.LibraryPath, ":")
		for _, r := range d.stack.SortedReleases() {
			d.Releases = append(d.Releases, Release{r.Name, r})
		}
	}
	return d, nil
}

// WriteTable writes the machine, and then its stack's variables and releases.
func (d Detail) WriteTable(w io.Writer) {
	var taints []string
	for _, taint := range d.Taints {
		taints = append(taints, taint.String())
	}
	writeRow(w, "Machine:", d.Name)
	writeRow(w, "Aliases:", strings.Join(d.Aliases, ", "))
	writeRow(w, "Instance types:", strings.Join(d.InstanceTypes, ", "))
	writeRow(w, "Node labels:", facts.DescribeLabels(d.Labels()))
	writeRow(w, "Taints:", strings.Join(taints, ", "))
	writeRow(w, "nvidia.com/gpu:", fmt.Sprint(d.Capacity()))
	writeRow(w, "Stack:", cmp.Or(d.Stack, "none; pods get scheduling only"))
	writeRow(w, "Source:", d.Source)
	writeUnconfirmed(w, "", d.Provenance)
	if d.stack == nil {
		return
	}
	writeUnconfirmed(w, d.Stack+".", d.stack.Provenance)
	if d.stack.Daemon != nil {
		writeUnconfirmed(w, d.Stack+".daemon.", d.stack.Daemon.Provenance)
	}
	if d.DRANET {
		writeRow(w, "Networks:", "none; pods claim the NICs through DRANET")
	} else {
		writeRow(w, "Networks:", strings.Join(d.Networks, ", "))
	}

	fmt.Fprintf(w, "\nVARIABLE (%s)\tENFORCED\tVALUE\n", d.Release)
	for _, name := range list.SortedKeys(d.Variables) {
		enforced := ""
		if slices.Contains(d.stack.Releases[d.Release].Enforced, name) {
			enforced = "yes"
		}
		writeRow(w, name, enforced, d.Variables[name])
	}
	fmt.Fprintln(w, "\nPLUGIN\tDAEMON\tNOTES")
	for _, r := range d.Releases {
		notes := []string{r.Note}
		if r.Name == d.Release {
			notes = []string{"default", r.Note}
		}
		for _, field := range list.SortedKeys(r.Unconfirmed) {
			notes = append(notes, fmt.Sprintf("%s unconfirmed: %s", field, r.Unconfirmed[field]))
		}
		writeRow(w, r.Name, r.Daemon, strings.Join(slices.DeleteFunc(notes, func(n string) bool { return n == "" }), "; "))
	}
}

func writeUnconfirmed(w io.Writer, prefix string, p machineconfig.Provenance) {
	for _, field := range list.SortedKeys(p.Unconfirmed) {
		writeRow(w, "Unconfirmed:", prefix+field+": "+p.Unconfirmed[field])
	}
}

func writeRow(w io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "-")
	}
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}
