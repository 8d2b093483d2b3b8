// Package place owns the choice among hosts that could run a job.
//
// Randomness arrives as an argument, so a seed replays a simulation exactly.
package place

import (
	"cmp"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Band is how far below the best available power a host is still as good.
// Choosing at random within it keeps homes that ask at once from clashing.
const Band = 0.2

// Host is one that passed the filters, less the claims just sent to it.
type Host struct {
	Node  model.NodeID
	Power float64 // of one core
	Free  float64 // cores
	CPUs  int     // that one claim takes here
	Room  int     // claims that fit now; with none, its queue is the only way in
}

// Available returns the power of the host's free cores.
func (h *Host) Available() float64 { return h.Power * max(h.Free, 0) }

// Request asks for hosts for a job's claims.
type Request struct {
	Job    model.JobID
	Claims int
	Home   model.NodeID
	Hosts  []Host
}

// Random is a seeded source of choices.
type Random interface{ IntN(n int) int }

// Publishing is the default mapper. It returns a host for each claim while
// there is room, and then every host, most powerful first, to wait at.
func Publishing(r Request, random Random) []model.NodeID {
	hosts := slices.Clone(r.Hosts)
	var choices []model.NodeID
	for len(choices) < r.Claims {
		h := pick(hosts, r.Home, random)
		if h == nil {
			break
		}
		h.Room--
		h.Free -= float64(h.CPUs)
		choices = append(choices, h.Node)
	}
	if len(choices) == r.Claims {
		return choices
	}
	slices.SortStableFunc(hosts, func(a, b Host) int { return cmp.Compare(b.Power, a.Power) })
	for _, h := range hosts {
		choices = append(choices, h.Node)
	}
	return choices
}

func pick(hosts []Host, home model.NodeID, random Random) *Host {
	best := 0.0
	for i := range hosts {
		if h := &hosts[i]; h.Room > 0 {
			best = max(best, h.Available())
		}
	}
	var chosen *Host
	candidates := 0
	for i := range hosts {
		h := &hosts[i]
		if h.Room == 0 || h.Available() < (1-Band)*best {
			continue
		}
		if h.Node == home {
			return h
		}
		if candidates++; random.IntN(candidates) == 0 {
			chosen = h
		}
	}
	return chosen
}
