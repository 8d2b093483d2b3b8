package jobs

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Services is the jobs of a Queue that are services: it wakes, stops and moves them, and has their names.
type Services struct {
	pb.UnimplementedServicesServer
	queue *Queue
	tree  NameTree
	named map[string]*job // under the Queue's mu

	open    context.Context // ends with Close
	close   context.CancelFunc
	calling sync.RWMutex // is read-locked by the calls that may start an instance
}

var errClosed = status.Error(codes.Unavailable, "the service's home is shutting down")

// starting makes a call that may start an instance. Close ends it.
func (s *Services) starting(ctx context.Context, call func(context.Context) error) error {
	s.calling.RLock()
	defer s.calling.RUnlock()
	if s.open.Err() != nil {
		return errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	err := call(ctx)
	if err != nil && s.open.Err() != nil {
		return errClosed
	}
	return err
}

// Close stops the services that this node is still the home of, and starts no more. Their hosts would
// kill them once it has gone, and could give their files back only if both still spoke one protocol.
// It returns the names of those whose state has not come by the end of ctx.
func (s *Services) Close(ctx context.Context) (unsaved []string) {
	s.close()
	s.calling.Lock()
	defer s.calling.Unlock()
	s.queue.mu.Lock()
	named := maps.Clone(s.named)
	s.queue.mu.Unlock()
	var (
		stopping sync.WaitGroup
		mu       sync.Mutex
	)
	for name, j := range named {
		if s.queue.home.ServiceState(j.ID).Suspended { // its hosts may obey another home
			continue
		}
		stopping.Go(func() {
			if s.queue.home.Stop(ctx, j.ID) != nil && ctx.Err() != nil { // otherwise it was removed
				mu.Lock()
				defer mu.Unlock()
				unsaved = append(unsaved, name)
			}
		})
	}
	stopping.Wait()
	return unsaved
}

// wanted returns the most that a service asks for.
func wanted(spec *model.Job) model.Resources {
	top, least := spec.Service.Wanted, &spec.Needs
	return model.Resources{CPUs: max(top.CPUs, least.CPUs), Memory: max(top.Memory, least.Memory), GPUs: max(top.GPUs, least.GPUs)}
}

// current returns a service as the core has it, under its present name.
func (s *Services) current(j *job) (*model.Job, error) {
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	if j.spec == nil {
		return nil, fmt.Errorf("%s is stalled on its home: %w", j.Name, j.stall)
	}
	spec := *j.spec
	spec.Name = j.Name
	return &spec, nil
}

// Wake implements pb.ServicesServer.
func (s *Services) Wake(ctx context.Context, call *pb.Call) (*pb.Endpoint, error) {
	j := s.find(call.GetName())
	if j == nil {
		return nil, status.Errorf(codes.NotFound, "there is no service %s", wire.Text(call.GetName()))
	}
	spec, err := s.current(j)
	if err != nil {
		return nil, err
	}
	caller := &model.Caller{Peer: rpc.Caller(ctx), User: wire.Text(call.GetUser()), Hints: wire.Texts(call.GetHints())}
	if !spec.Service.Allows(caller) {
		return nil, wire.NotAllowed(spec.Name, caller)
	}
	var at corehome.Instance
	err = s.starting(ctx, func(ctx context.Context) (err error) {
		at, err = s.queue.home.Wake(ctx, spec, caller, func(at *corehome.Instance) bool {
			return string(at.Host) == call.GetStaleHost() && uint64(at.LeaseID) == call.GetStale()
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return &pb.Endpoint{
		Job: string(j.ID), Host: string(at.Host), HostName: at.HostName, LeaseId: uint64(at.LeaseID), Granted: wire.FromResources(at.Size), Wanted: wire.FromResources(wanted(spec))}, nil
}

// publish has a stopped service's origin deliver what it has written.
func (s *Services) publish(j *job, ws *model.Workspace) error {
	heldOf := func(changes model.Blob) []model.HeldWrite { return s.queue.Contents.HeldWrites(ws, changes) }
	if err := s.queue.Store.Publish(j.Key, heldOf); err != nil {
		return fmt.Errorf("the service is stopped, and its files are on its home, but they can't be sent on: %w", err)
	}
	s.queue.mu.Lock()
	defer s.queue.mu.Unlock()
	s.queue.feed.announce(j.Origin, j.ID)
	return nil
}

// Steer implements pb.ServicesServer.
func (s *Services) Steer(ctx context.Context, r *pb.SteerRequest) (*pb.Named, error) {
	stored, err := s.queue.authorised(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	j := s.queue.find(stored.ID)
	if j == nil || !j.Service {
		return nil, fmt.Errorf("job %s is not a service, or has been removed; `lull service ls` lists them", stored.ID)
	}
	spec, err := s.current(j)
	move := func(ctx context.Context) error { return s.queue.home.Move(ctx, spec, r.GetTo()) }
	switch {
	case err != nil:
	case !r.GetMove():
		if err = s.queue.home.Stop(ctx, j.ID); err == nil {
			err = s.publish(j, &spec.Workspace)
		}
	case r.GetTo() == "":
		err = s.starting(ctx, move)
	default:
		if err = s.queue.nodes.CheckNames(ctx, []string{r.GetTo()}); err == nil {
			err = s.starting(ctx, move)
		}
	}
	if err != nil {
		return nil, err
	}
	return s.describe(j, &model.Caller{Peer: rpc.Caller(ctx), User: r.GetJob().GetUser()}), nil
}
