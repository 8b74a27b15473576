package main

import (
	"fmt"
	"go/ast"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/hack/internal/source"
	"github.com/gpudirect/gpudirect/internal/finding"
)

const findingsIntroduction = "A *finding* is one cause and one fix, with a code that never changes. Each code here links to its explanation.\n\n" +
	"A `Refusal` keeps a pod from being created, and a `Warning` does not. A `Failure` is what went wrong once a pod ran.\n" +
	"The last column says whether the webhook creates an [event](../operating.md#events) when it finds this. The other codes only say what\n" +
	"was done, or come only from a command."

func writeFindings(p *page) error {
	inServer, err := codesInServer()
	if err != nil {
		return err
	}
	p.start("Finding codes", "internal/finding/codes.go", findingsIntroduction)
	p.WriteString("\n")
	p.table("Code", "Severity", "Event")
	codes := finding.Codes()
	for _, code := range slices.Sorted(maps.Keys(codes)) {
		event := "no"
		if inServer[code] && !code.IsInformative() {
			event = "yes"
		}
		p.row(fmt.Sprintf("[%s](../troubleshooting.md#%s)", code, strings.ToLower(string(code))), string(codes[code]), event)
	}
	return nil
}

// codesInServer returns the codes that a package outside the commands starts a finding with.
func codesInServer() (map[finding.Code]bool, error) {
	packages, err := source.Packages(os.DirFS("."))
	used := map[finding.Code]bool{}
	for directory, files := range packages {
		if strings.HasPrefix(directory, "cmd/") {
			continue
		}
		for _, file := range files {
			for node := range ast.Preorder(file) {
				if selector, ok := node.(*ast.SelectorExpr); ok && fmt.Sprint(selector.X) == "finding" {
					used[finding.Code(selector.Sel.Name)] = true
				}
			}
		}
	}
	delete(used, finding.PullSecretsHidden) // Wiring finds it only in a manifest.
	return used, err
}
