//go:build linux

package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// soakRole is what a fault's victim must be.
type soakRole string

const (
	roleHost    soakRole = "a host with guests"
	roleHome    soakRole = "a home"
	roleManager soakRole = "a manager"
	roleServer  soakRole = "the service's host"
)

type soakCard struct {
	kind faultKind
	role soakRole
}

// soakDeck is shuffled and dealt, again and again, and always at least once in full.
var soakDeck = []soakCard{
	{faultKill, roleHost}, {faultKill, roleHome}, {faultKill, roleManager}, {faultKill, roleServer},
	{faultStop, roleHost}, {faultStop, roleHome}, {faultStop, roleManager},
	{faultRestart, roleHost}, {faultRestart, roleHome},
	{faultCut, roleHost}, {faultCut, roleHome}, {faultCut, roleServer}, {faultSplit, roleManager},
	{faultDelay, roleHost}, {faultDelay, roleHome}, {faultDelay, roleManager},
	{faultReaddress, roleHost}, {faultReaddress, roleHome},
	{faultRevoke, roleHost}, {faultDestroy, roleHome},
	{faultPause, roleHost}, {faultPause, roleHost}, {faultPause, roleServer}, {faultEvict, roleHost},
	{faultFill, roleHost}, {faultFill, roleHost}, {faultFill, roleHome},
}

const soakDealEvery = 4 * time.Second

// soakParts are what a fault has to itself. So a node may have one fault of each part at once.
type soakParts int

const (
	partDaemon soakParts = 1 << iota
	partNetwork
	partDisk
	partAll = partDaemon | partNetwork | partDisk
)

func (k faultKind) parts() soakParts {
	switch k {
	case faultCut, faultSplit, faultDelay, faultReaddress:
		return partNetwork
	case faultFill:
		return partDisk
	case faultRevoke, faultDestroy:
		return partAll
	case faultKill, faultRestart, faultPause: // starting a node and pausing it need room to write
		return partDaemon | partDisk
	}
	return partDaemon
}

// dealFaults returns when the time is up and all is mended.
func (w *soakWorld) dealFaults(random *rand.Rand, length time.Duration) {
	var faults sync.WaitGroup
	defer faults.Wait()
	end := w.now() + length
	for round := 0; ; round++ {
		for _, i := range random.Perm(len(soakDeck)) {
			if round > 0 && w.now() > end {
				return
			}
			time.Sleep(min(soakDealEvery, length/time.Duration(len(soakDeck))))
			own := rand.New(rand.NewPCG(random.Uint64(), 0))
			faults.Go(func() { w.play(soakDeck[i], own) })
		}
	}
}

func (w *soakWorld) play(card soakCard, random *rand.Rand) {
	// Some faults are over before anyone notices, and some outlast a lease.
	lasts := []time.Duration{1, 4, 10, 16, 20, 25}[random.IntN(6)]*time.Second + time.Duration(random.Int64N(int64(time.Second)))
	if card.kind == faultRevoke {
		lasts = max(lasts, 20*time.Second) // time enough to be given work, if it could be
	}
	if card.kind == faultDestroy {
		w.destroyServer()
		return
	}
	parts := card.kind.parts()
	m := w.pickVictim(card, random)
	victims := []*soakMachine{m}
	if card.kind == faultSplit {
		for _, other := range w.members() {
			if other.cluster == m.cluster && random.IntN(4) > 0 && w.take(other, parts) {
				victims = append(victims, other)
			}
		}
	}
	f := &soakFault{kind: card.kind, manager: card.role == roleManager, soakSpan: soakSpan{from: w.now()}}
	for _, victim := range victims {
		defer w.release(victim, parts)
		f.nodes, f.home = append(f.nodes, victim.name), f.home || victim.home
	}
	w.record(func(h *soakHistory) { h.faults = append(h.faults, f) })
	w.note("%s: %s, %s", strings.Join(f.nodes, " "), card.kind, card.role)
	mend := w.inflict(f, victims)
	time.Sleep(lasts)
	mend()
	f.to = w.now()
	w.note("%s: mended (%s)", strings.Join(f.nodes, " "), card.kind)
}

