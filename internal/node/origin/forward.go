package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Forwarder passes a local user's questions and commands on to the home of the job
// that they name, and adds to the answers what the origin knows.
type Forwarder struct {
	pb.UnimplementedJobsServer
	store      *store.Store
	jobs       *jobs.Queue
	pool       *mesh.Node
	names      *names.Service
	deliveries *delivery.Tracker
}

func (f *Forwarder) jobsOn(home model.NodeID) pb.JobsClient {
	return pb.NewJobsClient(f.pool.Conn(home, rpc.Bulk))
}

// Status implements pb.JobsServer.
func (f *Forwarder) Status(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	t, err := f.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	return f.status(ctx, t)
}

func (f *Forwarder) status(ctx context.Context, t target) (*pb.JobStatus, error) {
	st, err := f.jobsOn(t.home).Status(ctx, t.ref)
	if err = f.deliveries.Explain(t.home, err); err != nil && (t.delivery == nil || !errors.Is(err, delivery.ErrAway)) {
		return nil, err
	}
	return f.deliveries.Describe(t.delivery, st, err), nil
}

// Await serves `lull wait`.
func (f *Forwarder) Await(ctx context.Context, r *pb.AwaitRequest) (*pb.JobStatus, error) {
	var st *pb.JobStatus
	patience := time.Duration(r.GetPatience())
	err := f.throughMoves(ctx, r.GetJob(), func(t target, _ func()) (err error) {
		if t.delivery != nil && t.delivery.Delivered() { // then only a retry calls for another pass
			if st, err = f.status(ctx, t); err == nil && st.GetDelivered() && !st.GetAway() && st.GetTrouble() == "" {
				return nil
			}
		}
		if t.delivery != nil {
			if r.GetSoFar() {
				err = t.delivery.AwaitPass(ctx)
			} else {
				err = t.delivery.Await(ctx, patience)
			}
			if err != nil {
				return err
			}
			t.home = t.delivery.Home()
		}
		if st, err = f.status(ctx, t); err == nil && t.delivery == nil && !st.GetDelivered() {
			time.Sleep(min(patience, 100*time.Millisecond))
		}
		return err
	})
	return st, err
}

// List implements pb.JobsServer.
func (f *Forwarder) List(_ *pb.JobRef, stream pb.Jobs_ListServer) error {
	user, err := local.Caller(stream.Context())
	if err != nil {
		return err
	}
	mine, homes := map[string]*delivery.Job{}, map[model.NodeID]error{f.pool.Self().ID: nil}
	for _, job := range f.deliveries.Jobs() {
		if authz.MayUseSubmission(user, job.Actor.UID) {
			mine[string(job.ID)], homes[job.Home()] = job, nil
		}
	}
	list := map[string]*pb.JobStatus{}
	for home := range homes {
		from, err := f.jobsOn(home).List(stream.Context(), &pb.JobRef{User: user.Name, Root: authz.IsRoot(user)})
		homes[home] = f.deliveries.Explain(home, wire.Receive(from, err, func(st *pb.JobStatus) error {
			if job := mine[st.GetId()]; job != nil && job.Home() == home || job == nil && home == f.pool.Self().ID {
				list[st.GetId()] = f.deliveries.Describe(job, st, nil)
			}
			return nil
		}))
	}
	for id, job := range mine {
		if list[id] == nil && homes[job.Home()] != nil {
			list[id] = f.deliveries.Describe(job, nil, homes[job.Home()])
		}
	}
	for _, st := range slices.SortedFunc(maps.Values(list), func(a, b *pb.JobStatus) int { return cmp.Compare(a.GetSubmitted(), b.GetSubmitted()) }) {
		if st.GetService() {
			continue
		}
		if err := stream.Send(st); err != nil {
			return err
		}
	}
	return homes[f.pool.Self().ID]
}

// Tasks implements pb.JobsServer.
func (f *Forwarder) Tasks(r *pb.TasksRequest, stream pb.Jobs_TasksServer) error {
	t, err := f.find(stream.Context(), r.GetJob())
	if err != nil {
		return err
	}
	r.Job = t.ref
	from, err := f.jobsOn(t.home).Tasks(stream.Context(), r)
	return f.deliveries.Explain(t.home, wire.Receive(from, err, stream.Send))
}

