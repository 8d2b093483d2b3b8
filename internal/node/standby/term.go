package standby

import (
	"context"
	"maps"
	"slices"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	core "github.com/lullpool/lull/internal/core/standby"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings/stored"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// rest is how long a node is passed over after it has failed as a member.
const rest = 10 * time.Second

// hearsay is how long a home waits when a member has hung up. If that was because the home is revoked, the other must
// hear of it first: it is to take over, and not to be told to drop its copies.
const hearsay = 200 * time.Millisecond

// term is the home's present one. It is under the Service's mu.
type term struct {
	*core.Home
	ctx      context.Context // ends when it closes
	cancel   context.CancelFunc
	members  []*member
	exposed  map[model.JobID]bool // a standby could take these over
	copies   int
	beatAt   model.Time
	rebuilds uint32     // of the store, when it began
	giving   bool       // the home runs none of them meanwhile
	alone    bool       // and the home knows
	askAt    model.Time // not before then is the end asked for
}

type member struct {
	id      model.NodeID
	seated  bool
	beat    chan struct{}
	unacked model.Time // when the beat that it owes an answer to was sent, or 0
	asking  bool       // to end the term
}

func (s *Service) newTerm(home *core.Home) *term {
	t := &term{Home: home, exposed: map[model.JobID]bool{}, rebuilds: s.queue.Store.Rebuilds()}
	t.ctx, t.cancel = context.WithCancel(s.ctx)
	for _, id := range home.Members {
		t.members = append(t.members, &member{id: id, beat: make(chan struct{}, 1)})
	}
	return t
}

func (s *Service) begin(members []model.NodeID) {
	next := core.Term{N: s.serial.Next(), Members: members}
	if err := s.store(func(st *stored.Standbys) { st.Term = next }); err != nil {
		s.Log.Debug("jobs can't have standbys yet", "error", err)
		return
	}
	s.sleep.Do(func() { go s.watchSleep() })
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.newTerm(core.Begin(next))
	s.term, t.beatAt = t, sensor.Now().Add(core.Beat)
	for _, m := range t.members {
		m.unacked = sensor.Now()
		go s.lead(t, m)
	}
	for _, j := range s.jobs {
		s.dirty[j.family] = nil
	}
}

// lead keeps a member in its seat. The call is never made again in a term, since a node that has restarted has forgotten what it promised.
func (s *Service) lead(t *term, m *member) {
	call, err := s.on(m.id, rpc.Control).Follow(t.ctx)
	if err == nil {
		err = call.Send(&pb.Beat{Term: uint64(t.N), Members: wire.Each(t.Members, func(id model.NodeID) string { return string(id) })})
	}
	if err == nil {
		go func() {
			for {
				select {
				case <-t.ctx.Done():
					return
				case <-m.beat:
					_ = call.Send(&pb.Beat{}) // receiving says why it failed
				}
			}
		}()
	}
	var reply *pb.Beat
	for err == nil && !reply.GetResigns() {
		if reply, err = call.Recv(); err == nil && !reply.GetResigns() {
			s.mu.Lock()
			t.Acknowledged(m.unacked)
			m.seated, m.unacked = true, 0
			s.mu.Unlock()
			s.nudge()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fail(t, m); reply.GetResigns() && !slices.Contains(t.Given, m.id) {
		t.Answered(m.id, false, sensor.Now())
	}
}

// fail closes a term because of a member. It needs mu.
func (s *Service) fail(t *term, m *member) {
	if !t.Closing() {
		s.resting[m.id], t.askAt = sensor.Now().Add(rest), sensor.Now().Add(hearsay)
		time.AfterFunc(hearsay, s.nudge)
	}
	s.close(t)
}

// close needs mu.
func (s *Service) close(t *term) {
	t.Close(sensor.Now())
	t.cancel()
	s.nudge()
}

// expose records whether a standby could take a job over. The home must be told before one can. It needs mu.
func (s *Service) expose(id model.JobID, on bool) {
	if s.term.exposed[id] == on {
		return
	}
	if delete(s.term.exposed, id); on {
		s.term.exposed[id] = true
	}
	s.news = append(s.news, corehome.Copied{Job: id, On: on})
}

// tell brings the home up to date, and only then lets go of those who wait to go on alone.
func (s *Service) tell() {
	s.telling.Lock()
	defer s.telling.Unlock()
	s.mu.Lock()
	t, news, now, alone := s.term, s.news, sensor.Now(), false
	tenure := corehome.Tenure{Strict: model.Never, Others: model.Never}
	if s.news = nil; t != nil && t.giving {
		tenure = corehome.Tenure{}
	} else if t != nil {
		tenure.Strict, tenure.Others = t.Tenure(now)
		alone = t.Alone(now)
	}
	s.mu.Unlock()
	if tenure != s.tenure {
		s.tenure = tenure
		s.Nodes.Home.Step(tenure)
	}
	for _, e := range news {
		s.Nodes.Home.Step(e)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t != nil && alone != t.alone {
		if t.alone = alone; alone {
			s.Log.Warn("lost touch with the standbys; jobs that must never run twice at once wait for one", "standbys", wire.Each(t.Awaited(), s.nameOf))
		}
	}
	s.broadcast()
}

// nameOf may be called under mu.
func (s *Service) nameOf(node model.NodeID) string {
	if m, known := s.Nodes.Pool.Member(node); known {
		return m.Peer.Name
	}
	return string(node)
}

func (s *Service) tendTerm(now model.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.term
	if t == nil || t.giving {
		return
	}
	if t.rebuilds != s.queue.Store.Rebuilds() {
		for key := range s.jobs {
			s.altered[key] = true
		}
		t.rebuilds = s.queue.Store.Rebuilds()
		s.close(t)
	}
	if len(t.exposed) > 0 && s.out() {
		s.close(t)
		for _, j := range s.tracked() {
			if t.exposed[j.id] && j.origin != s.self().ID { // which the standbys will take
				s.mu.Unlock()
				s.queue.Abandon(j.id, "its home is no longer in the pool")
				s.mu.Lock()
			}
		}
	}
	beat := t.copies > 0 && now >= t.beatAt
	if beat {
		t.beatAt = now.Add(core.Beat - tick/2)
	}
	for _, m := range t.members {
		switch {
		case t.Closing() && !m.asking && s.parted(m.id): // no host heeds it
			m.asking = true
			t.Answered(m.id, true, now)
		case t.Closing() && !m.asking && (now >= t.askAt || t.Over() || len(t.exposed) == 0):
			m.asking = true
			go s.askToEnd(t, m)
		case m.unacked != 0 && now.Sub(m.unacked) > core.Patience:
			s.fail(t, m)
		case beat && m.unacked == 0 && !t.Closing():
			m.unacked = now
			m.beat <- struct{}{}
		}
	}
	if t.Over() || t.Closing() && len(t.exposed) == 0 {
		s.finish(t)
	}
}

// finish forgets a term that can have no more effect. It needs mu.
func (s *Service) finish(t *term) {
	t.cancel()
	s.mu.Unlock()
	_ = s.store(func(st *stored.Standbys) { st.Term = core.Term{} }) // at worst the next daemon asks again
	s.mu.Lock()
	for id := range t.exposed {
		s.expose(id, false)
	}
	for _, j := range s.jobs {
		clear(j.copies)
		s.dirty[j.family] = nil
	}
	s.term = nil
}

func (s *Service) askToEnd(t *term, m *member) {
	ctx, cancel := context.WithTimeout(s.ctx, core.Patience)
	defer cancel()
	voted, err := s.end(ctx, t, m.id, nil)
	if err != nil {
		time.Sleep(tick / 5) // just after a start, the pool is moments away
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.asking = err == nil; err == nil {
		t.Answered(m.id, voted, sensor.Now())
	}
	if err == nil || !t.alone {
		s.nudge()
	}
}

// end closes a member's side of the term, and gives up the jobs that it has taken.
func (s *Service) end(ctx context.Context, t *term, member model.NodeID, offered []model.JobID) (voted bool, err error) {
	s.mu.Lock()
	request := &pb.TermEnd{Term: uint64(t.N), Jobs: wire.FromIDs(slices.Collect(maps.Keys(t.exposed))), Offered: wire.FromIDs(offered)}
	s.mu.Unlock()
	reply, err := s.on(member, rpc.Control).End(ctx, request)
	if err != nil {
		return false, err
	}
	teller, _ := s.Nodes.Pool.Member(member)
	return reply.GetVoted(), s.learn(reply.GetSuccessions(), teller.Peer)
}
