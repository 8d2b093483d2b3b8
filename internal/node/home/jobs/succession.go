package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/fixed"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/filespb"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Standbys keeps copies of a Queue's jobs on other nodes.
type Standbys interface {
	// Await returns when all that is stored of those jobs is on each standby that could take them over, or else the home has gone on alone.
	Await(keys ...store.Key) (alone bool)
	// Settle gives a new job's copies a moment to be made.
	Settle(ctx context.Context, key store.Key)
	// Stage copies contents that have just been recorded, so that the commit of their result need not wait for them.
	Stage(key store.Key, need *pb.StoredNeed)
	// Seen copies a record of a job's view. It doesn't block.
	Seen(key store.Key, r *filespb.FixedRecord)
	// HomeOf returns the home of a job that this node has a copy of, or nothing.
	HomeOf(model.JobID) model.NodeID
	// Describe adds a job's copies to its status.
	Describe(key store.Key, st *pb.JobStatus)
}

// CopyWith must come before Open.
func (q *Queue) CopyWith(s Standbys) { q.standbys = s }

// inherit gives a job that has come from another home the standing that it has here.
func (q *Queue) inherit(j store.Job, job *pb.Job) {
	job.Key, job.Relays = wire.JobKey(j.Secret), nil
	former := wire.Each(wire.Lineage(j.Succession).GetFormer(), wire.Former)
	if len(former) == 0 {
		return
	}
	for _, home := range former {
		job.Relays = append(job.Relays, &pb.Relay{Owner: home.Owner, Groups: home.Groups})
	}
	if job.GetHandedBy() == "" {
		job.HandedGroups = former[0].Groups
	}
	self := q.pool.Self()
	if job.HandedBy = cmp.Or(j.Owner, former[0].Owner); j.Origin == self.ID && !slices.ContainsFunc(former, func(home model.Peer) bool { return home.Owner != self.Owner }) {
		job.HandedBy, job.HandedGroups, job.Relays = "", nil, nil
	}
}

// Arrival is a copy of a job, with what it has seen of its user's files.
type Arrival struct {
	store.Copy
	Seen iter.Seq[*filespb.FixedRecord]
}

// TakeOver makes this node the home of some of another's jobs, all or none. They are in order, and their contents are here.
func (q *Queue) TakeOver(from model.Peer, arrivals []Arrival) error {
	q.control.Lock()
	defer q.control.Unlock()
	self := q.pool.Self()
	if err := q.Store.TakeOver(wire.Each(arrivals, func(a Arrival) store.Copy { return a.Copy }), from, self.ID, func(j store.Job, b *pb.Batch, released *pb.Job) error {
		for _, job := range []*pb.Job{b.GetJob(), cmp.Or(released, b.GetJob())} {
			if b.Job = job; job.GetId() != string(j.ID) || job.GetUser() != j.User || (job.GetService() != nil) != j.Service {
				return errors.New("its copy makes no sense")
			} else if err := check(wire.Batch(self, b), b); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	for _, a := range arrivals {
		stored, err := q.Store.Job(a.ID)
		if err != nil {
			return err
		}
		q.log.Info("job taken over", "job", stored.ID, "name", stored.Name, "user", stored.User, "from", from.Name)
		if !stored.State.Final() {
			fixed.Restore(q.journalOf(a.ID), a.Seen)
			q.admit(stored, true)
		}
	}
	return nil
}

func (q *Queue) journalOf(id model.JobID) string { return filepath.Join(q.views.Dir, string(id)) }

// Seen returns what a job has seen of its user's files.
func (q *Queue) Seen(id model.JobID) iter.Seq[*filespb.FixedRecord] {
	return fixed.Records(q.journalOf(id))
}

// GiveUp drops the jobs that those successions show to have later homes, and returns them as they were.
func (q *Queue) GiveUp(successions []*pb.Succession) (gone []store.Succeeded, err error) {
	q.control.Lock()
	defer q.control.Unlock()
	for _, signed := range successions {
		s := wire.Succession(signed)
		if s == nil || s.Home == q.pool.Self().ID {
			continue
		}
		if j, err := q.Store.Job(s.Job); err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		} else if err == nil && s.Key == string(wire.JobKey(j.Secret)) && int(s.Epoch) > len(wire.Lineage(j.Succession).GetKept()) {
			gone = append(gone, store.Succeeded{Job: j, By: signed})
		}
	}
	if len(gone) == 0 {
		return nil, nil
	}
	if err := q.Store.GiveUp(gone); err != nil {
		return nil, err
	}
	for _, j := range gone {
		s := wire.Succession(j.By)
		q.log.Info("job has a new home", "job", j.ID, "name", j.Name, "user", j.User, "home", q.nodes.Name(s.Home))
		q.home.Replace(s)
		q.Contents.ForgetReceipt(j.ID)
		q.mu.Lock()
		if live := q.live[j.ID]; live != nil {
			live.stage, live.replaced = ending, true
			q.retire(live)
		}
		q.mu.Unlock()
		os.Remove(q.journalOf(j.ID))
	}
	q.Contents.SweepSoon()
	go q.Review("")
	return gone, nil
}

// WentTo returns where a job has gone from here, or nil.
func (q *Queue) WentTo(id model.JobID) *pb.Succession {
	if s, err := q.Store.Succession(id); err == nil && model.NodeID(wire.Lineage(s).GetHome()) != q.pool.Self().ID {
		return s
	}
	return nil
}

// Elsewhere returns the home of a job that is not here, if this node is its standby or was its home.
func (q *Queue) Elsewhere(id model.JobID) model.NodeID {
	return cmp.Or(q.standbys.HomeOf(id), model.NodeID(wire.Lineage(q.WentTo(id)).GetHome()))
}

// Stores reports whether this node is a job's home.
func (q *Queue) Stores(id model.JobID) bool {
	_, err := q.lookUp(id)
	return err == nil
}

// errMoved is not NotFound, for which an origin would forget the job.
func (q *Queue) errMoved(s *pb.Succession) error {
	l := wire.Lineage(s)
	return status.Errorf(codes.Unavailable, "job %s has moved to %s; try again", l.GetJob(), q.nodes.Name(model.NodeID(l.GetHome())))
}

// lostAncestor says why a job can't wait for its ancestors, if one has moved without it.
func (q *Queue) lostAncestor(j *job) string {
	graph := q.Store.Graph()
	for _, id := range j.After {
		if _, err := graph.Job(id); err == nil {
			continue
		}
		if s := q.WentTo(id); s != nil {
			return fmt.Sprintf("job %s, which it waits for, moved to %s before that had a copy of this one; submit it again", id, q.nodes.Name(model.NodeID(wire.Lineage(s).GetHome())))
		}
	}
	return ""
}

// Flush returns when no result is waiting to be stored.
func (q *Queue) Flush(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
		q.mu.Lock()
		idle := len(q.pending.changes) == 0 && !q.pending.committing
		q.mu.Unlock()
		if idle {
			return
		}
	}
}

// Forward tells a host where a job has gone, if it has, and reports whether it did. Any other answer would make the host drop the job's task.
func (q *Queue) Forward(host model.NodeID, job model.JobID) bool {
	if q.home.Keeps(job) {
		return false
	}
	s := wire.Succession(q.WentTo(job))
	if s != nil {
		q.home.Link.Order(host, &model.Order{Succession: s})
	}
	return s != nil
}
