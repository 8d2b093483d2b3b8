package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/scriptcall"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A job's scripts may make so many calls in a burst, and then so many a second. More wait for up to callPatience.
const (
	callBurst    = 500
	callRate     = 50
	callPatience = time.Minute
)

// Relay serves the hosts of running scripts.
type Relay struct {
	pb.UnimplementedScriptsServer
	queue *Queue
	own   scriptcall.Services // what a script may ask about its own job
}

// ownJobKey has, in the context of a script's call, the one job that it may use.
type ownJobKey struct{}

// admit returns a sender's job if the caller is running that attempt, and names the caller in the sender.
func (r *Relay) admit(ctx context.Context, s *pb.Sender) (*job, corehome.Sender, error) {
	host, q := rpc.Caller(ctx), r.queue
	sender := corehome.Sender{Job: model.JobID(s.GetJob()), Host: host.ID, LeaseID: model.Serial(s.GetLeaseId()), N: s.GetAttempt()}
	j := q.find(sender.Job)
	if _, running := q.home.TaskOf(sender); !running || j == nil || j.spec.Command.Script == nil {
		return nil, sender, status.Errorf(codes.Unavailable, "the job's home, %s, does not have this task as running", q.pool.Self().Name)
	}
	s.Host = &pb.FormerHome{Id: string(host.ID), Name: host.Name, Owner: host.Owner, OwnerKnown: host.OwnerKnown}
	return j, sender, nil
}

func (r *Relay) origin(j *job) pb.ScriptsClient {
	return pb.NewScriptsClient(r.queue.pool.Conn(j.Origin, rpc.Bulk))
}

func (r *Relay) explain(j *job, err error) error {
	if status.Code(err) == codes.Unavailable {
		return status.Errorf(codes.Unavailable, "%s, where the job was submitted, is off or out of reach", r.queue.nodes.Name(j.Origin))
	}
	return err
}

// Call implements pb.ScriptsServer.
func (r *Relay) Call(call *pb.RelayedCall, replies pb.Scripts_CallServer) error {
	ctx := replies.Context()
	j, _, err := r.admit(ctx, call.GetSender())
	if err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	if j.calls.Wait(patient) != nil {
		return status.Errorf(codes.ResourceExhausted, "the job's scripts make more than %d calls a second, which is the limit; call Slurm's commands less often", callRate)
	}
	request, err := scriptcall.First(call)
	switch {
	case err != nil:
		return err
	case scriptcall.JobOf(call.GetMethod(), request) == string(j.ID) && r.own[call.GetMethod()] != nil:
		return r.own.Call(context.WithValue(ctx, ownJobKey{}, j.ID), call, request, replies.Send)
	case rpc.Caller(ctx).Via() != "":
		return status.Error(codes.PermissionDenied, "this host is in another pool, so a script here may only look at, requeue and cancel its own job")
	}
	from, err := r.origin(j).Call(ctx, call)
	return r.explain(j, wire.Receive(from, err, replies.Send))
}

var errNotLive = status.Error(codes.PermissionDenied, "the job's files come home only when a task ends")

// Grow implements pb.ScriptsServer.
func (r *Relay) Grow(ctx context.Context, g *pb.RelayedGrowth) (*pb.Grown, error) {
	j, _, err := r.admit(ctx, g.GetSender())
	if err != nil {
		return nil, err
	} else if !j.spec.OutputsGrow() {
		return nil, errNotLive
	}
	grown, err := r.origin(j).Grow(ctx, g)
	return grown, r.explain(j, err)
}

// Share implements pb.ScriptsServer.
func (r *Relay) Share(ctx context.Context, s *pb.SharedChanges) (*pb.Empty, error) {
	q := r.queue
	j, sender, err := r.admit(ctx, s.GetSender())
	if err != nil {
		return nil, err
	} else if !j.spec.OutputsGrow() {
		return nil, errNotLive
	} else if err := j.calls.Wait(ctx); err != nil {
		return nil, err
	}
	e := corehome.Collect{Host: sender.Host, Job: j.ID, LeaseID: sender.LeaseID, Outcome: model.Outcome{Changes: wire.Blob(s.GetChanges())}}
	e.Outcome.Task, _ = q.home.TaskOf(sender)
	done, err := j.files.Collect(e, func(need *pb.StoredNeed) { q.standbys.Stage(j.Key, need) })
	if err == nil && done.Outcome.Ending == model.Faulted {
		err = errors.New(done.Outcome.Text)
	}
	if err == nil {
		q.home.Step(corehome.Shared{Sender: sender, Changes: e.Outcome.Changes})
		err = q.awaitCommit(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the job's home can't take what the script has written: %w", err)
	}
	return &pb.Empty{}, nil
}
