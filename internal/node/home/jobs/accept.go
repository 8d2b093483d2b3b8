package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// maxAfter bounds the jobs that one job waits for.
const maxAfter = 10_000

// Accept implements pb.HomeServer.
func (q *Queue) Accept(ctx context.Context, b *pb.Batch) (*pb.Empty, error) {
	origin, self := rpc.Caller(ctx), q.pool.Self()
	spec := wire.Batch(self, b)
	if b.GetJob() == nil {
		return nil, errors.New("there is no job")
	}
	b.Job.HandedBy, b.Job.HandedGroups, b.Job.Attached, b.Job.Relays = "", nil, false, nil
	if origin.ID != self.ID {
		b.Job.HandedBy, b.Job.HandedGroups = origin.Owner, origin.Groups
	}
	if b.GetRevision() != nil {
		return &pb.Empty{}, q.revise(ctx, b)
	}
	if err := check(spec, b); err != nil {
		return nil, err
	}
	if old, err := q.Store.Job(spec.ID); err == nil && old.Origin == origin.ID && old.User == spec.User.Name {
		return &pb.Empty{}, nil
	} else if !errors.Is(err, store.ErrNotFound) {
		return nil, errors.Join(fmt.Errorf("the ID %s is taken; submit again", spec.ID), err)
	}
	if _, err := q.Store.Succession(spec.ID); err == nil {
		return nil, fmt.Errorf("the ID %s is taken; submit again", spec.ID)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	q.arriving.Store(handover{origin.ID, spec.ID}, &cancel)
	defer q.arriving.CompareAndDelete(handover{origin.ID, spec.ID}, &cancel)
	contents, release, err := q.fetchInputs(ctx, origin.ID, spec, wire.Blob(b.GetItems()), nil)
	defer q.Contents.Unpin(release)
	if err != nil {
		return nil, err
	}
	awaited := b.GetAwaited()
	key, err := q.add(ctx, spec, b, contents)
	if err == nil && !awaited {
		q.standbys.Settle(ctx, key)
	}
	return &pb.Empty{}, err
}

// handover names a job that is being accepted.
type handover struct {
	origin model.NodeID
	job    model.JobID
}

// turnAway sees to it that a job which is being accepted is either stored by now, or never will be.
func (q *Queue) turnAway(h handover) {
	if cancel, is := q.arriving.Load(h); is {
		q.control.Lock()
		defer q.control.Unlock()
		(*cancel.(*context.CancelFunc))()
	}
}

func (q *Queue) add(ctx context.Context, spec *model.Job, b *pb.Batch, contents []model.Blob) (store.Key, error) {
	origin, n := rpc.Caller(ctx), store.New{Batch: b, Secret: b.GetSecret(), Contents: contents}
	if b.GetAwaited() {
		n.When = store.WithNext
	}
	b.Secret, b.Awaited = nil, false
	q.control.Lock()
	defer q.control.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if spec.Service.Enabled() && q.Services.find(spec.Name) != nil {
		return 0, fmt.Errorf("there is a service %s already; choose another name, or run `lull service rm %[1]s`", spec.Name)
	}
	for _, id := range b.GetAfter() {
		if _, err := q.authorised(ctx, &pb.JobRef{Id: id, User: spec.User.Name}); err != nil {
			return 0, fmt.Errorf("--after: %w", err)
		}
	}
	if err := q.settleTerms(spec, b, origin.Owner); err != nil {
		return 0, err
	}
	ancestors, err := q.Contents.CountAncestors(b)
	if err != nil {
		return 0, err
	}
	b.Ancestors, n.Submitted = ancestors, time.Now()
	if err := q.Store.Add(origin, n); err != nil {
		return 0, err
	}
	stored, err := q.Store.Job(spec.ID)
	if err == nil {
		q.log.Info("job accepted", "job", stored.ID, "name", stored.Name, "user", stored.User, "origin", origin.Name, "tasks", stored.Tasks)
		q.admit(stored, false)
	}
	return stored.Key, err
}

func check(spec *model.Job, b *pb.Batch) error {
	items, array := wire.Blob(b.GetItems()), spec.Command.Array
	switch name, _ := model.ParseServiceName(spec.Name); {
	case spec.Service.Enabled() && (name != spec.Name || name == "" || spec.Tasks != 1 || len(b.GetAfter()) > 0 || b.GetHold()):
		return errors.New("a service has one task, a name like /lab/wiki, and no job to wait for")
	case spec.Tasks < 1 || spec.Tasks > model.MaxTasks || len(array) > model.MaxRanges || len(array) > 0 && array.Len() != spec.Tasks:
		return fmt.Errorf("a job has from 1 to 10 million tasks, one for each index, not %d", spec.Tasks)
	case spec.Retries > model.MaxRetries:
		return fmt.Errorf("a task may have at most %d retries", model.MaxRetries)
	case items.Size > int64(model.MaxItems) || spec.Command.Listed != (items.Size > 0) || len(items.Data) > 0:
		return fmt.Errorf("a job's list must have items, of at most %s in all", model.MaxItems)
	case spec.Gang.Vacant || spec.Gang.From != "" || spec.Gang.Enabled() && spec.Tasks != spec.Gang.Least:
		return errors.New("a parallel batch has a task for each of its least number of hosts, and no grant")
	case slices.ContainsFunc(b.GetConditions(), func(c *pb.Condition) bool {
		return c.GetAncestor() >= uint32(len(b.GetAfter())) || c.GetOn() > uint32(depend.Start)
	}), len(b.GetConditions()) > len(b.GetAfter()):
		return errors.New("a condition must be on a job that it waits for")
	case model.Elements(spec.ID, wire.IDs(b.GetAfter())) != nil && (len(b.GetAfter()) != spec.Tasks || spec.Tasks > model.MaxElements || b.GetSingleton()):
		return fmt.Errorf("an array of gangs waits for its elements, up to %d, and for nothing else", model.MaxElements)
	case len(b.GetAfter()) > maxAfter:
		return fmt.Errorf("a job may wait for at most %d others", maxAfter)
	}
	return cmp.Or(spec.Check(), home.CheckMapper(&spec.Steering))
}

// fetchInputs brings all that a job needs from its origin, pinned until release.
func (q *Queue) fetchInputs(ctx context.Context, origin model.NodeID, spec *model.Job, items model.Blob, known func(model.Hash) bool) (blobs []model.Blob, release func(), err error) {
	conn, scope := q.pool.Conn(origin, rpc.Bulk), wire.SubmitScope+string(spec.ID)
	_, blobs, release, err = q.Contents.ForNode(origin, q.pool.Self().ID).FetchBundle(ctx, conn, scope, cas.Bundle{
		Manifest: spec.Workspace.Inputs, Beside: []model.Blob{items}, Known: known,
		Check: func(_ model.Manifest, err error) error {
			if err == nil {
				_, err = q.Contents.Items(items, spec.Tasks)
			}
			return err
		},
	})
	if err == nil { // the call may have waited for this node until its origin gave up, and may have needed no file
		err = cas.CheckOffered(ctx, conn, scope)
	}
	return blobs, release, err
}
