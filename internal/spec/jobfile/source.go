package jobfile

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A job that waits for others has its list made again when it is released, since they may write the files that
// the list comes from. Its home does that from what they return, so the user's machine may be off meanwhile.

// ErrNoItems is the kind of error that a list has while there is nothing in it.
var ErrNoItems = errors.New("the list is empty")

type noItems string

func (e noItems) Error() string        { return string(e) }
func (e noItems) Is(target error) bool { return target == ErrNoItems }

// SourceOf says where a list comes from: the lines of a file, or else the matches of globs. Paths start from the working directory.
func SourceOf(file string, globs []string) *pb.ListSource {
	if globs == nil {
		return &pb.ListSource{File: []byte(realPath(file))}
	}
	source := &pb.ListSource{}
	for _, glob := range globs {
		dir, pattern := doublestar.SplitPattern(filepath.Clean(glob))
		source.Globs = append(source.Globs, &pb.Glob{Dir: []byte(dir), RealDir: []byte(realPath(dir)), Pattern: []byte(pattern)})
	}
	return source
}

// realPath resolves the links in as much of a path as exists.
func realPath(path string) string {
	// A path that can't be followed has been refused by now, or holds nothing.
	here, _ := syscall.Getwd()
	route, _ := userfs.Resolve(here, path, nil)
	return route.Real
}

// Matches is the list of some globs, as files come and go.
type Matches struct {
	globs []*pb.Glob
	items map[string]bool
}

// NewMatches begins with no items.
func NewMatches(globs []*pb.Glob) (*Matches, error) {
	for _, g := range globs {
		if err := checkBraces(string(g.GetPattern())); err != nil {
			return nil, err
		}
	}
	return &Matches{globs, map[string]bool{}}, nil
}

// Keep adds an item that Files has found.
func (m *Matches) Keep(item string) { m.items[item] = true }

// Note says whether there is a file at a real path.
func (m *Matches) Note(path string, exists bool) {
	for _, g := range m.globs {
		rest, matches := match(g, string(g.GetRealDir()), path)
		if item := filepath.Join(string(g.GetDir()), rest); matches && exists {
			m.items[item] = true
		} else if matches {
			delete(m.items, item)
		}
	}
}

// match returns the part of a path below dir, if that is what a glob's pattern asks for.
func match(g *pb.Glob, dir, path string) (rest string, matches bool) {
	pattern := string(g.GetPattern())
	rest, err := filepath.Rel(dir, path)
	if err != nil || rest == "." || !filepath.IsLocal(rest) || !doublestar.MatchUnvalidated(pattern, rest) {
		return "", false
	}
	for name := range strings.SplitSeq(rest, "/") {
		spelt := func(part string) bool {
			return !strings.HasPrefix(part, "*") && !strings.HasPrefix(part, "?") && doublestar.MatchUnvalidated(part, name)
		}
		if strings.HasPrefix(name, ".") && !slices.ContainsFunc(strings.Split(pattern, "/"), spelt) {
			return "", false
		}
	}
	return rest, true
}

// Items returns the list as Files would.
func (m *Matches) Items() (items Items, err error) {
	all, listed := slices.Sorted(maps.Keys(m.items)), map[string]bool{}
	for _, g := range m.globs {
		typed, unmatched := filepath.Join(string(g.GetDir()), string(g.GetPattern())), true
		for _, item := range all {
			if _, matches := match(g, string(g.GetDir()), item); !matches && filepath.Clean(item) != typed {
				continue
			}
			if unmatched = false; !listed[item] {
				listed[item], err = true, cmp.Or(err, items.Add([]byte(item)))
			}
		}
		if unmatched {
			return items, matchesNothing(typed)
		}
	}
	return items, err
}
