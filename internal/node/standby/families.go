package standby

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// rechecked is how many families are checked against their standbys' ads, and their users' trust, at each beat.
const rechecked = 32

// linger is how long each ancestor keeps a family's copies after a job has joined it. Without that, a chain
// whose jobs end as fast as they are submitted would have all its copies dropped and made again at every beat.
const linger = 100 * time.Millisecond

// job is one that should have copies: it hasn't ended, or its user lacks some of its results, or one like that waits for it.
type job struct {
	key    store.Key
	id     model.JobID
	origin model.NodeID
	uid    *uint32 // of its user, if it was submitted here
	spec   atomic.Pointer[model.Job]

	// Under the Service's mu.
	family *family
	ended  bool
	asked  bool                  // it has ended, and its origin has been asked what it has
	may    map[model.NodeID]bool // whether each member may have it, once that is known
	copies map[model.NodeID]*jobCopy
}

// family is the jobs that --after joins. They share a home, so a standby has all of them or none. It is under the Service's mu.
type family struct {
	jobs    []*job
	refused map[model.NodeID]refusal
	grew    model.Time // when a job that had not ended last joined it
}

type refusal struct {
	why   string
	until model.Time
}

func (f *family) ended() bool {
	for _, j := range slices.Backward(f.jobs) { // the latest is the likeliest
		if !j.ended {
			return false
		}
	}
	return true
}

// unheard reports whether the family may well need no copy.
func (f *family) unheard() bool {
	return f.ended() && slices.ContainsFunc(f.jobs, func(j *job) bool { return !j.asked })
}

// lingers reports whether another job may well join the family soon.
func (f *family) lingers(now model.Time) bool {
	return f.grew != 0 && now.Sub(f.grew) < time.Duration(len(f.jobs)-1)*linger
}

