//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Below Config.Dir.
const (
	runDir   = "run"
	treeDir  = "trees"
	cacheDir = "caches"
	// These two are mounted over what guests must not see.
	emptyDir  = runDir + "/empty"
	emptyFile = runDir + "/blank"
)

// Warming a spare and tearing down a runner each take several milliseconds of
// CPU, so they wait until a short task's result is on its way.
const (
	afterStart = 15 * time.Millisecond
	afterClose = 6 * time.Millisecond
)

var errClosed = errors.New("the sandbox is closed")

// Init must be the first call of main and TestMain. If this process was
// started as a runner, it never returns.
func Init() {
	if len(os.Args) > 0 && os.Args[0] == runner.Name {
		runner.Main()
	}
}

// Sandbox is a host's means of running guests. It is safe for concurrent use.
type Sandbox struct {
	dir                          string
	log                          *slog.Logger
	host                         hostView
	tier                         Tier
	stubs                        bool // trees hold stubs that point at their data, not copies
	info                         Info
	guestsCgroup, ordinaryCgroup *guestsCgroup
	expectOrdinary               atomic.Bool // the last claim was, so the spare gets that kind of cgroup
	delegation                   io.Closer   // may be nil
	noTun                        error       // of the last runner that was tried
	watcher                      watcher
	serial                       atomic.Uint64
	background                   sync.WaitGroup // background work that Close waits for
	copying                      sync.Mutex     // of the daemon's own program

	cacheSizes cacheSizes
	callables  callables
	probedFull bool // the disk had no room to try a runner

	mu         sync.Mutex
	closed     bool
	hasScratch bool
	spare      chan *helper // gives the spare when it is warm, or nil if that failed
	warmer     *time.Timer
	runners    map[*Runner]struct{}
	parked     []*Runner            // of those, the ones that no claim has
	leaving    map[*Runner]struct{} // closed, but their files are still on the disk
	pastCPU    time.Duration        // of runners that are gone
	trees      map[model.Hash]*Tree
	treeUses   uint64
}

// Open finds the best tier that works here. Only one Sandbox may use a
// directory at a time.
func Open(c Config) (*Sandbox, error) {
	delegation, err := delegate()
	if err != nil && c.Log != nil {
		c.Log.Warn("systemd delegated no cgroup, so guests are held in weaker ways", "error", err)
	}
	s, err := open(c, hostHierarchies())
	if err == nil {
		s.delegation = delegation
	}
	return s, err
}

func open(c Config, cgroups []*hierarchy) (*Sandbox, error) {
	for _, h := range cgroups {
		h.removeAbandoned()
	}
	s := &Sandbox{log: c.Log, guestsCgroup: &guestsCgroup{}, ordinaryCgroup: &guestsCgroup{}, runners: map[*Runner]struct{}{}, leaving: map[*Runner]struct{}{}, trees: map[model.Hash]*Tree{}}
	s.cacheSizes.bytes, s.cacheSizes.stale = map[string]int64{}, map[string]bool{}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	if err := s.makeDirs(c.Dir); err != nil {
		return nil, fmt.Errorf("prepare the sandbox's directory %s: %w", c.Dir, err)
	}
	s.host = lookAtHost(s.dir, c.Private)
	if err := s.probe(c.MaxTier, cgroups); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warmer = time.AfterFunc(0, s.warm)
	return s, nil
}

func (s *Sandbox) makeDirs(dir string) (err error) {
	if dir == "" {
		return errors.New("no directory was given")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if s.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(s.dir, 0o700), s.removeScratch()); err != nil {
		return err
	}
	if err := s.makeScratch(); !isFull(err) { // or else each claim tries again
		return err
	}
	return nil
}

func (s *Sandbox) removeScratch() error {
	return errors.Join(removeAll(s.path(runDir)), removeAll(s.path(treeDir)))
}

// path makes a path below Config.Dir absolute. Runners are given the relative
// ones, which need no quoting in mount options and tell guests nothing.
func (s *Sandbox) path(relative string) string { return s.dir + "/" + relative }

func (s *Sandbox) newName(parent string) string {
	return parent + "/" + strconv.FormatUint(s.serial.Add(1), 10)
}

// Info describes the tier.
func (s *Sandbox) Info() Info { return s.info }

// Close kills all guests and removes everything but --cache directories.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	s.closed = true
	if s.warmer != nil {
		s.warmer.Stop()
	}
	spare := s.spare
	s.spare = nil
	runners := s.liveRunners()
	s.mu.Unlock()

	// Even a runner with no task has a thread among the guests, which must run in order to die.
	defer s.guestsCgroup.liftIfSlow(killLift)()
	for _, r := range runners {
		_ = r.Close()
	}
	if spare != nil {
		if h := <-spare; h != nil {
			h.destroy()
		}
	}
	s.background.Wait()
	if s.delegation != nil {
		defer s.delegation.Close()
	}
	return errors.Join(s.guestsCgroup.remove(), s.ordinaryCgroup.remove(), s.removeScratch())
}

// liveRunners needs s.mu.
func (s *Sandbox) liveRunners() []*Runner {
	runners := make([]*Runner, 0, len(s.runners))
	for r := range s.runners {
		runners = append(runners, r)
	}
	return runners
}

// departures returns the runners whose files are about to be removed.
func (s *Sandbox) departures() []*Runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	runners := slices.DeleteFunc(s.liveRunners(), func(r *Runner) bool { return !r.closed.Load() })
	return slices.AppendSeq(runners, maps.Keys(s.leaving))
}

func awaitGone(runners []*Runner) {
	for _, r := range runners {
		<-r.gone
	}
}

// begin announces work that Close must wait for. End it with s.chores.Done.
func (s *Sandbox) begin() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return errClosed
	case s.tier == None:
		return fmt.Errorf("this host can't run tasks: %s", s.info.Advice)
	}
	if err := s.makeScratch(); err != nil {
		return err
	}
	s.background.Add(1)
	return nil
}

// discard removes a directory in the background. It needs s.mu.
func (s *Sandbox) discard(relative string) {
	if !s.closed {
		s.background.Go(func() { s.remove(relative) })
	}
}

func (s *Sandbox) remove(relative string) {
	if err := removeAll(s.path(relative)); err != nil {
		s.log.Warn("can't remove a guest's files", "error", err)
	}
}

func (s *Sandbox) warm() {
	s.mu.Lock()
	if s.closed || s.spare != nil || s.tier == None {
		s.mu.Unlock()
		return
	}
	spare := make(chan *helper, 1)
	s.spare = spare
	s.mu.Unlock()

	h, err := s.newHelper(nil)
	if err != nil {
		s.log.Warn("can't start a spare runner", "error", err)
	}
	spare <- h
}

// warmIn needs s.mu.
func (s *Sandbox) warmIn(d time.Duration) {
	if s.warmer != nil && !s.closed && s.spare == nil {
		s.warmer.Reset(d)
	}
}

// takeHelper gives the spare, or else a new runner process.
func (s *Sandbox) takeHelper(account *Account) (*helper, error) {
	if account != nil { // the spare's uid is settled
		return s.newHelper(account)
	}
	s.mu.Lock()
	spare := s.spare
	s.spare = nil
	s.warmIn(afterStart)
	s.mu.Unlock()
	if spare != nil {
		if h := <-spare; h != nil && h.alive() {
			return h, nil
		} else if h != nil {
			h.destroy()
		}
	}
	return s.newHelper(nil)
}
