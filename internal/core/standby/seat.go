package standby

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Vote is what a standby stores before it tells anyone that it has voted.
type Vote struct {
	Term model.Serial `json:"term"`
	// Holds are the jobs of which it had whole copies then.
	Holds []model.JobID `json:"holds"`
}

// Seat is a standby's side of one home's latest term. All but its Vote is lost in a restart, as are its copies.
type Seat struct {
	Vote Vote // the latest

	term  model.Serial
	other model.NodeID // the other member, if there is one
	first bool
	heard model.Time // or when this node last woke
	since model.Time // when it was really heard
	ended bool
}

// Restore returns a seat after a restart. It does nothing more in a term that it has voted in.
func Restore(v Vote) *Seat { return &Seat{Vote: v, term: v.Term, ended: true} }

// Term returns the latest that the standby knows of.
func (s *Seat) Term() model.Serial { return s.term }

// Other returns the term's other member, if it has one.
func (s *Seat) Other() model.NodeID { return s.other }

func (s *Seat) voted(term model.Serial) bool { return term != 0 && s.Vote.Term == term }

// Join takes a place in a term, and reports whether that is a later one. The copies of the last are then of no use.
func (s *Seat) Join(self model.NodeID, t Term, now model.Time) bool {
	i := slices.Index(t.Members, self)
	if t.N <= s.term || i < 0 || len(t.Members) > Most {
		return false
	}
	*s = Seat{Vote: s.Vote, term: t.N, first: i == 0, heard: now, since: now}
	if len(t.Members) == Most {
		s.other = t.Members[1-i]
	}
	return true
}

// Heard reports whether a message from the home may be taken in and acknowledged.
func (s *Seat) Heard(term model.Serial, now model.Time) bool {
	if term != s.term || s.ended || s.voted(term) {
		return false
	}
	s.heard, s.since = now, now
	return true
}

// Woke says that this node has slept or stalled, so the silence is not the home's.
func (s *Seat) Woke(now model.Time) { s.heard = now }

// Silent reports whether the home has been, for long enough to be replaced.
func (s *Seat) Silent(now model.Time) bool { return !s.ended && now.Sub(s.heard) >= Silence }

// Due reports whether the standby should vote for that.
func (s *Seat) Due(now model.Time) bool { return s.Silent(now) && s.other != "" && !s.Stale(now) }

// Stale reports whether it is too late for that.
func (s *Seat) Stale(now model.Time) bool { return now.Sub(s.since) >= Window }

// Cast votes if it may, and reports whether the standby has voted in that term, now or before. store is called with a new vote.
func (s *Seat) Cast(term model.Serial, now model.Time, holds []model.JobID, store func(Vote) error) bool {
	if v := (Vote{term, holds}); term == s.term && !s.voted(term) && s.Due(now) && store(v) == nil {
		s.Vote = v
	}
	return s.voted(term)
}

// Takes returns the jobs that fall to this standby, given the other's vote. It takes them before it answers the home again.
func (s *Seat) Takes(theirs Vote) []model.JobID {
	if s.ended || theirs.Term != s.term || !s.voted(s.term) {
		return nil
	}
	s.ended = true
	taken := map[model.JobID]bool{}
	for _, id := range theirs.Holds {
		taken[id] = !s.first
	}
	return slices.DeleteFunc(slices.Clone(s.Vote.Holds), func(id model.JobID) bool { return taken[id] })
}

// End promises to do nothing more in a term. It says whether the standby had voted, and whether it may take what the home offers.
func (s *Seat) End(term model.Serial) (voted, takes bool) {
	takes = term == s.term && !s.ended && !s.voted(term)
	if term >= s.term {
		s.term, s.ended = term, true
	}
	return s.voted(term), takes
}
