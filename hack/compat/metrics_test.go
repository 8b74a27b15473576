package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	constructor = regexp.MustCompile(`^[nN]ew(Gauge|Counter|Histogram|Summary|Desc)`)
	metricName  = regexp.MustCompile(`^gpu(direct)?_\w+$`)
	labelName   = regexp.MustCompile(`^[a-z_]\w*$`)
)

// The metrics are read from the source, because a registry shows a family only once it has a series, and most need a
// cluster or a GPU for that. One that is made in a way not known here is reported as gone.
func TestReleasedMetrics(t *testing.T) {
	packages, err := shipped()
	require.NoError(t, err)
	var lines []string
	for _, p := range packages {
		if !strings.HasPrefix(p.ImportPath, module) {
			continue
		}
		var files []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			files = append(files, file)
		}
		lines = append(lines, metricsIn(files)...)
	}
	HoldLines(t, "baseline/metrics.txt", lines)
}

// metricsIn returns a line for each metric that a package makes, and for each of its labels.
func metricsIn(files []*ast.File) (lines []string) {
	var declarations []ast.Decl
	for _, file := range files {
		declarations = append(declarations, file.Decls...)
	}
	for _, declaration := range declarations {
		for node := range ast.Preorder(declaration) {
			call, ok := node.(*ast.CallExpr)
			if !ok || !constructor.MatchString(calleeOf(call)) {
				continue
			}
			words := wordsOf(call, definitionsFor(declaration, declarations))
			at := slices.IndexFunc(words, metricName.MatchString)
			if at < 0 {
				continue
			}
			name := words[at]
			lines = append(lines, name)
			for _, label := range slices.Delete(words, at, at+1) {
				lines = append(lines, name+"{"+label+"}")
			}
		}
	}
	return lines
}

func calleeOf(call *ast.CallExpr) string {
	switch callee := call.Fun.(type) {
	case *ast.Ident:
		return callee.Name
	case *ast.SelectorExpr:
		return callee.Sel.Name
	}
	return ""
}

// definitionsFor returns what the names in one declaration stand for: its own variables, the package's, and the
// package's constructors of metrics, which may add a label.
func definitionsFor(user ast.Decl, all []ast.Decl) map[string][]ast.Node {
	definitions := map[string][]ast.Node{}
	define := func(name *ast.Ident, value ast.Node) { definitions[name.Name] = append(definitions[name.Name], value) }
	for _, declaration := range all {
		if function, ok := declaration.(*ast.FuncDecl); ok && declaration != user {
			if constructor.MatchString(function.Name.Name) {
				define(function.Name, function.Body)
			}
			continue
		}
		for node := range ast.Preorder(declaration) {
			switch node := node.(type) {
			case *ast.ValueSpec:
				for i, value := range node.Values {
					define(node.Names[i], value)
				}
			case *ast.AssignStmt:
				for i, value := range node.Rhs {
					if name, ok := node.Lhs[i].(*ast.Ident); ok {
						define(name, value)
					}
				}
			}
		}
	}
	return definitions
}

// wordsOf returns the one-word strings that go into an expression, in order. It uses each definition up.
func wordsOf(expression ast.Node, definitions map[string][]ast.Node) (words []string) {
	ast.Inspect(expression, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			return false
		case *ast.BasicLit:
			if word, err := strconv.Unquote(node.Value); err == nil && labelName.MatchString(word) {
				words = append(words, word)
			}
		case *ast.Ident:
			values := definitions[node.Name]
			delete(definitions, node.Name)
			for _, value := range values {
				words = append(words, wordsOf(value, definitions)...)
			}
		}
		return true
	})
	return words
}