// pickVictim waits for one that suits. If none has had the role for a while, as when the service
// sleeps or is on a veteran, any host will do.
func (w *soakWorld) pickVictim(card soakCard, random *rand.Rand) *soakMachine {
	ends := card.kind == faultKill || card.kind == faultRestart || card.kind == faultRevoke
	for began := w.now(); ; time.Sleep(time.Second) {
		waited := w.now() - began
		if waited > patience {
			w.t.Fatalf("no node could be %s as %s", card.kind, card.role)
		}
		members := w.members()
		for _, i := range random.Perm(len(members)) {
			m := members[i]
			switch {
			case ends && m.veteran, card.kind == faultRevoke && (m.home || m == w.server.Load()), card.kind == faultFill && !m.smallDisk:
			case card.role == roleHome && !m.home:
			case card.role == roleHost && waited < 5*time.Second && !w.witness.hosts(m.name, ""):
			case card.role == roleServer && waited < 5*time.Second && !w.witness.hosts(m.name, soakServiceName):
			case card.role == roleManager && !w.manages(m):
			case !w.take(m, card.kind.parts()):
			case card.kind == faultRevoke && m.metrics()["lull_home_services"]+float64(len(m.storedJobs())) > 0: // its standbys may have faults
				w.release(m, partAll)
			default:
				return m
			}
		}
	}
}

func (w *soakWorld) manages(m *soakMachine) bool {
	if !w.take(m, partDaemon) {
		return false
	}
	defer w.release(m, partDaemon)
	return m.metrics()["lull_manager"] == 1
}

func (w *soakWorld) take(m *soakMachine, parts soakParts) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	free := m.taken&parts == 0 && !m.revoked
	if free {
		m.taken |= parts
	}
	return free
}

func (w *soakWorld) release(m *soakMachine, parts soakParts) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m.taken &^= parts
}

func (w *soakWorld) inflict(f *soakFault, victims []*soakMachine) (mend func()) {
	m := victims[0]
	plug := func(bridge string) {
		for _, victim := range victims {
			w.lan.plug(victim.node, bridge)
		}
	}
	switch f.kind {
	case faultKill, faultRestart:
		m.off.Store(true)
		w.noteCgroups(m)
		if f.kind == faultRestart {
			m.lull("down").ok()
		} else {
			pid := m.signal(unix.SIGKILL)
			eventually(w.t, m.name+" is dead", func() bool { return processState(pid) == "" })
		}
		return func() { defer m.off.Store(false); m.up() }
	case faultStop:
		pid := m.signal(unix.SIGSTOP)
		return func() { must(w.t, unix.Kill(pid, unix.SIGCONT)) }
	case faultCut:
		w.lan.cut(m.node)
		return func() { plug("hub") }
	case faultSplit:
		plug("island")
		return func() { plug("hub") }
	case faultDelay:
		plug("slow")
		return func() { plug("hub") }
	case faultReaddress:
		w.mu.Lock()
		address := w.readdress(m)
		w.mu.Unlock()
		m.sh(fmt.Sprintf("ip -4 address flush dev eth0 && ip address add 10.9.0.%d/24 dev eth0", address)).ok()
	case faultRevoke:
		return w.revoke(f, m)
	case faultPause:
		m.lull("pause").ok()
		f.paused.from = w.now()
		return func() { f.paused.to = w.now(); m.lull("resume").ok() }
	case faultEvict:
		m.lull("evict").ok()
	case faultFill:
		filler := filepath.Join(m.state, "filler")
		contains(w.t, m.sh("head -c 65M /dev/zero >"+filler).exits(1).stderr, "No space left")
		return func() { must(w.t, os.Remove(filler)) }
	}
	return func() {}
}

// asAdmin waits until the node with the authority has no fault, and keeps it so.
func (w *soakWorld) asAdmin(work func(admin *soakMachine)) {
	admin := w.homes[0]
	for _, part := range []soakParts{partDaemon | partDisk, partNetwork} {
		eventually(w.t, "the admin's node is well", func() bool { return w.take(admin, part) })
		defer w.release(admin, part)
	}
	work(admin)
}

