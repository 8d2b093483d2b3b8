package delivery

import (
	"time"

	coredelivery "github.com/lullpool/lull/internal/core/delivery"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/pb"
)

// watch keeps listening to a home while it has undelivered jobs of this node's.
// The caller holds mu.
func (t *Tracker) watch(home model.NodeID) {
	if t.watched[home] {
		return
	}
	t.watched[home] = true
	go func() {
		for t.listen(home); t.kickAll(home, false) && t.ctx.Err() == nil; t.listen(home) {
			time.Sleep(coredelivery.RetryPause)
		}
	}()
}

// listen returns when the home can't be heard.
func (t *Tracker) listen(home model.NodeID) {
	stream, err := pb.NewHomeClient(t.Pool.Conn(home, rpc.Control)).Watch(t.ctx, &pb.Empty{})
	if err != nil {
		return
	}
	for first := true; ; first = false {
		news, err := stream.Recv()
		if err != nil {
			return
		}
		if first {
			t.kickAll(home, true)
		}
		t.mu.Lock()
		for _, id := range news.GetJobs() {
			if j := t.jobs[model.JobID(id)]; j != nil && j.Home() == home {
				j.kick()
			}
		}
		t.mu.Unlock()
	}
}

// kickAll reports whether a home has undelivered jobs. While this node is listening to
// it, it kicks them. Otherwise, if there are none, the home is no longer watched.
func (t *Tracker) kickAll(home model.NodeID, listening bool) (some bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.jobs {
		if j.Home() == home && !j.sub.progress.Delivered() {
			some = true
			if listening {
				j.kick()
			}
		}
	}
	t.watched[home] = some || listening
	return some
}
