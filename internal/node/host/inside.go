package host

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// This file lets a task's user look inside it. Only its home may ask, and that has checked who the user is.

const (
	// startPatience is how long a task that its home takes for running may yet take to start, or to listen on a port.
	startPatience = 10 * time.Second
	// lastOutput is how long the output of a command that has ended is read, since what it left running may keep its pipes open.
	lastOutput = 200 * time.Millisecond
)

var errNotRunning = status.Error(codes.FailedPrecondition, "the task is no longer running")

// inside is a running task, for one visit.
type inside struct {
	*claim
	runner  *sandbox.Runner
	process *sandbox.Process
	frozen  bool
}

// enter finds a task that runs for the caller, and counts a visit until leave.
func (s *Service) enter(ctx context.Context, leaseID, attempt uint64) (in inside, leave func(), err error) {
	for began := time.Now(); in.process == nil; {
		s.mu.Lock()
		c := s.claims[model.Serial(leaseID)]
		s.mu.Unlock()
		if c == nil || c.home() != rpc.Caller(ctx).ID {
			return in, nil, errNotRunning
		}
		c.mu.Lock()
		in = inside{c, c.runner, c.process, c.thawed != nil}
		latest := c.latest
		c.mu.Unlock()
		switch {
		case latest > attempt:
			return in, nil, errNotRunning
		case latest == attempt && in.process != nil:
		case time.Since(began) > startPatience || ctx.Err() != nil:
			return in, nil, status.Error(codes.FailedPrecondition, "the task is starting or ending; try again")
		default:
			in.process = nil
			time.Sleep(10 * time.Millisecond)
		}
	}
	if in.visits.Add(1) > model.MaxConnections {
		in.visits.Add(-1)
		return in, nil, status.Errorf(codes.ResourceExhausted, "the task has %d connections and commands, which is the limit; try again later", model.MaxConnections)
	}
	return in, func() { in.visits.Add(-1) }, nil
}

// Exec runs a command inside a task.
func (s *Service) Exec(call pb.Node_ExecServer) error {
	first, err := call.Recv()
	if err != nil {
		return err
	}
	entry, ctx := first.GetEntry(), call.Context()
	in, leave, err := s.enter(ctx, entry.GetLeaseId(), entry.GetAttempt())
	if err != nil {
		return err
	}
	defer leave()
	if home := rpc.Caller(ctx); in.heir.Load() != nil && (home.Owner != in.Job.Home.Owner || !home.OwnerKnown) {
		return wire.ErrInherited
	}
	if in.frozen {
		return status.Errorf(codes.FailedPrecondition, "the task is frozen, as the owner of %s needs the machine; try again when `lull tasks` shows that it goes on", s.Pool.Self().Name)
	}
	command := wire.Command(entry.GetCommand())
	task := sandbox.Task{Argv: command.Argv, Env: command.Env}
	streams, err := newStreams(ctx, command.Streams, &task, os.Pipe)
	if err != nil {
		return err
	}
	beside, err := in.process.Exec(task)
	if err != nil {
		streams.abandon()
		return err
	}
	defer streams.hangUp()
	streams.begin(beside, beside.HangUp)
	go func() {
		defer beside.HangUp()
		exit, err := beside.Wait()
		outcome := outcomeOf(exit, 0, 0)
		if err != nil {
			outcome = model.Outcome{Ending: model.Faulted, Code: model.CodeLull, Text: err.Error()}
		}
		streams.readOnlyWhatIsThere()
		streams.finish(false)
		streams.link.Post(&pb.Frame{Body: &pb.Frame_Exit{Exit: wire.FromOutcome(outcome)}})
		streams.link.CloseSend()
	}()
	return streams.link.Carry(ctx, call, nil)
}

// Snapshot lists what a task has changed so far. The task is frozen while those files are read.
func (s *Service) Snapshot(r *pb.PeekRequest, call pb.Node_SnapshotServer) error {
	ctx := call.Context()
	in, leave, err := s.enter(ctx, r.GetLeaseId(), r.GetAttempt())
	if err != nil {
		return err
	}
	defer leave()
	packer := in.newPacker(in.runner)
	packer.Appending(in.Job.Workspace.Append)
	err = in.runner.Snapshot(ctx, "", func(change sandbox.Change) error { return packer.Add(change.Entry, change.Open) })
	if _, process, _ := in.parts(); process != in.process { // the files may be the next task's
		err = errNotRunning
	}
	if err != nil {
		packer.Discard()
		return err
	}
	changes, _, release, err := packer.Finish()
	if err != nil {
		return err
	}
	defer s.lend(in.claim, release)()
	err = call.Send(wire.FromOutcome(model.Outcome{Changes: changes}))
	<-ctx.Done()
	return err
}

// forward serves a connection to one of a run's ports.
func (s *Service) forward(call pb.Node_TunnelServer, to *pb.Opening) error {
	ctx, port := call.Context(), int(to.GetPort())
	in, leave, err := s.enter(ctx, to.GetLeaseId(), 1) // a run's claim has one attempt
	if err != nil {
		return err
	}
	defer leave()
	if !slices.Contains(in.Job.Command.Ports, port) {
		return status.Errorf(codes.PermissionDenied, "the run has no --port %d", port)
	}
	patient, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	address, err := in.runner.Listener(port)
	for ; err == nil && !address.IsValid(); address, err = in.runner.Listener(port) {
		if patient.Err() != nil || in.ctx.Err() != nil {
			return fmt.Errorf("the task does not listen on port %d", port)
		}
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	conn, err := in.runner.Dial(patient, address)
	if err != nil {
		return err
	}
	return join(call, conn, in.ctx.Done())
}