// revoke leaves the node running, and willing, while the homes learn of it. Its mend is a new node.
func (w *soakWorld) revoke(f *soakFault, m *soakMachine) (mend func()) {
	var id string
	w.asAdmin(func(admin *soakMachine) {
		id = m.nodes()[m.name].ID
		admin.lull("revoke", m.name).ok()
	})
	f.known = map[string]time.Duration{}
	w.mu.Lock()
	m.revoked = true
	w.mu.Unlock()
	w.asAdmin(func(*soakMachine) { w.add(&soakMachine{cluster: m.cluster, smallDisk: m.smallDisk}) })
	eventually(w.t, "every home knows that "+m.name+" is revoked", func() bool {
		for _, home := range w.homes {
			identity, err := os.ReadFile(filepath.Join(home.state, "pool", "identity.json"))
			must(w.t, err)
			if _, known := f.known[home.name]; !known && strings.Contains(string(identity), id) {
				f.known[home.name] = w.now()
			}
		}
		return len(f.known) == len(w.homes)
	})
	return func() {
		w.noteCgroups(m)
		m.lull("down").ok()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.addresses = append(slices.Clip(w.addresses), m.address)
		w.lan.cut(m.node)
	}
}

// storedJob is one as its home lists it.
type storedJob struct {
	Standbys []string
	Run      bool
}

func (m *soakMachine) storedJobs() []storedJob {
	return slices.DeleteFunc(decode[[]storedJob](m.lull("jobs", "--json")), func(j storedJob) bool { return j.Run })
}

// destroyServer kills a home for good, at a moment when the manual says that its jobs survive that: each has two standbys, and those are well.
func (w *soakWorld) destroyServer() {
	m := w.server.Load()
	if m == nil { // the last is still being replaced
		return
	}
	var taken []*soakMachine
	release := func() {
		for _, other := range taken {
			w.release(other, partAll)
		}
		taken = nil
	}
	defer release()
	standbys := func() (names []string) {
		jobs := m.storedJobs()
		if r := m.lull("resolve", "--json", soakServiceName); r.code == 0 && decode[struct{ Home string }](r).Home == m.name {
			jobs = append(jobs, decode[storedJob](m.lull("status", "--json", soakServiceName)))
		}
		for _, j := range jobs {
			if names = j.Standbys; len(names) < 2 {
				return nil
			}
		}
		return names
	}
	for began := w.now(); ; time.Sleep(500 * time.Millisecond) {
		if release(); w.now()-began > 2*patience {
			w.t.Errorf("%s never had two standbys that were well", m.name)
			return
		} else if !w.take(m, partAll) {
			continue
		}
		taken = append(taken, m)
		names := standbys()
		for _, other := range w.members() {
			if slices.Contains(names, other.name) && w.take(other, partAll) {
				taken = append(taken, other)
			}
		}
		if len(taken) == 3 || len(names) == 0 && len(m.storedJobs()) == 0 && m.metrics()["lull_home_services"] == 0 && w.now()-began > patience {
			w.server.Store(nil)
			if time.Sleep(time.Second); slices.Equal(standbys(), names) { // with what was being submitted
				break
			}
			w.server.Store(m)
		}
	}
	f := &soakFault{kind: faultDestroy, nodes: []string{m.name}, home: true, soakSpan: soakSpan{from: w.now()}}
	w.record(func(h *soakHistory) { h.faults, m.revoked = append(h.faults, f), true })
	w.note("%s: %s", m.name, f.kind)
	w.noteCgroups(m)
	m.kill()
	must(w.t, os.RemoveAll(filepath.Join(m.state, "jobs")))
	time.Sleep(15 * time.Second) // the take-over, and the next copies
	f.to = w.now()
	release()
	w.lan.cut(m.node)
	m.up().lull("down").ok() // only a daemon clears up the last one's cgroups
	must(w.t, os.RemoveAll(filepath.Join(m.state, "jobs")))
	next := &soakMachine{cluster: m.cluster}
	w.asAdmin(func(admin *soakMachine) {
		admin.lull("revoke", m.name).ok()
		w.add(next)
	})
	w.server.Store(next)
}
