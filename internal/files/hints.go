package files

import (
	"fmt"
	"path"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// maxHintLinks bounds the links that a capture follows for the sake of a hint.
const maxHintLinks = 64

func (s *selection) hint(format string, args ...any) {
	s.hints = append(s.hints, strings.ToValidUTF8(fmt.Sprintf(format, args...), "?"))
}

// hintAtLinks finds a link in the working directory that dangles only for the task.
func (s *selection) hintAtLinks() {
	followed := 0
	for i := range s.found {
		link := &s.found[i]
		if link.Kind != model.Symlink || !model.Within(link.Path, s.ws.Dir) || withinAny(link.Path, s.whole) ||
			s.seen[path.Join(parent(link.Path), link.Target)] {
			continue
		}
		if followed++; followed > maxHintLinks {
			return
		}
		r, err := s.follow(parent(link.Path), link.Target)
		if err == nil && !r.stopped && (r.status.isFile() || r.status.isDir()) && !s.seen[r.real] && !s.isCatchAll(r.real) {
			name := strings.TrimPrefix(link.Path[len(s.ws.Dir):], "/")
			s.hint("%s is a link to %s, which was not shipped; if the command reads it, add --in %[1]s, or --out %[1]s if it writes there", name, r.real)
			return
		}
	}
}

// hintAtGit is for a command that runs git, or may, without its repository.
func (s *selection) hintAtGit() {
	named := false
	for program := range s.programs {
		named = named || path.Base(program[1]) == "git"
	}
	if !named && !s.indirect {
		return
	}
	for dir := s.ws.Dir; ; dir = parent(dir) {
		repository := child(dir, ".git")
		switch st, _ := lstat(repository); {
		case s.seen[repository]:
		case st.exists() && s.ignore.match(repository, st.isDir()):
			s.hint("%s is ignored, so it was not shipped; if the command needs it, add the line !.git to %s", repository, ignoreFile)
		case st.exists() && named:
			s.hint("%s was not shipped; if git needs it, add --in %s", repository, dir)
		case named && dir != "/":
			continue
		}
		return
	}
}