// track follows a job and its ancestors, or stops following one that is gone. Only the loop calls it.
func (s *Service) track(stored store.Job, err error) {
	s.mu.Lock()
	j := s.jobs[stored.Key]
	if j != nil && errors.Is(err, store.ErrNotFound) {
		s.untrack(j)
	}
	s.mu.Unlock()
	if err != nil || stored.Run {
		return
	}
	spec, err := s.queue.SpecOf(stored)
	if err != nil {
		return
	}
	spec.Workspace.Outline = nil // it is most of a job's size, and only hosts read it
	var uid *uint32
	if sub, err := s.queue.Store.Submission(stored.ID); err == nil {
		uid = new(sub.GetUid())
	}
	for _, id := range stored.After {
		s.mu.Lock()
		known := s.byID[id] != nil
		s.mu.Unlock()
		if !known {
			s.track(s.queue.Store.Job(id))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	j = s.jobs[stored.Key]
	joins := j == nil && !stored.State.Final()
	if j == nil {
		j = &job{key: stored.Key, id: stored.ID, origin: stored.Origin, uid: uid, may: map[model.NodeID]bool{}, copies: map[model.NodeID]*jobCopy{}}
		j.family = &family{jobs: []*job{j}, refused: map[model.NodeID]refusal{}}
		s.jobs[j.key], s.byID[j.id] = j, j
	}
	j.spec.Store(spec)
	clear(j.may)
	j.ended, j.asked = stored.State.Final(), false
	for _, id := range stored.After {
		if a := s.byID[id]; a != nil {
			s.join(a.family, j.family)
		}
	}
	if joins {
		j.family.grew = sensor.Now()
	}
	s.dirtyFor(j.family, j)
}

// dirtyFor has a family placed because some of its jobs have changed. Like isDirty, it needs mu.
func (s *Service) dirtyFor(f *family, jobs ...*job) {
	if !s.isDirty(f) || s.dirty[f] != nil {
		s.dirty[f] = append(s.dirty[f], jobs...)
	}
}

func (s *Service) isDirty(f *family) bool {
	_, dirty := s.dirty[f]
	return dirty
}

func (s *Service) join(a, b *family) {
	if a == b {
		return
	} else if len(a.jobs) < len(b.jobs) {
		a, b = b, a
	}
	for _, j := range b.jobs {
		j.family = a
	}
	a.jobs, a.grew = append(a.jobs, b.jobs...), max(a.grew, b.grew)
	maps.Copy(a.refused, b.refused)
	delete(s.dirty, b)
	s.dirtyFor(a, b.jobs...)
}

// untrack needs mu.
func (s *Service) untrack(j *job) {
	for _, c := range j.copies {
		s.drop(c)
	}
	j.family.jobs = slices.DeleteFunc(j.family.jobs, func(other *job) bool { return other == j })
	if delete(s.jobs, j.key); s.byID[j.id] == j {
		delete(s.byID, j.id)
	}
}

// tendFamilies takes in the jobs that have changed, and gives each family the copies that it should have.
func (s *Service) tendFamilies(beat bool) {
	s.mu.Lock()
	keys := slices.Sorted(maps.Keys(s.altered))
	for _, key := range keys {
		s.altered[key] = false // it stays until its copies are begun, for Settle
	}
	s.mu.Unlock()
	for _, key := range keys {
		stored, err := s.queue.Store.JobAt(key)
		stored.Key = key
		s.track(stored, err)
	}
	s.chooseMembers(beat)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.term; t != nil && !t.Closing() && !slices.ContainsFunc(t.members, func(m *member) bool { return !m.seated }) {
		s.recheck(beat)
		for f, changed := range s.dirty {
			delete(s.dirty, f)
			s.place(t, f, changed)
		}
	}
	maps.DeleteFunc(s.altered, func(_ store.Key, again bool) bool { return !again })
	if s.term == nil {
		clear(s.dirty)
	}
}

func (s *Service) chooseMembers(beat bool) {
	s.mu.Lock()
	t, look := s.term, beat || len(s.dirty) > 0
	var present []model.NodeID
	if t != nil {
		present, look = t.Members, beat && !t.Closing()
		if len(present) > s.Settings.MostStandbys() {
			s.close(t)
		}
	}
	look = look && !s.leaving && s.Nodes.Pool.IsMember()
	s.mu.Unlock()
	if !look {
		return
	}
	if members := s.choose(present); members != nil && t == nil {
		s.begin(members)
	} else if members != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.close(t) // and the next has them
	}
}

// recheck needs mu. The order of a map sees to it that each family has its turn.
func (s *Service) recheck(beat bool) {
	left := rechecked
	for _, j := range s.jobs {
		if left--; left < 0 || !beat {
			return
		}
		clear(j.may)
		s.dirty[j.family] = nil
	}
}

// unsure returns the jobs that a member may lack, or may no longer have. If it has the first, it
// has had the whole family, so only those that have changed since are in doubt. nil stands for all.
func (f *family) unsure(member model.NodeID, changed []*job) []*job {
	if changed != nil && len(f.jobs) > 0 {
		if c := f.jobs[0].copies[member]; c != nil && !c.dropped {
			return changed
		}
	}
	return slices.Clone(f.jobs)
}

// place begins or drops a family's copies. It needs mu, and lets go of it to ask the home.
func (s *Service) place(t *term, f *family, changed []*job) {
	tracked := func(j *job) bool { return s.jobs[j.key] == j }
	for _, m := range t.members {
		wanted := !f.unheard() || slices.ContainsFunc(f.jobs, func(j *job) bool { return j.copies[m.id] != nil })
		jobs := f.unsure(m.id, changed)
		for i := 0; i < len(jobs) && wanted; i++ {
			j := jobs[i]
			may, known := j.may[m.id]
			if !known {
				s.mu.Unlock()
				may = s.mayCopy(j, m.id)
				s.mu.Lock()
				j.may[m.id] = may
			}
			wanted = may || !tracked(j)
		}
		if wanted = wanted && sensor.Now() >= f.refused[m.id].until; !wanted {
			jobs = f.jobs
		}
		for _, j := range jobs {
			if c := j.copies[m.id]; c == nil && wanted && !t.Closing() && tracked(j) {
				s.copyTo(t, m, j)
			} else if c != nil && !wanted {
				s.drop(c)
			}
		}
	}
}

// retire stops following the families that have ended, and whose users have all their results.
func (s *Service) retire() {
	s.mu.Lock()
	if s.retiring {
		s.mu.Unlock()
		return
	}
	families := map[*family]bool{}
	var ended []store.Job
	for _, j := range s.jobs {
		if _, seen := families[j.family]; !seen {
			families[j.family] = j.family.ended() && (j.family.unheard() || !j.family.lingers(sensor.Now()))
		}
		if families[j.family] {
			ended = append(ended, store.Job{Key: j.key, ID: j.id, Origin: j.origin})
		}
	}
	s.retiring = len(ended) > 0
	s.mu.Unlock()
	if len(ended) == 0 {
		return
	}
	receipts, delivered := s.queue.Contents.Receipts(ended), map[store.Key]bool{}
	for _, j := range ended {
		last, err := s.queue.Store.LastResult(j.Key)
		delivered[j.Key] = err == nil && last <= receipts[j.ID]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range families {
		done := !f.lingers(sensor.Now()) && !slices.ContainsFunc(f.jobs, func(j *job) bool {
			_, altered := s.altered[j.key]
			return !j.ended || !delivered[j.key] || altered || j.family != f
		})
		for _, j := range slices.Backward(slices.Clone(f.jobs)) {
			if _, asked := delivered[j.key]; done {
				s.untrack(j)
			} else if asked && !j.asked {
				j.asked, s.dirty[j.family] = true, nil
			}
		}
	}
	s.retiring = false
	s.broadcast()
}

// Describe implements jobs.Standbys.
func (s *Service) Describe(key store.Key, st *pb.JobStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, t := s.jobs[key], s.term
	if j == nil || j.family.unheard() && len(j.copies) == 0 {
		return
	}
	if t != nil && !t.Closing() {
		st.Witnessed = len(t.members) > 1
		for _, m := range t.members {
			if c := j.copies[m.id]; c != nil && c.whole && !c.dropped {
				st.Standbys = append(st.Standbys, s.nameOf(m.id))
			}
		}
	}
	if len(st.Standbys) == 0 {
		st.Uncopied = s.whyUncopied(j)
	}
}

func (s *Service) whyUncopied(j *job) string {
	switch t := s.term; {
	case t != nil && t.alone:
		return "its home has lost touch with its standbys"
	case s.Settings.MostStandbys() == 0:
		return "its home has standbys = 0 in its config.toml"
	case len(j.copies) > 0 || t != nil && (t.Closing() || s.isDirty(j.family)):
		return fmt.Sprintf("it is still being copied, with %s of inputs", model.Bytes(j.spec.Load().Workspace.InputBytes))
	}
	for _, node := range slices.Sorted(maps.Keys(j.family.refused)) {
		return s.nameOf(node) + " " + j.family.refused[node].why
	}
	return "no other node that it could run on, or that its user trusts, can be a standby now"
}
