package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/export"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/origin/prepare"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// run is one attached job, from its capture to its delivery. It is that job's home.Keeper.
type run struct {
	*runCall
	ctx      context.Context // ends with this capture
	job      *model.Job
	listed   *jobs.Run // in the history
	snapshot *view.Snapshot
	export   *export.Export        // nil unless its files come on demand
	bulky    map[string]model.Blob // by path, the large files of job.Bulk, if those come on demand
	restless bool                  // earlier captures have changed before a host had them
	copying  sync.Mutex
	copy     atomic.Pointer[view.Snapshot] // for hosts that can't show a view, once one has asked
	merged   [2]pipes.Merger               // the client's outputs, for a gang
	sent     atomic.Int64                  // bytes of files
	failure  string                        // why the task has no exit code of its own

	answer  chan corehome.Answer
	relays  []atomic.Pointer[hostRelay] // for each task, once it has started
	drained chan drain
	lent    atomic.Pointer[runCall] // the last that shared its claim because it was blocked

	mu      sync.Mutex         // taken under the home's lock
	hosts   map[int]model.Peer // by task; a name is as the host gave it, since the view may forget it
	reaches map[model.NodeID]model.Reach
}

// runCall is one call of `lull run`, which may capture its inputs several times.
type runCall struct {
	s           *Origin
	user        local.User
	request     *pb.Request
	client      *local.Replies
	pipes       [3]*os.File // the client's streams
	current     atomic.Pointer[run]
	inside      atomic.Pointer[relay] // in place of that, for `lull exec`
	interrupted atomic.Pointer[interruption]
	neighbours  *model.Streams // the pipes that it is taken to have, if those are not its own
	told        atomic.Bool    // that a host gets only a copy
	over        atomic.Bool

	answers  chan pb.Answer // closed when the client has gone
	declined bool           // a question got no yes; under the terminal's turn
}

// drain is the end of one task's output.
type drain struct {
	task int
	err  error
}

// A run captures its inputs again if one changes before a host has it. In a
// busy directory that could go on for ever, so later captures copy them all.
const (
	plainCaptures = 2
	maxCaptures   = 5
)

// errRecapture says that an input changed before any host had it.
var errRecapture = errors.New("an input keeps changing while it is sent; stop what writes to it, or list it in .lullignore")

// RunStream is the call of a `lull run`. Its context ends when the command has gone.
type RunStream interface {
	Context() context.Context
	Recv() (*pb.RunInput, error)
	Send(*pb.RunOutput) error
}

// Run serves `lull run`.
func (s *Origin) Run(stream RunStream) error {
	ctx := stream.Context()
	user, err := local.Caller(ctx)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	c := &runCall{s: s, user: user, request: first.GetRequest(), client: local.NewReplies(stream.Send), answers: make(chan pb.Answer, 1)}
	if c.pipes, err = local.Pipes(ctx); err != nil {
		return err
	}
	defer pipes.Close(c.pipes[:]...)
	for _, line := range s.Preparer.Warnings(ctx, c.request) {
		c.client.Notice("%s", line)
	}
	go c.forward(stream)
	code, err := c.run(ctx)
	c.over.Store(true)
	pipes.Close(c.pipes[1:]...)
	failure := ""
	if program, ok := errors.AsType[*view.ProgramError](err); ok {
		code = program.Code
	} else if err != nil {
		code, failure = model.CodeLull, err.Error()
	} else if r := c.current.Load(); r != nil {
		failure = r.failure
	}
	if err != nil {
		c.client.Notice("%v", err)
	}
	c.client.Send(&pb.RunOutput{Body: &pb.RunOutput_Exit{Exit: int32(code)}, Failure: strings.ToValidUTF8(failure, "?")})
	return nil
}

