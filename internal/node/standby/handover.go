package standby

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings/stored"
)

// How long a home may take over its jobs. Most of that is for copies that are still being made.
const (
	StopPatience  = 12 * time.Second
	sleepPatience = 4 * time.Second // logind's own is 5 s
)

// named is how many of the jobs that stay are.
const named = 5

func (s *Service) watchSleep() {
	err := sensor.WatchSleep(s.ctx, "to hand jobs over to another machine", func() {
		began := time.Now()
		s.HandOver(sleepPatience)
		s.Host.StopServices(sleepPatience - time.Since(began))
	}, s.Stay)
	if err != nil && s.ctx.Err() == nil {
		s.Log.Debug("jobs can't be handed over before this machine sleeps", "error", err)
	}
}

// HandOver gives the node's jobs to its standbys, and stops being one. It returns lines for the user.
func (s *Service) HandOver(patience time.Duration) (notices []string) {
	return s.handOver(patience, func(*job) bool { return true })
}

// HandBack is HandOver for only the jobs that were submitted elsewhere, and ends the term. The node is about to leave its pool.
func (s *Service) HandBack() {
	s.handOver(StopPatience, func(j *job) bool { return j.origin != s.self().ID })
	s.Stop()
}

// Stay is for a node that goes on after all.
func (s *Service) Stay() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = false
}

func (s *Service) handOver(patience time.Duration, which func(*job) bool) (notices []string) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	copying, cancelCopying := context.WithTimeout(ctx, patience/2)
	defer cancelCopying()
	s.mu.Lock()
	leaving := s.leaving
	s.mu.Unlock()
	if leaving {
		return nil
	}
	go s.retire()
	s.mu.Lock()
	if s.term != nil { // a member that has just gone must be found out first
		s.term.beatAt = 0
		s.nudge()
	}
	s.await(copying, func() bool {
		if t := s.term; t != nil && t.copies > 0 && !t.Closing() && (t.beatAt == 0 || slices.ContainsFunc(t.members, func(m *member) bool { return m.unacked != 0 })) {
			return false
		}
		return len(s.altered) == 0 && !slices.ContainsFunc(s.tracked(), func(j *job) bool { return !s.settled(j) || j.family.unheard() })
	})
	reasons := map[*job]string{}
	for _, j := range s.jobs {
		if len(j.copies) == 0 || !s.settled(j) {
			reasons[j] = s.whyUncopied(j)
		}
	}
	t := s.term
	s.leaving = true
	giving := t != nil && !t.Closing() && len(t.exposed) > 0
	if giving {
		t.giving = true
	}
	s.mu.Unlock()
	s.resignAll()
	if giving {
		notices = s.give(ctx, t, which)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	left := slices.DeleteFunc(s.tracked(), func(j *job) bool { return j.ended })
	if len(s.Nodes.Pool.Members()) == 1 {
		return notices
	}
	slices.SortFunc(left, func(a, b *job) int { return cmp.Compare(a.key, b.key) })
	for _, j := range left[:min(len(left), named)] {
		what := "job " + string(j.id)
		if spec := j.spec.Load(); spec.Service.Enabled() {
			what = "the service " + spec.Name
		}
		notices = append(notices, fmt.Sprintf("%s stays here until `lull up`: %s", what, cmp.Or(reasons[j], "no standby took it")))
	}
	if len(left) > named {
		notices = append(notices, "so do "+model.Count(len(left)-named, "other job"))
	}
	return notices
}

// tracked needs mu.
func (s *Service) tracked() (all []*job) {
	for _, j := range s.jobs {
		all = append(all, j)
	}
	return all
}

func (s *Service) give(ctx context.Context, t *term, which func(*job) bool) (notices []string) {
	s.tell()
	s.queue.Flush(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.await(ctx, func() bool {
		return t.Closing() || !slices.ContainsFunc(s.tracked(), func(j *job) bool { return t.exposed[j.id] && !s.current(j) })
	})
	answers := map[model.NodeID]bool{}
	for _, m := range t.members {
		ids := s.offer(m, which)
		if len(ids) == 0 || ctx.Err() != nil {
			continue
		}
		t.Give(m.id, sensor.Now())
		t.cancel()
		given := t.Term
		s.mu.Unlock()
		voted, err := false, s.store(func(st *stored.Standbys) { st.Term = given })
		if err == nil {
			voted, err = s.end(ctx, t, m.id, ids)
		}
		taken := slices.DeleteFunc(ids, func(id model.JobID) bool { return s.queue.WentTo(id) == nil })
		s.mu.Lock()
		if err != nil { // it may have them all the same
			notices = append(notices, fmt.Sprintf("%s did not say whether it has taken over; this node asks again when it is next up", s.nameOf(m.id)))
			break
		}
		answers[m.id] = voted
		for _, id := range taken {
			if j := s.byID[id]; j != nil {
				s.untrack(j)
			}
		}
		if len(taken) > 0 {
			notices = append(notices, fmt.Sprintf("%s is now the home of %s", s.nameOf(m.id), model.Count(len(taken), "job")))
		}
	}
	for id, voted := range answers {
		t.Answered(id, voted, sensor.Now())
	}
	t.giving = false
	s.close(t)
	return notices
}

// current reports whether each of a job's whole copies has all of it. It needs mu.
func (s *Service) current(j *job) bool {
	for _, c := range j.copies {
		if c.binding && c.acked < c.queued {
			return false
		}
	}
	return true
}

// offer lists the jobs whose families a member has whole, as they are now. It needs mu.
func (s *Service) offer(m *member, which func(*job) bool) (ids []model.JobID) {
	whole := map[*family]bool{}
	for _, j := range s.jobs {
		if _, known := whole[j.family]; !known {
			whole[j.family] = !slices.ContainsFunc(j.family.jobs, func(j *job) bool {
				c := j.copies[m.id]
				return !which(j) || c == nil || !c.whole || c.dropped || c.acked < c.queued
			})
		}
		if whole[j.family] {
			ids = append(ids, j.id)
		}
	}
	return ids
}

// Stop ends the node's term and its seats, so that nobody takes its silence for a failure.
func (s *Service) Stop() {
	ctx, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	s.resignAll()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leaving = true; s.term != nil {
		s.close(s.term)
	}
	s.await(ctx, func() bool { return s.term == nil || s.term.alone })
}
