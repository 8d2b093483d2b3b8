package origin

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Attach serves a host that has an attached task's streams.
func (s *Origin) Attach(call pb.Node_AttachServer) error {
	host := rpc.Caller(call.Context())
	header := func(name string) string {
		return strings.Join(metadata.ValueFromIncomingContext(call.Context(), name), "")
	}
	job := model.JobID(header(wire.JobHeader))
	task, _ := strconv.Atoi(header(wire.TaskHeader)) // none is the first
	// A host that fails to start the task hangs up before its first frame, and
	// the next host takes its place.
	frame, err := call.Recv()
	if err != nil {
		return err
	}
	run := s.entrusted(host, job, task)
	if run == nil {
		return status.Error(codes.PermissionDenied, "that task is not this host's")
	}
	if r := run.newRelay(run.ctx); run.relays[task].CompareAndSwap(nil, &hostRelay{r, host.ID}) {
		run.startRelay(r, host, task)
	} else {
		r.link.Close(nil)
	}
	r := run.relays[task].Load()
	if r.host != host.ID {
		return status.Error(codes.PermissionDenied, "that task is not this host's")
	}
	err = r.link.Carry(call.Context(), call, frame) // the end of the run kills the task
	if status.Code(err) == codes.ResourceExhausted {
		r.link.Close(err)
	} else if err != nil {
		go s.awaitReturn(r)
	}
	return err
}

// hostRelay is the relay of one of a run's tasks.
type hostRelay struct {
	*relay
	host model.NodeID
}

func (r *run) startRelay(relay *relay, host model.Peer, task int) {
	if r.request.GetVerbose() {
		r.client.Notice("running on %s: %s", host.Name, r.s.Home.Explain(r.job.ID, host.ID))
	}
	if self := r.s.Pool.Self().ID; len(r.job.Command.Ports) > 0 && host.ID == self {
		relay.here = slices.ContainsFunc(r.s.Home.Ads(), func(ad model.Ad) bool { return ad.Node == self && ad.NetworkFor(r.job, true) == model.HostNetwork })
	}
	var shared []*pipes.Lines
	for i := range relay.outputs {
		if r.job.Tasks > 1 {
			shared = append(shared, r.merged[i].Lines(r.pipes[1+i]))
			relay.outputs[i] = shared[i]
		}
	}
	go func() {
		_, err := relay.fromHost(!r.job.Command.Streams.NoInput && task == 0)
		relay.link.Close(err)
		for _, lines := range shared {
			lines.Flush()
		}
		r.drained <- drain{task, err}
	}()
}

// awaitReturn ends a relay whose call has broken, once its host is sure not to make another: its daemon
// is gone, or has been in reach for long enough to have called, or it has stopped the task by now.
func (s *Origin) awaitReturn(r *hostRelay) {
	const callsWithin = 2 * model.Lease
	var inReach time.Time
	for pause := 10 * time.Millisecond; r.link.Broken() > 0; pause = min(2*pause, time.Second) {
		_, err := pb.NewNodeClient(s.Pool.Conn(r.host, rpc.Control)).Peek(r.link.Context(), &pb.PeekRequest{})
		if err != nil || inReach.IsZero() {
			inReach = time.Now()
		}
		if broken := r.link.Broken(); broken > 0 && (rpc.Refused(err) || time.Since(inReach) > callsWithin || broken > model.Lease+model.Absence) {
			r.link.Close(errors.New("the host is gone"))
		}
		time.Sleep(pause)
	}
}

// entrusted returns the run of which a host has that task, or nil.
func (s *Origin) entrusted(host model.Peer, job model.JobID, task int) *run {
	s.mu.Lock()
	r := s.runs[job]
	s.mu.Unlock()
	if r == nil {
		return nil
	}
	// If the task has ended by now, its answer has already named the host.
	sent := s.Home.Entrusts(host.ID, job, task)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !sent && r.hosts[task].ID != host.ID {
		return nil
	}
	r.hosts[task] = host
	return r
}