func (c *runCall) run(ctx context.Context) (code int, err error) {
	if c.request.GetInside() != nil {
		return c.exec(ctx)
	}
	for captures := 0; ; {
		code, err = c.try(ctx, captures >= plainCaptures)
		if errors.Is(err, errRecapture) {
			captures++
		}
		if captures == maxCaptures || !errors.Is(err, errRecapture) && !errors.Is(err, errPiped) {
			return code, err
		}
	}
}

// Runs returns how many clients are waiting for their runs.
func (s *Origin) Runs() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.runs)
}

// forward passes the client's frames to the tasks' hosts, and its answers to their questions.
func (c *runCall) forward(stream RunStream) {
	defer close(c.answers)
	for {
		in, err := stream.Recv()
		if err != nil {
			return
		}
		if body, is := in.GetBody().(*pb.RunInput_Answer); is {
			c.answered(body.Answer)
		}
		if inside := c.inside.Load(); inside != nil && isForTask(in.GetFrame()) {
			inside.link.Post(in.GetFrame())
		}
		r := c.current.Load()
		if r == nil || !isForTask(in.GetFrame()) {
			continue
		}
		if slices.Contains([]string{"SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"}, in.GetFrame().GetSignal()) {
			c.interrupted.Store(&interruption{unix.SignalNum(in.GetFrame().GetSignal()), time.Now()})
			c.s.Home.Step(corehome.Interrupted{Job: r.job.ID})
		}
		for i := range r.relays {
			if relay := r.relays[i].Load(); relay != nil {
				relay.link.Post(in.GetFrame())
			}
		}
	}
}

func isForTask(f *pb.Frame) bool {
	return f.GetSignal() != "" || f.GetWindow() != nil || f.GetReaderGone() != 0
}

// try prepares the job, and runs it.
func (c *runCall) try(ctx context.Context, restless bool) (code int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	job, snapshot, err := c.s.capture(ctx, c.user, c.request, prepare.Inputs{Sample: wire.Strings(c.request.GetCommand().GetArgv()), Attached: true}, c.client.Progress("reading files"))
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()

	for _, id := range job.Steering.With {
		if hosts, ended := c.s.Jobs.RanOn(id); ended && len(hosts) == 0 {
			return 0, fmt.Errorf("--together-with: job %s never ran, or has another home; use --on, or `lull submit`", id)
		}
	}
	job.Bulk = snapshot.Manifest.Bulk()
	if c.neighbours != nil {
		job.Command.Streams = *c.neighbours
	}
	r := &run{
		runCall: c, ctx: ctx, job: job, snapshot: snapshot, restless: restless, hosts: map[int]model.Peer{}, reaches: map[model.NodeID]model.Reach{},
		answer: make(chan corehome.Answer, 1), relays: make([]atomic.Pointer[hostRelay], job.Tasks), drained: make(chan drain, job.Tasks),
	}
	if err := r.setAside(snapshot); err != nil {
		return 0, err
	}
	if job.Workspace.OnDemand {
		if r.export, err = c.s.newExport(c.user.Actor, &job.Workspace, snapshot.Scope, false); err != nil {
			return 0, err
		}
		defer r.export.Close()
		r.weigh()
	}
	if c.current.Swap(r) == nil {
		r.tell(snapshot)
	}
	if err := r.begin(); err != nil {
		return 0, err
	}
	defer r.end()
	r.listed = c.s.Jobs.BeginRun(job, func() { cancel(errCancelled) })
	var answer corehome.Answer
	defer func() { r.record(answer, code, err) }()
	if err := c.s.Home.Submit(job, nil, 0); err != nil {
		return 0, err
	}
	c.s.Jobs.Follow(job.Steering.With...)
	if answer, err = r.await(); errors.Is(err, errGivenUp) {
		c.client.Notice("%v", err)
		return 128 + int(c.interrupted.Load().signal), nil
	} else if err != nil {
		return 0, err
	}
	return r.finish(answer)
}

var errCancelled = errors.New("the run was stopped by `lull cancel`; no file came back")

