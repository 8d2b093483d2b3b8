// Package standby owns the decision of who may run a home's jobs: the home, or the standbys that have copies of them.
//
// A home has one term at a time, with up to two standbys as its members. A term has one outcome, which a majority of the
// three decides: either the standbys take over, or the home stays.
//
//   - A standby votes to take over once it has not heard from the home for Silence. It stores its vote, and acknowledges
//     nothing more. It takes over only when the other has voted too.
//   - So an acknowledgement from either tells the home that it has its jobs for a Lease, which is shorter. Hosts' leases hang on that one.
//   - A home stores a result on every standby that could take the job over, before it lets the host forget it.
//   - When that fails, and whenever it starts, the home closes the term. A standby that answers never votes or takes over in it
//     again. If it had not voted, the other can't have taken over. If both had, both say what they took.
//
// A term with one member has no majority but the home, which may still give its jobs away.
//
// The package has no goroutine, clock, socket or file.
package standby

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// The timing. A take-over comes before hosts' own leases lapse, so services and writable mounts go on through it.
const (
	Beat    = 4 * time.Second
	Lease   = 9 * time.Second
	Silence = 10 * time.Second
	// Patience is how long a home waits for a standby's answer.
	Patience = 3 * time.Second
	// Window is how long a standby tries to take over. After that its copies may be far behind a home that went on alone.
	Window = 10 * time.Minute
)

// Most is how many standbys a home has.
const Most = 2

// Term is what a home stores before it tells anyone of it. The zero Term is none.
type Term struct {
	N       model.Serial   `json:"n"`
	Members []model.NodeID `json:"members"`         // the first takes over all that it has
	Given   []model.NodeID `json:"given,omitempty"` // those that were offered jobs
}

// Home is a home's side of its term.
type Home struct {
	Term
	lease    model.Time
	closing  bool
	aloneAt  model.Time
	answered []model.NodeID
	pledged  bool // some member will never vote
}

// Begin returns a term that has just been stored.
func Begin(t Term) *Home { return &Home{Term: t} }

// Resume returns the term that a home finds when it starts.
func Resume(t Term, now model.Time) *Home {
	h := Begin(t)
	h.Close(now)
	return h
}

// Acknowledged takes a member's answer to something that was sent at that time.
func (h *Home) Acknowledged(sent model.Time) { h.lease = max(h.lease, sent.Add(Lease)) }

// Leased reports whether nobody can be taking over, now or in the time that a message takes.
func (h *Home) Leased(now model.Time) bool { return !h.closing && now.Add(Patience) < h.lease }

// Close begins to end the term. The home must then ask its members, until it is Over.
func (h *Home) Close(now model.Time) {
	if !h.closing {
		h.closing, h.aloneAt = true, now.Add(Patience)
	}
}

// Closing reports whether Close was called.
func (h *Home) Closing() bool { return h.closing }

// Give closes the term with an offer of jobs to a member. The Term must be stored again before that is sent.
func (h *Home) Give(to model.NodeID, now model.Time) {
	h.Close(now)
	h.Given, h.lease = append(h.Given, to), 0
	h.answered = slices.DeleteFunc(h.answered, func(id model.NodeID) bool { return id == to })
}

// Answered takes a member's promise to do nothing more in the term. The home must first have dropped the jobs that it took.
func (h *Home) Answered(member model.NodeID, voted bool, now model.Time) {
	h.Close(now)
	h.answered, h.pledged = append(h.answered, member), h.pledged || !voted
}

// Over reports whether the home knows which jobs are still its own.
func (h *Home) Over() bool {
	return h.closing && len(h.Awaited()) == 0
}

// Awaited returns the members of a closing term whose answers could end it.
func (h *Home) Awaited() []model.NodeID {
	from := h.Members
	if h.pledged || len(h.Members) < Most {
		from = h.Given
	}
	return slices.DeleteFunc(slices.Clone(from), func(id model.NodeID) bool { return slices.Contains(h.answered, id) })
}

// Alone reports whether the home has given up waiting, and stores results on its own disk only.
func (h *Home) Alone(now model.Time) bool { return h.closing && !h.Over() && now >= h.aloneAt }

// Tenure returns until when the home may run the jobs that have copies: those that need one home only, and the others.
func (h *Home) Tenure(now model.Time) (strict, others model.Time) {
	switch {
	case h.Over(), len(h.Members) < Most && len(h.Given) == 0:
		return model.Never, model.Never
	case h.Alone(now):
		return 0, model.Never
	}
	return h.lease, h.lease
}
