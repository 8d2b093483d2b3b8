package sim

import (
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
)

// A year of a pool's life is mostly renewals and samples, which change nothing. A world that skips has a second agenda, of
// what users, owners and tasks do. When the pool has settled, its clocks jump towards the next of that, and the daemons'
// agenda is put off by as much. The cores keep their usual settings and see the true time. They are told of the jump only
// so that their leases last.

// settled is how long nothing has happened before a jump. Messages and commits take less.
const settled = 25 * time.Millisecond

// looks are the times since anything happened at which the cores get a look at their own timers, while a job waits or is frozen.
var looks = []time.Duration{1100 * time.Millisecond, 2500 * time.Millisecond, host.Overdue + time.Second, host.WideOverdue + time.Second}

// frozenLook is the time between looks while a task is frozen, and so may be evicted or moved.
const frozenLook = 15 * time.Second

type skipping struct {
	doings    agenda
	skipped   time.Duration // in all; the daemons' agenda is in the time without that
	stirredAt time.Duration
	jumpedAt  time.Duration
	frozen    int // runners
}

// Later is After for what a user, an owner or a task does. In a world that skips it is not put off.
func (w *World) Later(d time.Duration, do func()) {
	if !w.Skips {
		w.After(d, do)
		return
	}
	w.serial++
	w.doings.push(appointment{at: w.now + max(d, 0), serial: w.serial, do: do})
}

// skip does the next of the doings if it comes before until, or jumps towards it. It reports whether it did either.
func (w *World) skip(until, end time.Duration) bool {
	to, from := end, max(w.stirredAt, w.jumpedAt)+settled
	if len(w.doings) > 0 {
		if to = min(to, w.doings[0].at); w.doings[0].at <= min(until, end) {
			next := w.doings.pop()
			w.now, w.stirredAt = max(w.now, next.at), max(w.now, next.at)
			next.do()
			return true
		}
	}
	if until < from {
		return false
	}
	waiting := w.Waiting == nil || w.Waiting()
	for i := 0; i < len(looks) && waiting; i++ {
		if at := w.stirredAt + looks[i]; at > from {
			to = min(to, at)
		}
	}
	if w.now = max(w.now, min(from, end)); w.frozen > 0 {
		to = min(to, w.now+frozenLook)
	}
	jump := to - w.now
	if jump <= settled {
		return false
	}
	w.now, w.jumpedAt, w.skipped = to, to, w.skipped+jump
	for _, n := range w.nodes {
		if n.behind += jump; waiting {
			n.catchUpHost()
		}
		n.homeTick = model.Never
		n.stepHome(home.Skipped{Time: jump})
		if n.inhabited {
			n.sample()
		}
	}
	return true
}

// catchUpHost tells a host of the jumps since its last step. While no job waits, that can be left until its next.
func (n *Node) catchUpHost() {
	if jumps := n.behind; jumps > 0 {
		n.behind, n.hostTick = 0, model.Never
		n.stepHost(host.Skipped{Time: jumps})
	}
}

// Compression returns the time that has passed, over the time that was simulated.
func (w *World) Compression() float64 { return float64(w.now) / float64(w.now-w.skipped) }
