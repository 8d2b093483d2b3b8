package origin

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/node/origin/prepare"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// offer is a job's files, while its home fetches them.
type offer struct {
	home     model.NodeID
	record   *pb.Submission
	snapshot *view.Snapshot
	items    model.Blob
	cache    *cas.Cache
	progress cas.Progress
}

func (o *offer) Open(hash model.Hash) (io.ReadSeekCloser, error) {
	if hash == o.items.Hash {
		return o.cache.Open(hash)
	}
	return o.snapshot.Open(hash)
}

// Offered returns what a home may fetch of a job that is being submitted, or nil.
func (s *Origin) Offered(home model.NodeID, id model.JobID) (cas.Source, cas.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o := s.offers[id]; o != nil && o.home == home {
		return o, o.progress
	}
	return nil, nil
}

// submission is one call of `lull submit`.
type submission struct {
	*Origin
	*pb.BatchRequest
	user   local.User
	client *local.Replies
	home   model.NodeID
	items  model.Blob
}

// Submit serves `lull submit`. It returns once the job is on its home's disk.
func (s *Origin) Submit(stream pb.Work_SubmitServer) error {
	ctx := stream.Context()
	user, err := local.Caller(ctx)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	sub := &submission{Origin: s, BatchRequest: first.GetRequest(), user: user, client: local.NewReplies(stream.Send)}
	if sub.GetBatch() == nil || sub.GetRequest() == nil {
		return errors.New("the request has no job")
	}
	if t, err := s.Forwarder.findHere(ctx, &pb.JobRef{Id: sub.GetRequest().GetId()}); err == nil && t.ref.GetId() == sub.GetRequest().GetId() {
		_, err = s.Forwarder.jobsOn(t.home).Status(ctx, t.ref) // submitted before
		return s.Deliveries.Explain(t.home, err)
	}
	for _, line := range s.Preparer.Warnings(ctx, sub.GetRequest()) {
		sub.client.Notice("%s", line)
	}
	done, err := sub.joinNamesakes(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := sub.chooseHome(ctx); err != nil {
		return err
	}
	if sub.GetRequest().GetService() != nil {
		if err := s.Names.CheckFree(ctx, sub.Batch.GetName(), sub.home); err != nil {
			return err
		}
	}
	var release func()
	sub.items, release, err = s.Cache.PutPinned(io.LimitReader(&itemReader{stream: stream}, int64(model.MaxItems)+1))
	defer release()
	if err != nil {
		return sub.refused(err.Error())
	}
	for try := 1; ; try++ {
		if again, err := sub.handOver(ctx, try == 1); err == nil {
			break
		} else if !again || try == 3 {
			return err
		}
	}
	if !sub.Batch.GetAwaited() {
		sub.advise(ctx)
	}
	return nil
}

type itemReader struct {
	stream pb.Work_SubmitServer
	rest   []byte
}

func (r *itemReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		in, err := r.stream.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = in.GetItems()
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// chooseHome also resolves the job's ancestors, whose home it must share.
func (s *submission) chooseHome(ctx context.Context) error {
	for i, word := range s.Batch.After {
		t, err := s.Forwarder.findHere(ctx, &pb.JobRef{Id: word})
		switch {
		case err != nil:
			return fmt.Errorf("--after: %w", err)
		case s.home != "" && s.home != t.home:
			return errors.New("--after: those jobs have different homes; submit jobs that depend on each other with the same --home")
		}
		s.Batch.After[i], s.home = t.ref.GetId(), t.home
	}
	// Only a job's home knows where it is running, so one that goes with it shares that too.
	for _, word := range s.GetRequest().GetSteering().GetWith() {
		if t, err := s.Forwarder.findHere(ctx, &pb.JobRef{Id: word}); err == nil && s.home != "" && s.home != t.home {
			return errors.New("--together-with: those jobs have different homes; submit them with the same --home")
		} else if err == nil {
			s.home = t.home
		}
	}
	name := s.GetHome()
	if name == "" && s.home == "" {
		name = s.Preparer.Settings.Fresh().Jobs.Home
		if err := s.Preparer.Settings.Err(); err != nil && !s.Batch.GetFinally() {
			s.client.Notice("%v", err)
		}
	}
	if name == "" {
		if s.home == "" {
			s.home = s.Pool.Self().ID
		}
		return nil
	}
	ad, err := s.Nodes.Named(ctx, name)
	if err != nil {
		return fmt.Errorf("the job's home: %w", err)
	} else if s.home != "" && s.home != ad.Node {
		return fmt.Errorf("a job must have the same home as those that it waits for or goes with, and theirs is not %s; leave --home out", name)
	}
	s.home = ad.Node
	return nil
}

func (s *submission) capture(ctx context.Context) (*model.Job, *view.Snapshot, error) {
	r, sample := s.GetRequest(), wire.Strings(s.GetSample())
	if len(sample) == 0 {
		sample = wire.Strings(r.GetCommand().GetArgv())
	}
	capture := func() (*model.Job, *view.Snapshot, error) {
		return s.Origin.capture(ctx, s.user, r, prepare.Inputs{Sample: sample, Named: wire.Strings(s.GetNamed())}, s.client.Progress("reading files"))
	}
	job, snapshot, err := capture()
	if _, missing := errors.AsType[*view.ProgramError](err); missing && len(s.GetBatch().GetAfter()) > 0 {
		sample[0] = "/bin/sh" // an ancestor may be about to build it
		job, snapshot, err = capture()
	}
	if err != nil {
		return nil, nil, err
	}
	if argv := job.Command.Argv; job.Command.HasItems() && strings.Contains(argv[0], model.Placeholder) {
		job.Workspace.Program = "" // each task has its own
	}
	job.Once = s.GetOnce()
	if job.Workspace.Append, err = deliver.AppendPaths(s.user.Actor, job.Workspace.Dir, wire.Strings(s.GetAppend())); err == nil {
		err = s.checkCheckpoint(job)
	}
	if err != nil {
		snapshot.Close()
		return nil, nil, err
	}
	return job, snapshot, nil
}

// captureAfter captures a job's inputs with its ancestors' outputs so far, and records in the batch which those were.
func (s *submission) captureAfter(ctx context.Context) (*model.Job, *view.Snapshot, error) {
	if after := s.Batch.GetAfter(); !s.Deliveries.HaveDelivered(after) {
		s.Batch.Delivered, s.Batch.Appended = nil, nil
		job, snapshot, err := s.capture(ctx)
		if err != nil || !s.Deliveries.HaveDelivered(after) {
			return job, snapshot, err
		}
		snapshot.Close() // a delivery began meanwhile
	}
	ancestors, err := s.Deliveries.PauseAncestors(ctx, s.Batch.GetAfter())
	if err != nil {
		return nil, nil, err
	}
	defer ancestors.Resume()
	s.Batch.Delivered, s.Batch.Appended = ancestors.Delivered(), nil
	job, snapshot, err := s.capture(ctx)
	if err != nil || len(ancestors) == 0 || job.Workspace.Live {
		return job, snapshot, err
	}
	if err := ancestors.AddOutputs(ctx, snapshot, s.client.Progress("reading files")); err != nil {
		snapshot.Close()
		return nil, nil, fmt.Errorf("--after: can't take those jobs' outputs: %s", delivery.Message(s.Deliveries.Explain(s.home, err)))
	}
	job.Workspace.Inputs, job.Workspace.InputBytes = snapshot.Workspace.Inputs, snapshot.Workspace.InputBytes
	return job, snapshot, nil
}

// checkCheckpoint refuses now a checkpoint that could never be kept.
func (s *submission) checkCheckpoint(job *model.Job) error {
	path := job.Command.Checkpoint.Path
	if path == "" {
		return nil
	}
	if err := deliver.Check(job.Workspace, model.Manifest{Entries: []model.Entry{{Path: path, Kind: model.Dir, Mode: 0o755}}}); err == nil {
		return nil
	} else if job.Service.Enabled() {
		return fmt.Errorf("--state %s would never reach the service's home, as it is ignored, in a --mount or --cache, or behind a link; choose a path in the working directory, or add --out for it", path)
	}
	return fmt.Errorf("--checkpoint %s would never reach the job's home, as it is ignored, or in a --mount or --cache; choose a path in the working directory", path)
}

// refused words a failure to hand the job over.
func (s *submission) refused(why string) error {
	if s.GetRequest().GetService() != nil {
		return fmt.Errorf("%s was not added: %s", s.Batch.GetName(), why)
	}
	return fmt.Errorf("the job was not accepted: %s", why)
}

// handOver captures the job and gives it to its home. again says that an input
// changed meanwhile.
func (s *submission) handOver(ctx context.Context, first bool) (again bool, err error) {
	job, snapshot, err := s.captureAfter(ctx)
	if err != nil {
		return false, err
	}
	defer snapshot.Close()
	for _, notice := range snapshot.Notices {
		if first {
			s.client.Notice("%s", notice)
		}
	}
	// The origin's record comes first: a job that the home has must have somewhere to deliver.
	record, when := s.complete(job, snapshot), store.Synced
	if s.home == s.Pool.Self().ID { // the job follows it into the same store
		when = store.WithNext
	}
	if err := s.Store.PutSubmission(record, s.requested(job), when); err != nil {
		return false, s.refused(err.Error())
	}
	if err := s.offer(ctx, record, snapshot, func() { s.Deliveries.Track(record) }); err != nil {
		return s.withdraw(record) && snapshot.Changed(), s.refused(delivery.Message(s.Deliveries.Explain(s.home, err)))
	}
	return false, nil
}

// complete puts a captured job in the batch, and returns the origin's record of it.
func (s *submission) complete(job *model.Job, snapshot *view.Snapshot) *pb.Submission {
	b := s.Batch
	job.Workspace.InTurn = job.Workspace.Live && b.GetLimit() == 1
	b.Job, b.Items, b.Merges = wire.FromJob(job), wire.FromBlob(s.items), job.Merges()
	b.Tasks = max(b.GetTasks(), uint32(job.Tasks))
	b.Job.Name, b.Steering = b.GetName(), wire.FromSteering(&job.Steering)
	record := s.recordOf(b, s.user, s.home, snapshot.Since)
	b.Secret = make([]byte, ed25519.SeedSize)
	rand.Read(b.Secret)
	record.Scope, record.Key = fromScope(&snapshot.Scope), wire.JobKey(b.Secret)
	return record
}

// requested returns what is stored of the request, for a retry. A service has none.
func (s *submission) requested(job *model.Job) *pb.BatchRequest {
	if job.Service.Enabled() {
		return nil
	}
	r := proto.CloneOf(s.BatchRequest)
	r.Batch.Job, r.Batch.Revision, r.Batch.Secret, r.Request.Command.Ulimits = nil, nil, nil, job.Command.Ulimits
	r.Batch.Awaited = false
	return r
}

// offer has the home accept the batch, and lets it fetch the files meanwhile. accepted is called before the offer ends, so that the node never looks idle.
func (s *submission) offer(ctx context.Context, record *pb.Submission, snapshot *view.Snapshot, accepted func()) error {
	id := model.JobID(record.GetId())
	s.mu.Lock()
	s.offers[id] = &offer{s.home, proto.CloneOf(record), snapshot, s.items, s.Cache, s.client.Progress("storing files")}
	s.mu.Unlock()
	_, err := pb.NewHomeClient(s.Pool.Conn(s.home, rpc.Bulk)).Accept(ctx, s.Batch)
	if err == nil {
		accepted()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.offers, id)
	return err
}

// recordOf returns what the origin stores of a job whose inputs were captured at since.
func (s *Origin) recordOf(b *pb.Batch, user local.User, home model.NodeID, since time.Time) *pb.Submission {
	job := b.GetJob()
	ws := proto.CloneOf(job.GetWorkspace())
	if ws != nil {
		ws.Outline = nil // it is most of a job's size, and only hosts read it
	}
	return &pb.Submission{
		Id: job.GetId(), Home: string(home), User: user.Name, Uid: user.UID, Gid: user.GID, Groups: user.Groups,
		Job:   &pb.Job{Workspace: ws, Command: &pb.Command{Checkpoint: job.GetCommand().GetCheckpoint()}},
		Since: since.UnixNano(), Merges: b.GetMerges(),
		Status: &pb.JobStatus{
			Id: job.GetId(), Name: b.GetName(), User: user.Name, Title: b.GetTitle(), Dir: wire.Text(string(job.GetWorkspace().GetDir())),
			Tasks: b.GetTasks(), After: b.GetAfter(), Submitted: time.Now().UnixNano(), Round: 1, Home: s.Nodes.Name(home),
			Service: job.GetService() != nil,
		},
	}
}

// A home that doesn't answer a withdrawal is asked again so often, for so long.
const (
	withdrawalPause = 2 * time.Second
	withdrawalLife  = 15 * time.Minute
)

// withdraw undoes a handover that failed, in case only its answer was lost. It reports whether the
// home has heard. Until then the ID must not be used again, as the request may yet arrive.
func (s *Origin) withdraw(record *pb.Submission) (heard bool) {
	home, ref := model.NodeID(record.GetHome()), &pb.JobRef{Id: record.GetId(), User: record.GetUser(), Force: true}
	tell := func(patience time.Duration) bool {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		_, err := s.Forwarder.jobsOn(home).Remove(ctx, ref)
		return status.Code(err) != codes.Unavailable && status.Code(err) != codes.DeadlineExceeded
	}
	heard = tell(time.Second)
	if err := s.Store.RemoveSubmission(model.JobID(ref.GetId())); err != nil {
		s.Log.Warn("could not forget a job that was not accepted", "job", ref.GetId(), "error", err)
	}
	if !heard {
		go func() {
			for began := time.Now(); time.Since(began) < withdrawalLife && s.ctx.Err() == nil; time.Sleep(withdrawalPause) {
				if s.submitted(model.JobID(ref.GetId())) != nil || tell(withdrawalLife) {
					return
				}
			}
		}()
	}
	return heard
}
