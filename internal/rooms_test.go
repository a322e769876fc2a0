// Package internal has only the test of which way imports point.
package internal

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/semel/semel/"

// layers lists the parts of the module from the bottom up. A part is a folder with all below it that
// is not listed itself, and "/*" stands for its subfolders alone. It imports only from lower layers.
var layers = [][]string{
	{"internal/base", "state", "sink"},
	{"internal/engine", "internal/backend"},
	{"topology", "state/*", "sink/*", "internal/runtime/kafka"},
	{"txn"},
	{"internal/runtime"},
	{"processor"},
	{"internal/pipeline"},
	{"internal/ops", "codec"},
	{"internal/dev"},
	{"cmd", "examples", "integration"},
}

// apart lists parts that stay clear of a lower one: a topology does no I/O, and a store or sink knows no engine.
var apart = map[string]string{"topology": "internal/backend", "state/*": "internal/engine", "sink/*": "internal/engine"}

func partOf(folder string) (part string, layer int) {
	for ; folder != "."; folder = path.Dir(folder) {
		for _, part := range []string{folder, path.Dir(folder) + "/*"} {
			if layer := slices.IndexFunc(layers, func(parts []string) bool { return slices.Contains(parts, part) }); layer >= 0 {
				return part, layer
			}
		}
	}
	return "", -1
}

func TestImportsPointDown(t *testing.T) {
	root, checked := os.DirFS(".."), 0
	err := fs.WalkDir(root, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") || file[0] == '.' {
			return err
		}
		from, fromLayer := partOf(path.Dir(file))
		if fromLayer < 0 {
			t.Errorf("%s is in no layer; add its folder to layers", file)
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../"+file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range parsed.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if folder, ours := strings.CutPrefix(name, module); ours {
				checked++
				if to, toLayer := partOf(folder); to != from && toLayer >= fromLayer || to == apart[from] {
					t.Errorf("%s imports %s, and %s may not use %s", file, folder, from, to)
				}
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("%d imports checked: %v", checked, err)
	}
}
