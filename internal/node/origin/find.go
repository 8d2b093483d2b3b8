package origin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// target is a job that a user has named.
type target struct {
	ref      *pb.JobRef
	home     model.NodeID
	delivery *delivery.Job // nil if the job was handed to this node by another
	afar     bool          // it is a batch of which this node is neither the origin nor the home
}

// findHere resolves a job's ID, its name or the start of its ID, for the user behind
// ctx, among the jobs of which this node is the origin or the home.
func (f *Forwarder) findHere(ctx context.Context, asked *pb.JobRef) (target, error) {
	user, err := local.Caller(ctx)
	if err != nil {
		return target{}, err
	}
	id, err := f.resolve(asked.GetId(), user.Name)
	if err != nil {
		return target{}, err
	}
	return f.targetOf(user, id, f.pool.Self().ID, asked.GetForce())
}

// targetOf takes a job to be on that home, unless it was submitted here.
func (f *Forwarder) targetOf(user local.User, id model.JobID, home model.NodeID, force bool) (target, error) {
	t := target{ref: &pb.JobRef{Id: string(id), User: user.Name, Root: authz.IsRoot(user), Force: force}, home: home}
	if t.delivery = f.deliveries.Find(id); t.delivery != nil {
		if !authz.MayUseSubmission(user, t.delivery.Actor.UID) {
			st := t.delivery.Status()
			return t, wire.NotYours(id, st.GetName(), st.GetService())
		}
		t.ref.User, t.home = t.delivery.User, t.delivery.Home()
	}
	return t, nil
}

func (f *Forwarder) resolve(word, user string) (model.JobID, error) {
	const shortest = 3
	if f.deliveries.Find(model.JobID(word)) != nil {
		return model.JobID(word), nil
	}
	if element := model.JobID(strings.Replace(word, "_", "-", 1)); model.ArrayOf(element) != "" && (f.deliveries.Find(element) != nil || f.jobs.Stores(element)) {
		return element, nil // as Slurm names it
	}
	runs := f.jobs.RunsBeginning(word) // first, since they move to the store
	ids, err := f.store.Beginning(word)
	ids = slices.Compact(slices.Sorted(slices.Values(append(ids, runs...))))
	if err != nil || len(ids) > 0 && string(ids[0]) == word {
		return model.JobID(word), err
	}
	if id, err := f.store.Named(word, user); word != "" && !errors.Is(err, store.ErrNotFound) {
		return id, err
	}
	if len(ids) == 2 && ids[1] == model.FinallyOf(ids[0]) {
		ids = ids[:1]
	}
	switch {
	case len(word) < shortest || len(ids) == 0:
		return "", noJobError(word)
	case len(ids) > 1:
		return "", fmt.Errorf("several jobs' IDs begin with %q; give more of it", word)
	}
	return ids[0], nil
}

// find is lookUp, whose error for an unknown job also tells of any damage to the job store.
func (f *Forwarder) find(ctx context.Context, asked *pb.JobRef) (target, error) {
	t, err := f.lookUp(ctx, asked)
	if _, unknown := errors.AsType[noJobError](err); unknown {
		err = fmt.Errorf("%w%s", err, f.store.DamageNote())
	} else if status.Code(err) == codes.NotFound {
		err = status.Error(codes.NotFound, delivery.Message(err)+f.store.DamageNote())
	}
	return t, err
}

// lookUp tries findHere, and then the pool's tree of names for a job's whole ID, /jobs/ID or a service's name.
func (f *Forwarder) lookUp(ctx context.Context, asked *pb.JobRef) (target, error) {
	word := asked.GetId()
	here, errHere := f.findHere(ctx, asked)
	_, unknown := errors.AsType[noJobError](errHere)
	switch {
	case asked.GetHere():
		return here, errHere
	case unknown && model.IsJobID(word):
		word = model.JobsPrefix + "/" + word
	case !strings.HasPrefix(word, "/"):
		return here, errHere
	case !unknown && (errHere != nil || !f.isService(here)): // a service's name may be another's by now
		return here, errHere
	}
	name, err := model.ParseName(word)
	if err != nil {
		return here, errHere
	}
	if id, is := strings.CutPrefix(name, model.JobsPrefix+"/"); is { // its origin answers even while its home is away
		if t, err := f.findHere(ctx, &pb.JobRef{Id: id, Force: asked.GetForce()}); t.ref.GetId() == id {
			return t, err
		}
	}
	found, err := f.names.Resolve(ctx, &pb.NameRequest{Name: name})
	if errors.Is(err, names.ErrAway) && !unknown {
		return here, nil
	} else if err != nil {
		return target{}, err
	}
	user, err := local.Caller(ctx)
	if err != nil {
		return target{}, err
	}
	n := found.GetNamed()
	t, err := f.targetOf(user, model.JobID(n.GetJob()), model.NodeID(n.GetHomeId()), asked.GetForce())
	t.afar = t.delivery == nil && t.home != f.pool.Self().ID && !n.GetService()
	return t, err
}

func (f *Forwarder) isService(t target) bool {
	if t.delivery != nil {
		return t.delivery.Status().GetService()
	}
	j, err := f.store.Job(model.JobID(t.ref.GetId()))
	return err == nil && j.Service
}

// noJobError is for a word that means no job on this node.
type noJobError string

func (e noJobError) Error() string {
	if job, task, _ := strings.Cut(string(e), "_"); job != "" && task != "" && strings.Trim(job+task, "0123456789") == "" { // as Slurm names an array's task
		return fmt.Sprintf("there is no job %q; one task's output is `lull logs --task %s %s`, and other commands take the whole job, %[3]s", string(e), task, job)
	}
	return fmt.Sprintf("there is no job %q; `lull jobs` lists yours", string(e))
}
