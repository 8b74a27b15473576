package source

import (
	"go/ast"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	constructor = regexp.MustCompile(`^[nN]ew(Gauge|Counter|Histogram|Summary|Desc)`)
	metricName  = regexp.MustCompile(`^gpu(direct)?_\w+$`)
	labelName   = regexp.MustCompile(`^[a-z_]\w*$`)
)

// Metric is a family of series. Its labels include those that only a setting adds.
type Metric struct {
	Name, Type, Help string
	Labels           []string
}

// Metrics returns, by name, those that the product makes with a constructor named like Prometheus' own. A registry would
// show a family only once it has a series, and most need a cluster or a GPU for that.
func Metrics(root fs.FS) ([]Metric, error) {
	packages, err := Packages(root)
	var metrics []Metric
	for _, files := range packages {
		metrics = append(metrics, metricsOfPackage(files)...)
	}
	slices.SortFunc(metrics, func(a, b Metric) int { return strings.Compare(a.Name, b.Name) })
	return metrics, err
}

func metricsOfPackage(files []*ast.File) (metrics []Metric) {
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
			texts := stringsIn(call, definitionsFor(declaration, declarations))
			if slices.ContainsFunc(texts, metricName.MatchString) {
				metrics = append(metrics, newMetric(calleeOf(call), texts))
			}
		}
	}
	return metrics
}

func newMetric(callee string, texts []string) (m Metric) {
	for _, text := range texts {
		switch {
		case m.Name == "" && metricName.MatchString(text):
			m.Name = text
		case labelName.MatchString(text):
			m.Labels = append(m.Labels, text)
		default:
			m.Help += text
		}
	}
	m.Type = strings.ToLower(constructor.FindStringSubmatch(callee)[1])
	// A Desc has no type, but only a counter's name may end in _total.
	if m.Type == "desc" && strings.HasSuffix(m.Name, "_total") {
		m.Type = "counter"
	} else if m.Type == "desc" {
		m.Type = "gauge"
	}
	return m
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
func definitionsFor(current ast.Decl, all []ast.Decl) map[string][]ast.Node {
	definitions := map[string][]ast.Node{}
	define := func(name *ast.Ident, value ast.Node) { definitions[name.Name] = append(definitions[name.Name], value) }
	for _, declaration := range all {
		if function, ok := declaration.(*ast.FuncDecl); ok && declaration != current {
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

// stringsIn returns the strings that go into an expression, in order. It uses each definition up.
func stringsIn(expression ast.Node, definitions map[string][]ast.Node) (texts []string) {
	ast.Inspect(expression, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			return false
		case *ast.BasicLit:
			if text, err := strconv.Unquote(node.Value); err == nil {
				texts = append(texts, text)
			}
		case *ast.Ident:
			values := definitions[node.Name]
			delete(definitions, node.Name)
			for _, value := range values {
				texts = append(texts, stringsIn(value, definitions)...)
			}
		}
		return true
	})
	return texts
}
