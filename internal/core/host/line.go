package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Later claims may go ahead of one that waits for a whole gang, a whole host or its --begin for Overdue, and of one that waits for
// several CPUs for WideOverdue. It then goes before them, whatever its user's share.
const (
	Overdue     = 5 * Turn
	WideOverdue = 10 * time.Minute
)

func (c *claim) patience() time.Duration {
	switch {
	case c.spare():
	case c.booked || c.job.Needs.Exclusive:
		return Overdue
	case c.job.Needs.CPUs != 1:
		return WideOverdue
	}
	return model.Forever
}

// seniority is negative if a's gang goes before b's. It is the same on every host,
// so gangs can't wait for each other in a circle. That is why neither the owner's
// priority nor the users' shares have a say in it.
func seniority(a, b *claim) int {
	return cmp.Or(cmp.Compare(b.job.Priority, a.job.Priority), cmp.Compare(a.booking.Ticket, b.booking.Ticket), cmp.Compare(a.job.ID, b.job.ID))
}

// held returns the CPUs that c's user and c's job have here.
func (h *Host) held(c *claim) (user, job int) {
	for _, other := range h.guests {
		if other.account == c.account {
			user += other.size.CPUs
			if other.job.ID == c.job.ID {
				job += other.size.CPUs
			}
		}
	}
	return user, job
}

// next returns the first in the line that wants room, or nil.
func (h *Host) next() *claim {
	for _, c := range h.line() {
		if c.booking.Kind != model.Watch {
			return c
		}
	}
	return nil
}

// line returns the pending claims that only other guests keep out, in the order in which they go. The owner's priority
// comes first. A user's priorities order that user's claims alone; between users, the lightest goes first.
func (h *Host) line() []*claim {
	now, least := h.shortTerm(), model.Forever
	var line []*claim
	for _, c := range h.claims {
		if c.phase != model.Pending {
			continue
		} else if reason := now.Refuses(&c.job.Needs, h.own(c)); reason != model.Accepted && reason != model.Full {
			continue
		}
		line = append(line, c)
		if c.userHas, c.jobHas = h.held(c); c.jobHas == 0 && c.waited >= c.patience() {
			least = min(least, c.waited)
		}
	}
	for _, c := range line {
		c.overdue = c.jobHas == 0 && c.waited >= least
	}
	// Spare workers go last, and overdue claims first among equal priorities, by age.
	class := func(a, b *claim) int {
		if a.spare() && b.spare() {
			return cmp.Compare(b.worth, a.worth)
		}
		age := func(c *claim) time.Duration { return c.waited * time.Duration(flag(c.overdue)) }
		return cmp.Or(flag(a.spare())-flag(b.spare()), -precedence(a, b), cmp.Compare(age(b), age(a)))
	}
	batch := func(a, b *claim) int { return flag(b.job.Awaited()) - flag(a.job.Awaited()) }
	slices.SortFunc(line, func(a, b *claim) int {
		if a.account != b.account {
			return cmp.Compare(a.account.serial, b.account.serial)
		}
		return cmp.Or(class(a, b), batch(a, b), cmp.Compare(a.jobHas, b.jobHas), cmp.Compare(a.arrival, b.arrival))
	})
	line = interleave(line, func(a, b *claim) int {
		return cmp.Or(class(a, b), cmp.Compare(a.weight(a.userHas), b.weight(b.userHas)), batch(a, b), cmp.Compare(a.arrival, b.arrival))
	})
	// Gangs share out the places that they have by seniority.
	gangs := slices.DeleteFunc(slices.Clone(line), func(c *claim) bool { return c.booking.Ticket == 0 })
	slices.SortFunc(gangs, seniority)
	for i, c := range line {
		if c.booking.Ticket != 0 {
			line[i], gangs = gangs[0], gangs[1:]
		}
	}
	return line
}

// interleave merges the users' runs of claims, each of which stays in its order.
func interleave(claims []*claim, compare func(a, b *claim) int) []*claim {
	var runs [][]*claim
	for start, i := 0, 1; i <= len(claims); i++ {
		if i == len(claims) || claims[i].account != claims[start].account {
			runs, start = append(runs, claims[start:i]), i
		}
	}
	if len(runs) < 2 {
		return claims
	}
	byHead := func(a, b []*claim) int { return compare(a[0], b[0]) }
	slices.SortFunc(runs, byHead)
	merged := make([]*claim, 0, len(claims))
	for len(runs) > 0 {
		run := runs[0]
		if merged, runs = append(merged, run[0]), runs[1:]; len(run) > 1 {
			i, _ := slices.BinarySearchFunc(runs, run[1:], byHead)
			runs = slices.Insert(runs, i, run[1:])
		}
	}
	return merged
}
