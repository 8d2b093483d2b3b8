package condor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// Lull merges what tasks add to a file only if that had text, or --append names it. So a DAG's jobs
// get that flag for each new file to which shell scripts that may run at once add with >>.

// maxScript bounds a program that is read as a shell script.
const maxScript = 1 << 20

// addedTo returns the paths that a shell script adds to by their literal names, and otherwise at most reads.
func addedTo(text string) (paths []string) {
	first, _, _ := strings.Cut(text, "\n")
	if strings.HasPrefix(first, "#!") && !slices.ContainsFunc(strings.Fields(first), func(word string) bool { return isAmong("sh bash dash", filepath.Base(word)) }) {
		return nil
	}
	file, err := shellsyntax.Parse(text)
	if err != nil {
		return nil
	}
	harmless, other, moves := map[*syntax.Word]bool{}, map[string]bool{}, false
	whole := shellsyntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Redirect:
			adds := n.Op == syntax.AppOut || n.Op == syntax.AppAll
			if path, whole := shellsyntax.Literal(n.Word.Parts); adds && whole && !strings.ContainsAny(path, `\~*?[{`) {
				paths = append(paths, filepath.Clean(path))
			}
			harmless[n.Word] = adds || n.Op == syntax.RdrIn
		case *syntax.CallExpr:
			for _, word := range n.Args {
				moves, harmless[word] = moves || isAmong("cd pushd source .", n.Args[0].Lit()), isAmong("[ test cat echo grep head tail touch wc", n.Args[0].Lit())
			}
		case *syntax.Word:
			if path, _ := shellsyntax.Literal(n.Parts); !harmless[n] {
				other[filepath.Clean(path)] = true
			}
		}
		return true
	})
	return slices.DeleteFunc(paths, func(path string) bool { return !whole || other[path] || moves && !filepath.IsAbs(path) })
}

// addedBy returns the new or empty files in the job's directory that a program adds to, when it runs in dir.
func (r *reader) addedBy(program, dir string) (paths []string) {
	targets, known := r.scripts[program]
	if !known {
		if info, err := os.Stat(Join(r.Dir, program)); err == nil && info.Mode().IsRegular() && info.Size() <= maxScript {
			text, _ := r.readFile(program) // a binary has no text
			targets = addedTo(text)
		}
		r.scripts[program] = targets
	}
	for _, target := range targets {
		path := filepath.Clean(within(r.Dir, Join(dir, target)))
		if r.spend(100) != nil || !filepath.IsLocal(path) || !r.exists(filepath.Dir(path)) {
			continue
		}
		if info, err := os.Stat(Join(r.Dir, path)); err != nil || info.Mode().IsRegular() && info.Size() == 0 {
			paths = append(paths, path)
		}
	}
	return paths
}

// adds returns the files that a group's programs add to.
func (g *group) adds(shared Task) (paths []string) {
	for _, argv := range [][]string{shared.Pre, shared.Post} {
		if argv != nil {
			paths = append(paths, g.cluster.addedBy(Join(shared.ScriptDir, argv[0]), shared.ScriptDir)...)
		}
	}
	alike := true
	for i, f := range g.first.fields() {
		alike = alike && (!g.varies[i] || !isAmong("executable initialdir scratch", f.name))
	}
	if t := g.first; alike && t.Executable != "" && !t.Scratch {
		paths = append(paths, g.cluster.addedBy(t.Executable, t.Dir)...)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return g.outputs.seen[path] })
}

// mergeAdditions gives --append to the jobs that add to a file, unless they do so one after another.
func (d *dag) mergeAdditions(jobs map[*node]made) {
	adders, contested := map[string][]*node{}, map[string]bool{}
	for n, m := range jobs {
		for _, j := range m.all() {
			for _, path := range j.adds {
				adders[path] = append(adders[path], n)
				contested[path] = contested[path] || j.Items.Count > 1 || len(m.main) > 1 && slices.Contains(m.main, j)
			}
		}
	}
	depths := map[*node]int{}
	for path, nodes := range adders {
		slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.depth(depths), b.depth(depths)) })
		for i := 1; i < len(nodes) && !contested[path]; i++ {
			contested[path] = !nodes[i].follows(nodes[i-1], depths, map[*node]bool{})
		}
	}
	for _, j := range d.Jobs {
		paths := slices.DeleteFunc(j.adds, func(path string) bool { return !contested[path] })
		if d.Again != nil { // a retry keeps them
			paths = d.Again.Appends
		}
		j.Shared += field{"append", &paths}.words()
		for _, path := range paths {
			j.Settings = append(j.Settings, jobfile.Setting{Flag: "append", Value: path, As: "--append"})
		}
	}
}

// depth is the length of the longest path that leads to a node.
func (n *node) depth(known map[*node]int) int {
	if n.final {
		return MaxJobs
	} else if _, ok := known[n]; !ok {
		known[n] = 0 // a cycle is refused later
		for _, e := range n.parents {
			known[n] = max(known[n], e.parent.depth(known)+1)
		}
	}
	return known[n]
}

// follows reports whether a node is another, or runs only after it.
func (n *node) follows(other *node, depths map[*node]int, seen map[*node]bool) bool {
	if n == other || n.final {
		return true
	} else if seen[n] || n.done || n.depth(depths) <= other.depth(depths) {
		return false
	}
	seen[n] = true
	return slices.ContainsFunc(n.parents, func(e edge) bool { return e.parent.follows(other, depths, seen) })
}
