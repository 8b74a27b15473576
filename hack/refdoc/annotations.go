package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strings"
)

const keysFile = "api/v1alpha1/keys.go"

const annotationsIntroduction = "Most pods need only `gpudirect.dev/inject: auto` on their template, as [Wiring pods](../pods.md) shows. This page lists every key\n" +
	"of gpudirect's own. Quote `\"true\"`, `\"false\"` and `\"off\"`, which YAML otherwise reads as booleans.\n" +
	"An unknown key under `gpudirect.dev/` draws a warning that names the nearest known one."

var identifier = regexp.MustCompile(`\b[A-Z]\w+`)

// writeAnnotations makes a section of each group of constants. The first sentence of its comment is the title.
func writeAnnotations(p *page) error {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, keysFile, nil, parser.ParseComments)
	if err != nil {
		return err
	}
	checked, err := new(types.Config).Check("keys", positions, []*ast.File{file}, nil)
	if err != nil {
		return err
	}
	keyFor := func(name string) string {
		if c, ok := checked.Scope().Lookup(name).(*types.Const); ok {
			return quoted(constant.StringVal(c.Val()))
		}
		return name
	}
	p.start("Annotations and labels", keysFile, annotationsIntroduction)
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Specs[0].(*ast.ValueSpec).Names[0].Name == "Prefix" {
			continue
		}
		title, introduction, _ := strings.Cut(prose(group.Doc.Text()), ".")
		p.section(title, strings.TrimSpace(introduction))
		for _, spec := range group.Specs {
			key := spec.(*ast.ValueSpec)
			name := key.Names[0].Name
			meaning, ok := strings.CutPrefix(prose(key.Doc.Text()), name)
			if !ok {
				return fmt.Errorf("%s: put %s in a group, under a comment that starts with its name", positions.Position(key.Pos()), name)
			}
			fmt.Fprintf(p, "- **%s**%s\n", keyFor(name), identifier.ReplaceAllStringFunc(meaning, keyFor))
		}
	}
	return nil
}
