// Package mirror owns the host's side of a view: a tree of the origin's files that is
// filled in as a task looks at it, and shown to the task's kernel through FUSE.
//
// Each runner has a Mirror, which outlasts its claim. The kernel keeps all that it is told
// for good, so a warm task sends few requests. Begin makes that safe: before a job's first
// task, and before each task of a live job, one round trip checks everything that the
// kernel has seen, and what has changed is taken back from it. While a task runs, nothing
// that it has seen changes, but for a file that it has yet to open and, if it relooks, a
// name that it has missed. A task that serves many calls may ask for such a check between them, by Renew.
//
// A task never gets an error that the origin wouldn't have given it. If a file can't be
// had the task waits, or the Mirror records a Fault and has it killed first.
package mirror

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// Home is where a job's files are asked for.
type Home interface {
	Ask(ctx context.Context, q *filespb.ViewQuery) (*filespb.ViewAnswer, error)
	// Fetch brings blocks into the cache. ahead says that no task waits for them yet.
	Fetch(ctx context.Context, blobs []model.Blob, ahead bool) error
}

// Job is the claim that a Mirror serves.
type Job struct {
	Workspace model.Workspace
	Home      Home
	Command   uint64 // is the same for commands that are likely to read the same files
	Here      bool   // this machine is the origin
	StandIn   bool   // a task would rather start again on the host's system than wait for the origin's
}

// Mirror is one runner's view. It is safe for concurrent use.
type Mirror struct {
	cache *cas.Cache
	local *Local
	kernel

	mu       sync.Mutex
	root     *node
	nodes    []*node // by id, less one
	paths    int     // those, and the names that were missed
	epoch    uint32  // counts the calls of Begin
	covered  func(path string) bool
	hostsOwn []func(*Mirror) // what the host has added to the inputs, for SwapInputs to add again
	foreseen map[uint64]bool // by Job.Command
	opened   map[*node]int   // how often the kernel has each file open
	spent    bool            // it holds what no Begin could check
	session
}

// session is the state of one claim, or for a live job of one task.
type session struct {
	job       *Job
	ctx       context.Context
	reach     model.Reach
	trust     *trust
	trip      time.Duration // the quickest query so far
	awayUntil time.Time     // what can be answered without the origin doesn't try it before then
	withheld  []string
	guessed   bool // some of those only look absent because the origin is away

	attempt context.Context // of the kernel's requests
	abort   context.CancelFunc
	stop    func()
	wrote   func(path string) bool // nil unless the task relooks
	used    map[*node]bool         // the files that the task has opened
	fault   *Fault
	waiting int // requests of the kernel's that wait for the home
}

// New returns a Mirror that begins with a job's inputs, whose contents must be in the cache while it is used.
func New(cache *cas.Cache, local *Local, ws *model.Workspace, inputs model.Manifest) *Mirror {
	m := &Mirror{cache: cache, local: local, covered: func(string) bool { return false }, foreseen: map[uint64]bool{}, opened: map[*node]int{}}
	m.root = m.newNode(nil, "", model.Dir)
	m.root.flags = fixed | implied | seen
	for i := range inputs.Entries {
		m.put(&inputs.Entries[i])
	}
	for _, path := range ws.Whole {
		if n := m.walk(path); n != nil && n.dir != nil {
			markWhole(n, path, ws.Outline)
		}
	}
	return m
}

// Put shows a file of the host's in place of the origin's. It must come before the first task.
func (m *Mirror) Put(path string, content model.Blob) {
	m.addOwn(func(m *Mirror) {
		if n := m.walk(path); n == nil || n.flags&fixed == 0 {
			m.put(&model.Entry{Path: path, Mode: 0o644, Content: content})
		}
	})
}

// Imply shows a directory whether or not the origin has it, with the origin's entries. It must come before the first task.
func (m *Mirror) Imply(path string) {
	m.addOwn(func(m *Mirror) {
		if n := m.walk(path); n == nil || n.flags&(fixed|seen) == 0 {
			m.put(&model.Entry{Path: path, Kind: model.Dir, Mode: 0o755})
			m.walk(path).flags |= implied
		}
	})
}

func (m *Mirror) addOwn(add func(*Mirror)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hostsOwn = append(m.hostsOwn, add)
	add(m)
}

// Cover hides the paths for which covered is true, since the host supplies those. It must come before the first task.
func (m *Mirror) Cover(covered func(path string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.covered = covered
}

// Attend begins a task, which stop kills. With wrote the task relooks: a name that it has missed
// appears once the origin has it, unless wrote says that the task has made its own.
func (m *Mirror) Attend(stop func(), wrote func(path string) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop, m.wrote, m.used = stop, wrote, map[*node]bool{}
	if m.attempt.Err() != nil {
		m.attempt, m.abort = context.WithCancel(m.ctx)
	}
}

// use needs mu.
func (m *Mirror) use(n *node) {
	if m.used != nil {
		m.used[n] = true
	}
}

// Opened returns the files that the last task opened, of those that its origin watches for edits.
func (m *Mirror) Opened() manifest.Opened {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used == nil {
		return nil
	}
	opened := manifest.Opened{}
	for n := range m.used {
		if path := n.path(); n.flags&fixed != 0 || manifest.Watched(&m.job.Workspace, path) {
			if len(opened) == manifest.MaxOpened {
				return nil
			}
			opened = append(opened, manifest.OpenedKey(path))
		}
	}
	slices.Sort(opened)
	return opened
}

// Abort ends the waits of a task that is being killed.
func (m *Mirror) Abort() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.abort()
}

// Waiting reports whether the task is waiting for a file.
func (m *Mirror) Waiting() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.waiting > 0
}

// TakeFault returns why the last task's result can't be trusted, or nil, and forgets that.
func (m *Mirror) TakeFault() *Fault {
	m.mu.Lock()
	defer m.mu.Unlock()
	fault := m.fault
	m.fault = nil
	return fault
}

// Withheld returns some paths that tasks have looked for, and that exist but looked absent.
// away says that for some the reason was only that the origin could not be reached.
func (m *Mirror) Withheld() (paths []string, away bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.withheld), m.guessed
}

// withhold needs mu.
func (m *Mirror) withhold(path string) {
	if len(m.withheld) < model.MaxWithheld && !userfs.WithinAny(path, m.withheld) {
		m.withheld = append(m.withheld, path)
	}
}

// Reach returns this host's, as the origin last gave it.
func (m *Mirror) Reach() model.Reach {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reach
}

// maxKept bounds the paths of a Mirror that is kept for another claim.
const maxKept = 200_000

// Reusable reports whether another claim may Begin with the Mirror.
func (m *Mirror) Reusable() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.spent && m.paths <= maxKept
}
