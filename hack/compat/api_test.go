package compat

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
)

const (
	root   = "../.."
	module = "github.com/gpudirect/gpudirect/"
)

var private = regexp.MustCompile(`^` + module + `(cmd|e2e|hack|(.*/)?internal)(/|$)`)

type listed struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

// shipped lists the packages of the product and all that they import, with their export data from the build cache.
var shipped = sync.OnceValues(func() (packages []listed, err error) {
	list := func(args ...string) ([]byte, error) {
		cmd := exec.Command("go", append([]string{"list", "-C", root, "-race=false"}, args...)...)
		// The value of nvml.Supported depends on cgo.
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		return cmd.Output()
	}
	out, err := list("./...")
	if err != nil {
		return nil, err
	}
	args := []string{"-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles"}
	for path := range strings.FieldsSeq(string(out)) {
		if !strings.HasPrefix(path, module+"e2e") && !strings.HasPrefix(path, module+"hack") {
			args = append(args, path)
		}
	}
	out, err = list(args...)
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		packages = append(packages, listed{})
		err = decoder.Decode(&packages[len(packages)-1])
	}
	return packages, err
})

func TestReleasedGoAPI(t *testing.T) {
	packages, err := shipped()
	require.NoError(t, err)
	exports := map[string]string{}
	for _, p := range packages {
		exports[p.ImportPath] = p.Export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var public []*types.Package
	for _, p := range packages {
		if strings.HasPrefix(p.ImportPath, module) && !private.MatchString(p.ImportPath) {
			pkg, err := compiled.Import(p.ImportPath)
			require.NoError(t, err)
			public = append(public, pkg)
		}
	}
	const file = "baseline/api.txt"
	current := flatten(public)
	failOnBreaks(t, file, apiBreaks(t, compiled, baseline(t, file, current), current))
}

func apiBreaks(t *testing.T, imports types.Importer, released, current string) (breaks []string) {
	t.Helper()
	for _, change := range apidiff.Changes(compile(t, imports, "api", released), compile(t, imports, "api", current)).Changes {
		if !change.Compatible {
			breaks = append(breaks, change.Message)
		}
	}
	return breaks
}

func compile(t *testing.T, imports types.Importer, path, source string) *types.Package {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, 0)
	require.NoError(t, err)
	pkg, err := (&types.Config{Importer: imports, IgnoreFuncBodies: true}).Check(path, positions, []*ast.File{file}, nil)
	require.NoError(t, err)
	return pkg
}

type onePackage struct{ *types.Package }

func (o onePackage) Import(string) (*types.Package, error) { return o.Package, nil }

func TestATypeMayMoveBehindAnAliasIfItLosesNothing(t *testing.T) {
	released := flatten([]*types.Package{compile(t, nil, module+"p", `package p
		type Pod struct { Spec spec; base }
		type base struct { ID int }
		type spec struct { Node string; next *spec }
		type Box[T any] struct { Value T }
		const Key = "a"
		func (*Pod) Name() string
		func (Box[T]) Get() T
		func Wire(*Pod) Box[Pod]`)})
	const moved = `package facts
		type Pod struct { Spec Spec; Base; Added int }
		type Base struct { ID int }
		type Spec struct { Node string }
		const Key = "a"
		func (*Pod) Name() string`
	for _, c := range []struct{ from, to, want string }{
		{},
		{"Spec Spec;", "", "P_Pod.Spec: removed"},
		{"Node string", "", "Node: removed"},
		{"Node string", "Node int", "Node: changed from string to int"},
		{"ID int", "", "P_Pod.ID: removed"},
		{"Name()", "name()", "Name: removed"},
		{"Name() string", "Name() int", "Name: changed"},
		{"Added int", "added []int", "old is comparable, new is not"},
		{`"a"`, `"b"`, "P_Key: value changed"},
	} {
		facts := compile(t, nil, module+"internal/facts", strings.Replace(moved, c.from, c.to, 1))
		current := flatten([]*types.Package{compile(t, onePackage{facts}, module+"p", `package p
			import "facts"
			type Pod = facts.Pod
			type Box[T any] struct { Value T }
			func (Box[T]) Get() T
			const Key = facts.Key
			func Wire(*facts.Pod) Box[Pod]`)})
		if breaks := apiBreaks(t, nil, released, current); c.want == "" {
			assert.Empty(t, breaks)
		} else {
			assert.Contains(t, strings.Join(breaks, "\n"), c.want)
		}
	}
}
