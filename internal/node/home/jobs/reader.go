package jobs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Reader answers the questions about a Queue's jobs that change nothing.
type Reader struct {
	pb.UnimplementedJobsServer // the Queue has the rest
	queue                      *Queue
	digests                    digests
}

// List implements pb.JobsServer.
func (rd *Reader) List(ref *pb.JobRef, stream pb.Jobs_ListServer) error {
	live := rd.queue.LiveRuns() // first, so that one which ends meanwhile is listed twice rather than never
	rd.queue.StoreRuns()
	jobs, err := rd.queue.Store.Jobs()
	arrays := map[model.JobID]bool{} // each stands for its elements
	for _, j := range jobs {
		if elementsOf(j) != nil {
			arrays[j.ID] = true
		}
	}
	for _, j := range append(live, jobs...) {
		if err == nil && !arrays[model.ArrayOf(j.ID)] && authz.MayUseJob(rd.queue.pool.Self(), rpc.Caller(stream.Context()), ref, &j) {
			err = stream.Send(rd.queue.status(j))
		}
	}
	return err
}

// Why implements pb.JobsServer.
func (rd *Reader) Why(ctx context.Context, ref *pb.JobRef) (*pb.WhyReply, error) {
	j, err := rd.queue.authorised(ctx, ref)
	if err != nil {
		return nil, err
	}
	why := rd.why(j)
	return &pb.WhyReply{Summary: wire.Text(why.Summary), TooFew: why.TooFew, Status: rd.queue.detail(rd.queue.status(j), &j), Hosts: wire.Each(why.Hosts, wire.FromHostReason)}, nil
}

func (rd *Reader) why(j store.Job) model.Why {
	if j.State.Final() {
		return model.Why{Summary: "it has ended"}
	}
	if rd.queue.endWaits(j.ID) {
		return model.Why{Summary: "its home has lost touch with its standbys, which may lack its last results; it ends when one of them answers, or is revoked"}
	}
	if j.OnHold {
		return model.Why{Summary: "it is held, and starts no task until `lull start " + string(j.ID) + "`"}
	}
	if elements := rd.queue.liveElements(j); elements != nil {
		next := elements[max(slices.IndexFunc(elements, func(e *job) bool { return len(rd.queue.running(e.ID)) == 0 }), 0)]
		if e, err := rd.queue.Store.Job(next.ID); err == nil {
			why := rd.why(e)
			why.Summary = "for its element " + string(e.ID) + ", " + why.Summary
			return why
		}
	}
	if b, _, err := rd.queue.Store.Spec(j.Key); err == nil && time.Until(beginOf(j, b)) > 0 {
		return model.Why{Summary: "it has a --begin, and starts no task before " + beginOf(j, b).Format("Mon 2 Jan 15:04:05 MST"),
			Hosts: rd.queue.home.Obstacles(rd.queue.decode(j, b))}
	}
	rd.queue.mu.Lock()
	trouble := rd.queue.pending.trouble
	var awaited []model.JobID
	if live := rd.queue.live[j.ID]; live != nil {
		trouble, awaited = cmp.Or(trouble, live.stall), live.awaited
	}
	rd.queue.mu.Unlock()
	why, inCore := rd.queue.home.Why(j.ID)
	if len(why.Hosts) > 0 && len(rd.queue.pool.Peerings()) > 0 {
		if b, _, err := rd.queue.Store.Spec(j.Key); err == nil { // the other reasons hold without it
			why.Hosts = rd.queue.nodes.WithFormerLenders(why.Hosts, new(wire.Steering(b.GetSteering())))
		}
	}
	files, _ := rd.queue.viewTrouble(j.ID, len(rd.queue.running(j.ID)) > 0)
	switch {
	case files != "" && trouble == nil:
		return model.Why{Summary: files}
	case trouble != nil && inCore:
		return model.Why{Summary: "its hosts are keeping results that can't be stored yet: " + trouble.Error()}
	case trouble != nil:
		return model.Why{Summary: "it is stalled: " + trouble.Error()}
	case inCore:
		return why
	}
	if len(awaited) > 0 {
		return model.Why{Summary: "it waits for job " + strings.Join(wire.FromIDs(awaited), ", ") + " to get further; ask `lull why` about that"}
	}
	var unfinished []string
	for _, id := range j.After {
		if rd.queue.find(id) != nil {
			unfinished = append(unfinished, string(id))
		}
	}
	if len(unfinished) == 0 {
		return model.Why{Summary: "its ancestors' outputs are being added to its inputs"}
	}
	return model.Why{Summary: "it waits for job " + strings.Join(unfinished, ", ") + " to end; ask `lull why` about that"}
}

// DescribeJob gives a job's entry in the tree of names, to someone who may use it.
func (rd *Reader) DescribeJob(ctx context.Context, ref *pb.JobRef) (*pb.Named, error) {
	j, err := rd.queue.authorised(ctx, ref)
	if err != nil {
		return nil, err
	}
	return rd.describeJob(j), nil
}

// DescribeJobs gives the entries of all the jobs that someone may use, less services and runs.
func (rd *Reader) DescribeJobs(ctx context.Context, ref *pb.JobRef) (all []*pb.Named, err error) {
	jobs, err := rd.queue.Store.Jobs()
	for _, j := range jobs {
		if !j.Service && !j.Run && authz.MayUseJob(rd.queue.pool.Self(), rpc.Caller(ctx), ref, &j) {
			all = append(all, rd.describeJob(j))
		}
	}
	return all, err
}

func (rd *Reader) describeJob(j store.Job) *pb.Named {
	return &pb.Named{
		Name: model.JobsPrefix + "/" + string(j.ID), Job: string(j.ID), Service: j.Service, State: model.State(rd.queue.status(j).GetState()).String(),
		User: j.User + "@" + j.Owner, Facts: j.Facts, Since: j.Submitted, Note: j.Reason,
	}
}