// record adds the run to the history.
func (r *run) record(answer corehome.Answer, code int, err error) {
	if errors.Is(err, errRecapture) || errors.Is(err, errPiped) {
		r.s.Jobs.DropRun(r.listed)
		return
	}
	tasks, end := wire.Each(answer.Parts, r.recordOf), store.End{State: model.Succeeded}
	switch {
	case r.ctx.Err() != nil && len(tasks) == 0:
		end.State = model.Cancelled
	case err != nil:
		end = store.End{State: model.Failed, Reason: wire.Text(err.Error())}
	case code != 0:
		end = store.End{State: model.Failed, Reason: wire.Text(cmp.Or(r.failure, answer.Outcome.Text))}
	}
	for _, at := range r.s.Home.Running(r.job.ID) {
		tasks = append(tasks, model.TaskRecord{Task: at.Task, State: model.Cancelled, Tries: 1, Host: at.Host, HostName: at.HostName, Outcome: model.Outcome{
			Ending: model.Evicted, Code: model.CodeLull, Ran: at.For, CPU: at.Using.CPU, PeakMemory: at.Using.Memory}})
	}
	r.s.Jobs.EndRun(r.listed, tasks, end)
}

func (r *run) recordOf(part corehome.Part) model.TaskRecord {
	o := part.Outcome
	record := model.TaskRecord{Job: r.job.ID, Task: o.Task, State: model.Failed, Tries: 1, Host: part.Host, HostName: r.hostOf(o.Task), Outcome: o}
	if o.Success() {
		record.State = model.Succeeded
	}
	return record
}

// Endpoint returns where one of a user's runs is, for a connection to one of its ports.
func (s *Origin) Endpoint(user local.User, id model.JobID) (*pb.Endpoint, error) {
	s.mu.Lock()
	r := s.runs[id]
	s.mu.Unlock()
	for _, at := range s.Home.Running(id) {
		if r != nil && r.user.UID == user.UID && at.Task == 0 {
			return &pb.Endpoint{Job: string(id), Host: string(at.Host), HostName: at.HostName, LeaseId: uint64(at.LeaseID)}, nil
		}
	}
	return nil, errors.New("the task is not running")
}

func (r *run) begin() error {
	if err := r.s.Home.Keep(r.job.ID, r); err != nil {
		return err
	}
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	r.s.runs[r.job.ID] = r
	return nil
}

func (r *run) end() {
	r.s.Home.Step(corehome.Cancelled{Job: r.job.ID})
	r.s.Home.Forget(r.job.ID)
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	delete(r.s.runs, r.job.ID)
}

// finish tells the client how the job ended, delivers its files, and returns the command's exit code.
func (r *run) finish(answer corehome.Answer) (code int, err error) {
	outcome := &answer.Outcome
	pipes.Close(r.pipes[1:]...) // the client shows no more notices until it has written all the output
	if outcome.Text != "" {
		r.client.Notice("%s", outcome.Text)
	}
	if r.job.Tasks > 1 && outcome.Code != 0 && outcome.Ending <= model.TimedOut {
		r.client.Notice("the gang was stopped, as its task on %s ended with code %d", r.hostOf(outcome.Task), outcome.Code)
	}
	if outcome.Code == model.CodeLull && outcome.Ending != model.Exited {
		r.failure = cmp.Or(outcome.Text, "the task was "+outcome.Ending.String())
	}
	missing := false
	if r.snapshot.Product.Path == "" {
		missing, err = r.deliver(answer.Parts)
	} else if len(answer.Parts) > 0 {
		err = r.keepProduct(outcome)
	}
	r.tellDropped(answer.Parts)
	r.tellWithheld(answer.Parts, outcome.Ending == model.Exited && outcome.Code != 0 || r.request.GetVerbose())
	if missing && outcome.Code == 0 {
		r.failure = fmt.Sprintf("some writes of job %s were held, or put beside your versions", r.job.ID)
		return model.CodeLull, err
	}
	return outcome.Code, err
}
