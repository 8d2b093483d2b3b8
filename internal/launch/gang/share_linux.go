package gang

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch/proc"
)

// Sharing keeps a script's working directory alike on its hosts. The first host's agent has the
// true copy: it fetches another's changes, and sends it all others. They take turns, one request at a time.
type Sharing struct {
	sync.Mutex
	*mirror
	g       *Gang
	task    int
	broken  error                   // why there is no mirror
	agreed  map[int]stamps          // with each other host: this host's stamps of what both have
	touched map[int]map[string]bool // the inputs that each other host no longer has as they were
	said    map[string]bool
}

// newSharing returns nil if there is nothing to share.
func newSharing(g *Gang, task int) *Sharing {
	dir, err := filepath.EvalSymlinks(g.Dir)
	if g.Batch == nil || dir == "/" || slices.ContainsFunc(g.Batch.Apart, func(path string) bool { return model.Within(dir, path) }) {
		return nil
	}
	apart := append(slices.Clone(g.Batch.Apart), g.Scratch())
	for _, pattern := range []string{g.Batch.Stdout, g.Batch.Stderr} {
		name, _ := g.Symbols().Expand(pattern)
		apart = append(apart, filepath.Clean(name))
	}
	for i, name := range apart {
		if !filepath.IsAbs(name) {
			apart[i] = filepath.Join(dir, name)
		}
	}
	s := &Sharing{g: g, task: task, broken: err, agreed: map[int]stamps{}, touched: map[int]map[string]bool{}, said: map[string]bool{}}
	if err == nil {
		s.mirror, s.broken = newMirror(dir, apart)
	}
	return s
}

func (s *Sharing) with(host int) stamps {
	if s.agreed[host] == nil {
		s.agreed[host], s.touched[host] = maps.Clone(s.inputs), map[string]bool{}
	}
	return s.agreed[host]
}

func (s *Sharing) touch(host int, paths []string) {
	for _, path := range paths {
		if s.inputs[path].exists {
			s.touched[host][path] = true
		}
	}
}

// request is what a step asks of the first host.
type request struct {
	Hosts []int
	Ended bool // so they need nothing
}

// serve answers a frame about files. The first host's answer is what the user should be told.
func (s *Sharing) serve(l *conn, k kind, data []byte) {
	if s == nil {
		_ = l.send(shareFrame, nil)
		return
	}
	s.Lock()
	defer s.Unlock()
	var r request
	switch { // the first host reports a failure
	case k == shareFrame && s.task == 0 && json.Unmarshal(data, &r) == nil:
		_ = l.send(shareFrame, []byte(s.exchange(r, false)))
	case s.broken != nil:
	case k == fetchFrame:
		if now, err := s.scan(); l.send(fetchFrame, []byte(said(err))) == nil && err == nil {
			_, _, _ = s.send(l, now, s.with(0))
		}
	case k == updateFrame:
		_ = (&receiver{mirror: s.mirror, agreed: s.with(0), other: s.g.Members[s.task].Node}).receive(l)
	}
}

func said(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// exchange returns lines for the user, each only once. The last one sends only the
// touched inputs: those come home from every host, and are no conflict if they are alike.
func (s *Sharing) exchange(r request, last bool) string {
	var mu sync.Mutex
	var lines strings.Builder
	tell := func(format string, args ...any) {
		mu.Lock()
		defer mu.Unlock()
		if line := fmt.Sprintf("lull: "+format+"\n", args...); !s.said[line] {
			s.said[line] = true
			lines.WriteString(line)
		}
	}
	tellEnd := func(from, to, left string, err error) {
		if err != nil {
			tell("%s did not get all the files of %s: %v", to, from, err)
		} else if left != "" {
			tell("%s did not get %s of %s, nor any larger file: a step carries at most %s each way; use --in or --mount for large files", to, left, from, s.budget)
		}
	}
	if s.broken != nil {
		tell("the hosts share no files: %v", s.broken)
		return lines.String()
	}
	first := s.g.Members[0].Node
	for _, host := range r.Hosts {
		in := &receiver{mirror: s.mirror, agreed: s.with(host), other: s.g.Members[host].Node, first: true}
		err := s.fetch(host, in)
		s.touch(host, in.paths)
		tellEnd(in.other, first, in.left, err)
		if in.clashes != nil {
			tell("%s changed %s that another host changed too; its version of %s is %s", in.other, model.Count(len(in.clashes), "file"), in.clashes[0], in.twin(in.clashes[0]))
		}
	}
	if r.Ended {
		return lines.String()
	}
	now, err := s.scan()
	if err != nil {
		tell("the other hosts got no files: %v", err)
		return lines.String()
	}
	var updates errgroup.Group
	updates.SetLimit(16)
	for _, host := range r.Hosts {
		updates.Go(func() error {
			due := now
			if last {
				due = maps.Clone(s.agreed[host])
				for path := range s.touched[host] {
					due.note(path, now[path])
				}
			}
			left, err := s.update(host, due)
			tellEnd(first, s.g.Members[host].Node, left, err)
			return nil
		})
	}
	_ = updates.Wait() // each has told of its own
	return lines.String()
}

func (s *Sharing) fetch(host int, in *receiver) error {
	l, trouble, err := s.g.ask(host, fetchFrame, nil)
	if err != nil {
		return err
	}
	defer l.Close()
	if len(trouble) > 0 {
		return errors.New(string(trouble))
	}
	return in.receive(l)
}

func (s *Sharing) update(host int, now stamps) (left string, err error) {
	l, err := s.g.dial(s.g.Members[host])
	if err != nil {
		return "", err
	}
	defer l.Close()
	if err := l.send(updateFrame, nil); err != nil {
		return "", err
	}
	sent, left, err := s.send(l, now, s.agreed[host])
	s.touch(host, sent)
	return left, err
}

// Finish is for when the script has ended: first on its host, then on the others.
func (s *Sharing) Finish(to io.Writer) {
	if s == nil || s.broken != nil {
		return
	}
	s.Lock()
	defer s.Unlock()
	if s.task > 0 {
		s.tidy(s.agreed[0])
	} else if len(s.agreed) > 0 {
		fmt.Fprint(to, s.exchange(request{Hosts: slices.Sorted(maps.Keys(s.agreed))}, true))
	}
}

// ask sends a host's agent one frame, and reads its answer.
func (g *Gang) ask(host int, k kind, data []byte) (l *conn, answer []byte, err error) {
	if l, err = g.dial(g.Members[host]); err != nil {
		return nil, nil, err
	}
	if err = l.send(k, data); err == nil {
		_, answer, err = l.receive()
	}
	if err != nil {
		l.Close()
	}
	return l, answer, err
}

// Share brings those hosts up to date before a step, or fetches their changes once it has ended.
// The step goes on after a failure, as it may need none of the files.
func (g *Gang) Share(ended bool, hosts ...int) {
	hosts = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(hosts))), func(host int) bool { return host == 0 })
	if g.Batch == nil || len(hosts) == 0 {
		return
	}
	asked, _ := json.Marshal(request{hosts, ended}) // of numbers
	l, lines, err := g.ask(0, shareFrame, asked)
	if err != nil {
		proc.Warn("the hosts' files may differ: %v", err)
		return
	}
	l.Close()
	fmt.Fprint(os.Stderr, string(lines))
}
