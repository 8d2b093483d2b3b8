package home

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/settings/stored"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// regainPatience is how long the use of a grant waits for its hosts, just after a restart.
const regainPatience = 3 * time.Second

// storeGrants writes down those that can still be used. It must not hold mu.
func (s *Service) storeGrants() {
	s.storing.Lock()
	defer s.storing.Unlock()
	var all []stored.Grant
	s.mu.Lock()
	for id, g := range s.grants {
		if held, _ := s.core.Grant(id); held != nil {
			batch, _ := proto.Marshal(&pb.Batch{Job: wire.FromJob(g.job), Tasks: uint32(g.job.Tasks), Steering: wire.FromSteering(&g.job.Steering)}) // it has been sent
			all = append(all, stored.Grant{Batch: batch, Slots: held.Slots, Leases: held.Leases, Expires: time.Now().Add(held.Left)})
		}
	}
	s.mu.Unlock()
	if err := stored.WriteGrants(s.Dir, all); err != nil {
		s.Log.Warn("grants will not outlast a restart", "error", err)
	}
}

// ResumeGrants asks hosts again for the grants that the last daemon gave.
func (s *Service) ResumeGrants() {
	all, err := stored.ReadGrants(s.Dir)
	for _, kept := range all {
		var b pb.Batch
		left := time.Until(kept.Expires)
		if err = errors.Join(err, proto.Unmarshal(kept.Batch, &b)); err != nil || left <= 0 {
			continue
		}
		job := wire.Batch(s.Pool.Self(), &b)
		job.Attached = true
		s.mu.Lock()
		s.grants[job.ID] = &grant{job: job, expires: sensor.Now().Add(left)}
		s.apply(corehome.Submitted{Job: job, Past: &corehome.Past{Grant: &corehome.HeldGrant{Slots: kept.Slots, Leases: kept.Leases, Left: left}}})
		s.mu.Unlock()
	}
	if err != nil {
		s.Log.Warn("some grants were lost", "error", err)
	}
}

// awaitGrant gives a grant's hosts a moment to answer. It must not hold mu.
func (s *Service) awaitGrant(id model.JobID) {
	ctx, cancel := context.WithTimeout(s.ctx, regainPatience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		s.mu.Lock()
		_, settled := s.core.Grant(id)
		s.mu.Unlock()
		if settled {
			return
		}
	}
}
