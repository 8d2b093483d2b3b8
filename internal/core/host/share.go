package host

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/usage"
)

const (
	// HalfLife is how soon a host half forgets what a user has had.
	HalfLife = 30 * time.Minute
	// baseUsage is the CPU seconds that everyone counts as having had, so that a
	// small head start is no reason to wait.
	baseUsage = 60
	// maxAccounts bounds the users that a host remembers; the lightest go first.
	maxAccounts = 1000
)

// Account is what one user has had of a host.
type Account struct {
	User   model.User
	Recent float64       // CPU seconds held, decayed
	Used   time.Duration // CPU time of the tasks that have ended
	Tasks  int

	unbilled usage.Totals
	serial   model.Serial // orders accounts
}

// weight orders users for the next CPU, the least first. A host is thus split in inverse proportion to what each
// has had, and equal users share it rather than take all of it by turns.
func (a *Account) weight(held int) float64 { return (baseUsage + a.Recent) * float64(1+held) }

// weight places a pending claim among other users'. Someone who is waiting at a
// terminal, and holds nothing, goes first.
func (c *claim) weight(held int) float64 {
	if c.job.Awaited() && held == 0 {
		return -1 / (1 + c.account.Recent)
	}
	return c.account.weight(held)
}

// precedence is positive if a has the higher priority: the owner's, or else its
// user's, if they have the same user.
func precedence(a, b *claim) int {
	if a.priority != b.priority || a.job.User != b.job.User {
		return cmp.Compare(a.priority, b.priority)
	}
	return cmp.Compare(a.job.Priority, b.job.Priority)
}

func (h *Host) account(user model.User) *Account {
	if h.accounts[user] == nil {
		if len(h.accounts) >= maxAccounts {
			delete(h.accounts, h.Accounts()[len(h.accounts)-1].User)
		}
		h.accounts[user] = &Account{User: user, serial: h.serial.Next()}
	}
	return h.accounts[user]
}

// charge counts the time since the last step. Nobody pays for being frozen.
func (h *Host) charge(d time.Duration) {
	seconds := d.Seconds()
	for _, c := range h.claims {
		if c.phase == model.Pending {
			c.waited += d
		}
		if c.holding && c.frozen.Reason == model.Accepted {
			held := float64(max(c.size.CPUs, c.borrowed.CPUs, c.size.Exclusive*h.offer.Lent.CPUs)) * seconds
			c.account.Recent += held
			c.account.unbilled.Add(usage.Totals{CPUsHeld: held, GPUsHeld: float64(c.size.GPUs) * seconds})
			if c.running != nil {
				c.ran += d
			}
		}
	}
}

func (h *Host) decay(d time.Duration) {
	left := math.Exp2(-max(d, 0).Seconds() / HalfLife.Seconds())
	for _, a := range h.accounts {
		a.Recent *= left
	}
}

func (h *Host) remembered(e Remembered) {
	for _, a := range e.Accounts {
		a.serial = h.account(a.User).serial
		*h.account(a.User) = a
	}
	h.decay(e.Age)
}

// Accounts lists the users that the host has served, the heaviest first.
func (h *Host) Accounts() (accounts []Account) {
	for a := range maps.Values(h.accounts) {
		accounts = append(accounts, *a)
	}
	slices.SortFunc(accounts, func(a, b Account) int {
		return cmp.Or(cmp.Compare(b.Recent, a.Recent), cmp.Compare(a.User.String(), b.User.String()))
	})
	return accounts
}

// Bill gives what each user has had since it was last called.
func (h *Host) Bill(add func(model.User, usage.Totals)) {
	for user, a := range h.accounts {
		if a.unbilled != (usage.Totals{}) {
			add(user, a.unbilled)
			a.unbilled = usage.Totals{}
		}
	}
}
