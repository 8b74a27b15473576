package machineconfig

import (
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/gpudirect/gpudirect/machineconfig/internal/overlay"
)

// formatVersion is the newest file format that this build reads. A file that names none is version 1.
const formatVersion = 1

//go:embed builtin/*.yaml
var builtin embed.FS

// Load returns the built-in table with the file at path laid over it, or alone if path is empty.
func Load(path string) (*Table, error) {
	if path == "" {
		return Parse("", nil)
	}
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// ReadFile returns the text of a machine table, unless it is larger than a ConfigMap can hold.
func ReadFile(path string) ([]byte, error) {
	const maxBytes = 1 << 20
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
	}
	if err != nil {
		return nil, fmt.Errorf("reading the machine table: %w", err)
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s: a machine table can have 1 MiB at most; give only what differs from the built-in one", path)
	}
	return data, nil
}

// Parse returns the built-in table with data laid over it. Errors start with filename and a line.
func Parse(filename string, data []byte) (*Table, error) { return parse(filename, data, nil) }

// parse leaves out the built-in machines that are named in without.
func parse(filename string, data []byte, without []string) (*Table, error) {
	table := &Table{}
	decoder := overlay.Decoder{
		// These identify an entry or vouch for it, so they would be wrong on a copy.
		NotInherited: []string{"aliases", "instanceTypes", "source", "unconfirmed", "note", "neverAssumed", "capacities"},
	}
	names, err := fs.Glob(builtin, "builtin/*.yaml")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		layer, err := builtin.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if _, err := decoder.Apply(table, name, layer); err != nil {
			return nil, err
		}
	}
	optional := map[string]*Machine{}
	for name, m := range table.Machines {
		if slices.Contains(without, name) {
			delete(table.Machines, name)
		} else if m.NeverAssumed {
			optional[name] = new(*m)
		}
	}
	file, err := decoder.Apply(table, filename, data)
	if table.Version != formatVersion {
		// A newer format explains any other error.
		return nil, file.Errorf(overlay.Path{"version"}, "this build reads version %d, not %d; upgrade gpudirect", formatVersion, table.Version)
	}
	if err != nil {
		return nil, err
	}
	for name, m := range optional {
		if table.conflictsWithBuiltin(file, name, m) {
			return parse(filename, data, append(without, name))
		}
	}
	table.dropRedefinedVariants(file)
	table.index()
	table.dropOverriddenEnv(file)
	if err := validate(table, file); err != nil {
		return nil, err
	}
	if table.DefaultMachine != "" {
		m, _ := table.Machine(table.DefaultMachine) // Validation has found it.
		table.DefaultMachine = m.Name
	}
	return table, nil
}

// conflictsWithBuiltin reports whether a file was written before a machine was built in, and would change its meaning or fail
// beside it: it defines that machine itself, under any name, or takes away its stack.
func (t *Table) conflictsWithBuiltin(file *overlay.File, name string, builtIn *Machine) bool {
	if at := (overlay.Path{"machines", name}); file.Mentions(at) {
		return file.Mentions(at.Child("gpus")) && file.Mentions(at.Child("accelerator"))
	}
	if s := t.Stacks[builtIn.Stack]; s == nil || (builtIn.DRANET && !s.RoCE) {
		return true
	}
	ours := slices.Concat([]string{name}, builtIn.Aliases, builtIn.InstanceTypes)
	for other, m := range t.Machines {
		if other != name && slices.ContainsFunc(slices.Concat([]string{other}, m.Aliases, m.InstanceTypes), func(n string) bool { return slices.Contains(ours, n) }) {
			return true
		}
	}
	return false
}

// dropRedefinedVariants lets an admin's machine have an instance type that a built-in one lists as a further variant.
func (t *Table) dropRedefinedVariants(file *overlay.File) {
	var claimed []string
	for name, m := range t.Machines {
		if at := (overlay.Path{"machines", name}); file.Mentions(at) && len(m.NodeSelector) == 0 {
			if claimed = append(append(claimed, name), m.Aliases...); file.Mentions(at.Child("instanceTypes")) {
				claimed = append(claimed, m.InstanceTypes...)
			}
		}
	}
	for name, m := range t.Machines {
		if !file.Mentions(overlay.Path{"machines", name, "instanceTypes"}) {
			m.InstanceTypes = slices.DeleteFunc(m.InstanceTypes, func(own string) bool { return own == name+"-nolssd" && slices.Contains(claimed, own) })
		}
	}
}

// dropOverriddenEnv lets a variable that the admin sets on a stack beat the built-in ones of its releases and machines.
func (t *Table) dropOverriddenEnv(file *overlay.File) {
	for _, s := range t.Stacks {
		for name := range s.Env {
			if !file.Mentions(overlay.Path{"stacks", s.Name, "env", name}) {
				continue
			}
			for _, r := range s.Releases {
				if !file.Mentions(overlay.Path{"stacks", s.Name, "releases", r.Name, "env", name}) {
					delete(r.Env, name)
				}
			}
			for _, m := range t.Machines {
				if m.Stack == s.Name && !file.Mentions(overlay.Path{"machines", m.Name, "env", name}) {
					delete(m.Env, name)
				}
			}
		}
	}
}
