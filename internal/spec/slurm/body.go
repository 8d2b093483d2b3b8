package slurm

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lullpool/lull/internal/shellsyntax"
)

// IsShell reports whether a shell runs the script.
func (s *Script) IsShell() bool {
	return slices.ContainsFunc(strings.Fields(strings.Join(s.Interpreter, " ")), func(word string) bool {
		return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh"}, path.Base(word))
	})
}

const noModules = "`module` does nothing here; the job gets your environment, so load modules before you submit"

// Instead says what to do in place of a command of Slurm's that fails inside a job. It is "" for any other.
func Instead(command string) string {
	switch command {
	case "salloc":
		return "ask for all that it needs with #SBATCH, and use srun"
	case "sstat":
		return "use `lull tasks` from outside"
	}
	return ""
}

// textual commands take words that only look like paths.
var textual = []string{"sed", "awk", "gawk", "grep", "egrep", "tr", "cut", "expr"}

// Inspect warns of what a shell script uses that won't be there. there is asked about each
// absolute path, or about its directory where the rest is known only once the script runs.
func (s *Script) Inspect(there func(path string, whole bool) bool) {
	if !s.IsShell() {
		return
	}
	file, err := shellsyntax.Parse(s.Text)
	if err != nil { // its shell may know better
		return
	}
	look := func(words ...*syntax.Word) {
		for _, w := range words {
			if w == nil {
				continue
			}
			if name, whole := absolutePath(w); name != "" && !there(name, whole) {
				top, _, _ := strings.Cut(name[1:], "/")
				s.warn("/"+top, int(w.Pos().Line()), fmt.Sprintf("%s is not on this machine, so the job won't find it either; create it, or add #LULL --mount or --needs if hosts have it", name))
			}
		}
	}
	shellsyntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Assign:
			look(n.Value)
		case *syntax.WordIter:
			look(n.Items...)
		case *syntax.Redirect:
			if n.Hdoc == nil && n.Op != syntax.WordHdoc {
				look(n.Word)
			}
		case *syntax.CallExpr:
			if len(n.Args) == 0 {
				break
			}
			switch name := path.Base(n.Args[0].Lit()); {
			case name == "ml" || name == "module":
				s.warn("module", int(n.Pos().Line()), noModules)
			case Instead(name) != "":
				s.warn(name, int(n.Pos().Line()), fmt.Sprintf("`%s` fails inside a job; %s", name, Instead(name)))
			case name == "echo" || name == "printf":
			case slices.Contains(textual, name): // a file is a bare word, and the last
				if last := n.Args[len(n.Args)-1]; len(n.Args) > 2 && last.Lit() != "" {
					look(last)
				}
			default:
				look(n.Args...)
			}
		}
		return true
	})
}

// absolutePath returns the path in a word such as /data/in, --from=/data or "/scratch/$USER", or "".
func absolutePath(w *syntax.Word) (name string, whole bool) {
	name, whole = shellsyntax.Literal(w.Parts)
	if strings.HasPrefix(name, "-") {
		_, name, _ = strings.Cut(name, "=")
	}
	if i := strings.IndexAny(name, "*?[{"); i >= 0 {
		name, whole = name[:i], false
	}
	name, _, _ = strings.Cut(name, ":")
	if !whole {
		name, _ = path.Split(name)
	}
	name = path.Clean(name)
	if !path.IsAbs(name) || name == "/" || strings.ContainsAny(name, "\\^$|()\n") {
		return "", false
	}
	return name, whole
}
