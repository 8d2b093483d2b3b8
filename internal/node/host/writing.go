package host

import (
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// clues say how a task wrote a file, where its sandbox could not tell.
type clues struct {
	dir    string
	lines  []string // its arguments, and its script
	script *script  // may be nil
}

func (c *claim) cluesOf(argv []string, s *script) clues {
	found := clues{dir: c.Job.Workspace.Dir, lines: argv, script: s}
	if script := c.Job.Command.Script; script != nil {
		found.lines = append([]string{script.Text}, argv...)
	}
	return found
}

// writing goes by the redirections that name the file. It parses nothing, as it runs for each file of each task.
func (c clues) writing(e model.Entry) model.Writing {
	if e.Writing != model.Unsure {
		return e.Writing
	}
	if c.script != nil && c.script.outputs.has(e.Path) { // the job says how those are shared
		return model.Unsaid
	}
	name := strings.TrimPrefix(e.Path, c.dir+"/")
	var adds, replaces bool
	for _, line := range c.lines {
		for _, rest, found := strings.Cut(line, ">"); found; _, rest, found = strings.Cut(rest, ">") {
			var twice bool
			rest, twice = strings.CutPrefix(rest, ">")
			after, named := strings.CutPrefix(strings.TrimPrefix(strings.TrimLeft(rest, " \t"), "./"), name)
			if named && (after == "" || strings.ContainsAny(after[:1], " \t\n;&|)")) {
				adds, replaces = adds || twice, replaces || !twice
			}
		}
	}
	switch {
	case adds == replaces:
		return model.Unsure
	case adds:
		return model.Appended
	}
	return model.Rewritten
}