// Browse implements pb.JobsServer.
func (f *Forwarder) Browse(ctx context.Context, r *pb.BrowseRequest) (*pb.TaskPage, error) {
	t, err := f.find(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	r.Job = t.ref
	page, err := f.jobsOn(t.home).Browse(ctx, r)
	return page, f.deliveries.Explain(t.home, err)
}

// Timeline implements pb.JobsServer.
func (f *Forwarder) Timeline(ctx context.Context, r *pb.TimelineRequest) (*pb.Lanes, error) {
	t, err := f.find(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	r.Job = t.ref
	lanes, err := f.jobsOn(t.home).Timeline(ctx, r)
	return lanes, f.deliveries.Explain(t.home, err)
}

// movePatience is how long a command that follows a job waits for it to have a home again.
const movePatience = 30 * time.Second

// throughMoves runs a call on a job's home, and again while that is away. The call says when it has heard from the home.
func (f *Forwarder) throughMoves(ctx context.Context, ref *pb.JobRef, call func(t target, heard func()) error) error {
	for since, followed := time.Now(), false; ; time.Sleep(200 * time.Millisecond) {
		t, err := f.find(ctx, ref)
		if err == nil {
			ref = &pb.JobRef{Id: t.ref.GetId()} // a name might come to mean another
			err = f.deliveries.Explain(t.home, call(t, func() { since, followed = time.Now(), true }))
		}
		away := errors.Is(err, delivery.ErrAway) || errors.Is(err, names.ErrAway) || followed && status.Code(err) == codes.NotFound && t.home == ""
		if !away || ctx.Err() != nil || time.Since(since) > movePatience || f.pool.CutOff() != nil {
			return err
		}
	}
}

// Logs implements pb.JobsServer.
func (f *Forwarder) Logs(r *pb.LogsRequest, stream pb.Jobs_LogsServer) error {
	ctx, unplaced := stream.Context(), 0 // the bytes that were passed on since the last place
	call := func(t target, heard func()) error {
		r.Job = t.ref
		repeated := unplaced
		from, err := f.jobsOn(t.home).Logs(ctx, r)
		return wire.Receive(from, err, func(text *pb.Text) error {
			if heard(); text.GetPlace() != nil {
				r.From, unplaced, repeated = text.GetPlace(), 0, 0
				return nil
			}
			skip := min(repeated, len(text.GetData()))
			text.Data, repeated, unplaced = text.GetData()[skip:], repeated-skip, unplaced+len(text.GetData())-skip
			return stream.Send(text)
		})
	}
	t, err := f.find(ctx, r.GetJob())
	if r.GetFollow() && (err != nil || !f.isService(t) && (t.afar || t.delivery != nil || t.home == f.pool.Self().ID)) {
		return f.throughMoves(ctx, r.GetJob(), call)
	} else if err != nil {
		return err
	}
	return f.deliveries.Explain(t.home, call(t, func() {}))
}

// Members implements pb.JobsServer.
func (f *Forwarder) Members(ref *pb.JobRef, stream pb.Jobs_MembersServer) error {
	t, err := f.find(stream.Context(), ref)
	if err != nil {
		return err
	}
	from, err := f.jobsOn(t.home).Members(stream.Context(), t.ref)
	return f.deliveries.Explain(t.home, wire.Receive(from, err, stream.Send))
}

// Why implements pb.JobsServer.
func (f *Forwarder) Why(ctx context.Context, ref *pb.JobRef) (*pb.WhyReply, error) {
	t, err := f.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	why, err := f.jobsOn(t.home).Why(ctx, t.ref)
	if err = f.deliveries.Explain(t.home, err); t.delivery != nil && errors.Is(err, delivery.ErrAway) {
		return &pb.WhyReply{Summary: wire.Text(err.Error()), Status: f.deliveries.Describe(t.delivery, nil, err)}, nil
	} else if err != nil {
		return nil, err
	}
	why.Status = f.deliveries.Describe(t.delivery, cmp.Or(why.GetStatus(), &pb.JobStatus{}), nil)
	return why, nil
}

// Cancel implements pb.JobsServer.
func (f *Forwarder) Cancel(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	return f.change(ctx, ref, pb.JobsClient.Cancel)
}

// Hold implements pb.JobsServer.
func (f *Forwarder) Hold(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	return f.change(ctx, ref, pb.JobsClient.Hold)
}

// Start implements pb.JobsServer.
func (f *Forwarder) Start(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	return f.change(ctx, ref, pb.JobsClient.Start)
}

// Control implements pb.JobsServer.
func (f *Forwarder) Control(ctx context.Context, r *pb.TaskControl) (*pb.Controlled, error) {
	t, err := f.find(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	if t.afar && r.GetRequeue() != nil {
		return nil, fmt.Errorf("job %s was submitted on another node, and its outputs go there; requeue it on that one", t.ref.GetId())
	}
	r.Job = t.ref
	done, err := f.jobsOn(t.home).Control(ctx, r)
	if t.delivery != nil && r.GetRequeue() != nil {
		t.delivery.Kick() // a pass learns of a new round
	}
	return done, f.deliveries.Explain(t.home, err)
}

func (f *Forwarder) change(ctx context.Context, ref *pb.JobRef, call func(pb.JobsClient, context.Context, *pb.JobRef, ...grpc.CallOption) (*pb.JobStatus, error)) (*pb.JobStatus, error) {
	t, err := f.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	st, err := call(f.jobsOn(t.home), ctx, t.ref)
	if err != nil {
		return nil, f.deliveries.Explain(t.home, err)
	}
	return f.deliveries.Describe(t.delivery, st, nil), nil
}

// Steer serves `lull service stop` and `move`.
func (f *Forwarder) Steer(ctx context.Context, r *pb.SteerRequest) (*pb.Named, error) {
	t, err := f.find(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	r.Job = t.ref
	named, err := pb.NewServicesClient(f.pool.Conn(t.home, rpc.Control)).Steer(ctx, r)
	if err == nil && !r.GetMove() && t.delivery != nil { // a stop brings its files back
		err = t.delivery.AwaitPass(ctx)
	}
	return named, f.deliveries.Explain(t.home, err)
}

// Fetch serves `lull fetch`.
func (f *Forwarder) Fetch(ctx context.Context, r *pb.FetchRequest) (*pb.Fetched, error) {
	t, err := f.find(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	user, err := local.Caller(ctx)
	if err != nil {
		return nil, err
	}
	r.Job = t.ref
	reply, err := f.deliveries.Fetch(ctx, r, t.home, t.delivery, user.Actor)
	if err != nil {
		return nil, f.deliveries.Explain(t.home, err)
	}
	reply.Status, err = f.status(ctx, t)
	return reply, err
}
