package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// maxGrants bounds the grants that a home remembers. It remembers one that is over
// only to say why it can't be used.
const maxGrants = 10_000

type grant struct {
	job     *model.Job
	answer  chan offer
	expires model.Time
	fate    string // unless it ran out
}

type offer struct {
	corehome.Granted
	failure string
}

// Inputs implements Keeper. A grant has none.
func (g *grant) Inputs(string) (cas.Source, cas.Progress) { return nil, nil }

// View implements Keeper.
func (g *grant) View() View { return nil }

// Item implements Keeper.
func (g *grant) Item(int) string { return "" }

// Apply implements Keeper.
func (g *grant) Apply(effect corehome.JobEffect) {
	var o offer
	switch e := effect.(type) {
	case corehome.Granted:
		o.Granted = e
	case corehome.Answer:
		o.failure = e.Outcome.Text
	default:
		return
	}
	select {
	case g.answer <- o:
	default: // only the first counts
	}
}

// Grant reserves hosts for a job that has no command yet.
func (s *Service) Grant(ctx context.Context, job *model.Job) (*pb.Granted, error) {
	job.Attached = true
	if runtime.GOOS == "linux" && len(job.Steering.Programs) == 0 {
		job.Needs.Platform = sensor.Platform // or what is spawned could not go there
	}
	job.Command.Env = nil // what is spawned brings its own, and only to the hosts that are kept
	s.probeAll(ctx, job)  // a grant takes what there is now, and ads are older
	g := &grant{job: job, answer: make(chan offer, 1)}
	if err := s.Keep(job.ID, g); err != nil {
		return nil, err
	}
	defer s.Forget(job.ID)
	if err := s.remember(g); err != nil {
		return nil, err
	}
	if err := s.Submit(job, nil, 0); err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		s.Step(corehome.Cancelled{Job: job.ID})
		return nil, ctx.Err()
	case o := <-g.answer:
		defer s.storeGrants()
		s.mu.Lock()
		defer s.mu.Unlock()
		g.expires = sensor.Now().Add(s.core.Left(job.ID))
		return o.reply(job, s.core.Left(job.ID))
	}
}

func (s *Service) remember(g *grant) error {
	job := g.job
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.grants) >= maxGrants {
		maps.DeleteFunc(s.grants, func(id model.JobID, _ *grant) bool { return !s.core.Has(id) })
	}
	if s.grants[job.ID] != nil {
		return fmt.Errorf("job %s exists already; run the command again", job.ID)
	}
	s.grants[job.ID] = g
	return nil
}

func (o *offer) reply(job *model.Job, left time.Duration) (*pb.Granted, error) {
	if o.failure != "" {
		return nil, errors.New(o.failure)
	}
	if len(o.Slots) == 0 {
		return nil, errors.New("no host can grant anything now: " + o.Why.Line())
	}
	reply := &pb.Granted{Id: string(job.ID), Slots: wire.Each(o.Slots, wire.FromSlot), Ttl: int64(left)}
	var power, slowest float64
	var ranks, slow int
	for i, slot := range o.Slots {
		each := slot.Power / float64(slot.Ranks)
		power, ranks = power+slot.Power, ranks+slot.Ranks
		if i == 0 || each < slowest {
			slow, slowest = i, each
		}
	}
	rest := "the pool has no more hosts"
	if len(o.Why.Hosts) > 0 {
		rest = o.Why.Line()
	}
	note := func(format string, args ...any) {
		reply.Notices = append(reply.Notices, wire.Text(fmt.Sprintf(format, args...)))
	}
	switch want := &job.Gang; {
	case want.Power > power:
		reply.Short = true
		note("granted a power of only %.0f, short of the %.0f requested: %s", math.Floor(power), want.Power, rest)
	case want.Power == 0 && len(o.Slots) < want.Most:
		reply.Short = true
		note("granted only %s, short of the %d requested: %s", model.Count(len(o.Slots), "host"), want.Most, rest)
	}
	if job.Needs.Exclusive && len(o.Slots) > 1 {
		next := power
		for i, slot := range o.Slots {
			if i != slow {
				next = min(next, slot.Power/float64(slot.Ranks))
			}
		}
		if float64(ranks-o.Slots[slow].Ranks)*next > float64(ranks)*slowest {
			note("%s is so slow that a program in lock step is faster without it; drop it from the file", o.Slots[slow].Name)
		}
	}
	return reply, nil
}

// held returns a grant that a user may still use, or says why not. It holds mu.
func (s *Service) held(id model.JobID, name string, root bool) (*grant, error) {
	const again = "; ask for a new one with `lull grant`"
	switch g := s.grants[id]; {
	case g == nil:
		return nil, fmt.Errorf("this node has no grant %.70q: a grant is good only on the node that gave it"+again, id)
	case !authz.MayUseGrant(name, root, g.job):
		return nil, fmt.Errorf("grant %s belongs to another user, who alone may use it", id)
	case g.fate != "":
		return g, fmt.Errorf("grant %s %s"+again, id, g.fate)
	case sensor.Now() >= g.expires:
		return g, fmt.Errorf("grant %s has expired"+again+", with a longer --ttl if need be", id)
	case !s.core.Has(id):
		return g, fmt.Errorf("grant %s is over, as its hosts have taken their parts back"+again, id)
	default:
		return g, nil
	}
}

// redeem gives a job the slots of its grant, if it has one. It holds mu.
func (s *Service) redeem(job *model.Job) error {
	id := job.Gang.From
	if id == "" {
		return nil
	}
	g, err := s.held(id, job.User.Name, false)
	if err != nil {
		return err
	}
	slots, needs, err := s.core.Redeem(id, job.Gang.Slots)
	if err != nil {
		return err
	}
	// An owner who admitted the grant by these would otherwise turn the job away.
	needs.Platform, job.Priority, job.Class = job.Needs.Platform, cmp.Or(job.Priority, g.job.Priority), cmp.Or(job.Class, g.job.Class)
	if len(job.Facts) == 0 {
		job.Facts = g.job.Facts
	}
	job.Gang.Slots, job.Needs, g.fate = slots, needs, "has been used"
	return nil
}

// Release serves `lull release`. A grant that is over is released already.
func (s *Service) Release(ctx context.Context, ref *pb.JobRef) (*pb.Empty, error) {
	user, err := local.Caller(ctx)
	if err != nil {
		return nil, err
	}
	defer s.storeGrants()
	s.mu.Lock()
	defer s.mu.Unlock()
	id := model.JobID(ref.GetId())
	g, err := s.held(id, user.Name, authz.IsRoot(user))
	if g == nil {
		return nil, err
	}
	if err == nil {
		g.fate = "was released"
		s.apply(corehome.Cancelled{Job: id})
	}
	return &pb.Empty{}, nil
}
