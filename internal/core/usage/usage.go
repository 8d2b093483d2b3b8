// Package usage owns a host's ledger: what each user has had of it, and when.
//
// Older periods are merged into longer ones, so years of use take a few hundred of them.
package usage

import (
	"slices"
	"time"
)

// Totals is what a user has had. Times are in seconds. The JSON is stored, and printed.
type Totals struct {
	Tasks    int64   `json:"tasks"` // that were started
	CPU      float64 `json:"cpu_seconds"`
	CPUsHeld float64 `json:"held_cpu_seconds"` // by claims, whether or not their tasks used them
	GPUsHeld float64 `json:"held_gpu_seconds"`
}

// Add adds more to t.
func (t *Totals) Add(more Totals) {
	*t = Totals{t.Tasks + more.Tasks, t.CPU + more.CPU, t.CPUsHeld + more.CPUsHeld, t.GPUsHeld + more.GPUsHeld}
}

// Period is what was entered from one time to another.
type Period struct {
	From  time.Time         `json:"from"`
	To    time.Time         `json:"to"`
	Users map[string]Totals `json:"users"`
}

func (p *Period) add(user string, t Totals) {
	t.Add(p.Users[user])
	p.Users[user] = t
}

// Ledger is periods, oldest first.
type Ledger []Period

// fineness is how many times its own length a period must lie in the past.
const fineness = 10

// Enter records some use that has just ended.
func (l *Ledger) Enter(now time.Time, user string, t Totals) {
	if n := len(*l); n == 0 || now.Sub((*l)[n-1].From).Abs() >= time.Second {
		l.coarsen(now)
		*l = append(*l, Period{From: now, Users: map[string]Totals{}})
	}
	last := &(*l)[len(*l)-1]
	last.To = now
	last.add(user, t)
}

func (l *Ledger) coarsen(now time.Time) {
	for i := len(*l) - 1; i > 0; i-- {
		older, newer := &(*l)[i-1], (*l)[i]
		if newer.To.Sub(older.From) > now.Sub(newer.To)/fineness {
			continue
		}
		older.To = newer.To
		for user, t := range newer.Users {
			older.add(user, t)
		}
		*l = slices.Delete(*l, i, i+1)
	}
}

// Since adds up all use after a time, and some from just before it: at most a tenth further back, or a second.
func (l Ledger) Since(from time.Time) map[string]Totals {
	sum := Period{Users: map[string]Totals{}}
	for _, p := range l {
		if !p.To.After(from) {
			continue
		}
		for user, t := range p.Users {
			sum.add(user, t)
		}
	}
	return sum.Users
}
