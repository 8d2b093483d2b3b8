//go:build linux

package test

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	soakNodes = 20
	soakHomes = 4
	soakGrace = 10 * time.Second
)

var soakClusters = []string{"/uni/cs", "/uni/bio", "/city"}

// soakMachine is a node, and what is being done to it.
type soakMachine struct {
	*node
	cluster   string
	home      bool // users submit here, so it is never revoked
	veteran   bool // its daemon is never ended, so that a leak has all the soak to grow
	smallDisk bool
	off       atomic.Bool // its users wait, as their commands would start a daemon

	// These need the world's lock.
	address int // the last byte
	taken   soakParts
	revoked bool
	cgroups []string // of all its daemons so far
}

// soakWorld is a pool on a LAN of its own.
type soakWorld struct {
	t       *testing.T
	lan     *lan
	witness *soakWitness
	mount   string                      // which every host lets tasks write
	homes   []*soakMachine              // the first holds the authority
	server  atomic.Pointer[soakMachine] // a home with no users, until it is destroyed
	calm    chan struct{}               // closed when the last fault is mended
	overdue chan struct{}               // closed when all work should have ended

	wiring sync.Mutex // for the LAN's count

	mu        sync.Mutex
	machines  []*soakMachine
	addresses []int // that are free, the longest so first
	history   soakHistory
}

func newSoakWorld(t *testing.T) *soakWorld {
	needProgram(t, "python3")
	w := &soakWorld{
		t: t, lan: newLAN(t), mount: tempDir(t), calm: make(chan struct{}), overdue: make(chan struct{}),
		witness: &soakWitness{t: t, began: time.Now().Round(0), present: map[*soakAttempt]bool{}},
	}
	must(t, os.Chmod(w.mount, 0o777))
	w.lan.addSidings()
	for address := 1; address < 255; address++ {
		w.addresses = append(w.addresses, address)
	}
	for i := range soakNodes {
		m := &soakMachine{cluster: soakClusters[i%len(soakClusters)], home: i < soakHomes, veteran: i%5 == 2, smallDisk: i%2 == 1}
		if w.add(m); m.home {
			w.homes = append(w.homes, m)
		}
	}
	for _, home := range w.homes {
		home.seesAll(soakNodes)
	}
	w.server.Store(w.machines[soakHomes])
	w.note("%d nodes are up", soakNodes)
	return w
}

// add wires a machine in, and starts its node. The first founds the pool.
func (w *soakWorld) add(m *soakMachine) {
	w.wiring.Lock()
	defer w.wiring.Unlock()
	w.mu.Lock()
	name := fmt.Sprint("n", len(w.machines)+1)
	w.lan.count = w.readdress(m) - 1
	w.mu.Unlock()
	m.node = w.lan.node(name)
	if m.home && len(w.homes)%2 == 0 { // hosts can't tell that its system is their own, so that too comes on demand
		m.wrap = append(m.wrap, needProgram(w.t, "unshare"), "--mount")
	}
	if m.smallDisk {
		smallDisk(w.t, m.state, "64m")
		w.t.Cleanup(m.retire) // before the disk goes
	}
	w.witness.watch(m.node)
	m.configure(fmt.Sprintf("[lend]\nnetwork = 'host' # for the witness\nmounts = [%q]\ngrace = %q\nevict_after = '8s'\ncache_size = '8M'\n", w.mount+":rw", soakGrace))
	if len(w.homes) == 0 {
		m.up(append([]string{"--cluster", m.cluster}, dedicated...)...).needNamespaces()
	} else {
		m.joinCluster(w.homes[0].node, m.cluster, dedicated...)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.machines = append(w.machines, m)
}

// readdress picks a machine's next address. In time its last goes to another. It needs the lock.
func (w *soakWorld) readdress(m *soakMachine) int {
	if m.address != 0 {
		w.addresses = append(w.addresses, m.address)
	}
	m.address, w.addresses = w.addresses[0], w.addresses[1:]
	return m.address
}

// members returns the machines that have not been revoked.
func (w *soakWorld) members() (members []*soakMachine) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.machines {
		if !m.revoked {
			members = append(members, m)
		}
	}
	return members
}

// now is by the wall clock, which is the one that tasks can read.
func (w *soakWorld) now() time.Duration { return time.Since(w.witness.began) }

func (w *soakWorld) note(format string, args ...any) {
	w.t.Helper()
	w.t.Logf("%s %6.1fs  %s", time.Now().Format("15:04:05.000"), w.now().Seconds(), fmt.Sprintf(format, args...))
}

// record changes the history.
func (w *soakWorld) record(change func(*soakHistory)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
