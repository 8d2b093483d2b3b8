package origin

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/sensor"
)

// A stage of a pipeline shares the claim of the run next to it, which can't end without it. Hosts tell that from their
// pipes. With local stages between two runs, those are found here, and the run is submitted again as if they were not there.

// errPiped says that a run is to be submitted again, with its neighbours.
var errPiped = errors.New("it is part of a pipeline")

// plumbing is which pipes lead to which, through some process's stdin and stdout.
type plumbing struct {
	mu     sync.Mutex
	readAt time.Time
	next   map[uint64][]uint64
}

// leads reports whether what is written to one pipe can come out of another.
func (p *plumbing) leads(from, to uint64) bool {
	if from == 0 || to == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) > time.Second {
		p.next, p.readAt = sensor.Filters(), time.Now()
	}
	seen := map[uint64]bool{from: true}
	for ahead := []uint64{from}; len(ahead) > 0; ahead = ahead[1:] {
		for _, next := range p.next[ahead[0]] {
			if !seen[next] {
				seen[next], ahead = true, append(ahead, next)
			}
		}
	}
	return seen[to]
}

// joinPipeline withdraws a waiting run if it is up or down a pipeline from one that has started, and reports whether it did.
func (r *run) joinPipeline() bool {
	own := r.request.GetCommand().GetStreams()
	r.s.mu.Lock()
	others := slices.Collect(maps.Values(r.s.runs))
	r.s.mu.Unlock()
	streams := r.job.Command.Streams
	for _, other := range others {
		its, taken := other.request.GetCommand().GetStreams(), &other.job.Command.Streams
		switch {
		case other.user.UID != r.user.UID || !other.started():
		case its.GetInPipe() == own.GetInPipe() && its.GetOutPipe() == own.GetOutPipe(): // side by side, as under make
		case r.job.Command.Streams.Feeds(taken) || taken.Feeds(&r.job.Command.Streams):
			return false
		case r.s.plumbing.leads(its.GetOutPipe(), own.GetInPipe()):
			streams.InPipe = taken.OutPipe
		case r.s.plumbing.leads(own.GetOutPipe(), its.GetInPipe()):
			streams.OutPipe = taken.InPipe
		}
	}
	if streams == r.job.Command.Streams && r.neighbours == nil {
		if i := slices.IndexFunc(others, r.borrow); i >= 0 {
			streams.InPipe = others[i].job.Command.Streams.OutPipe
		}
	}
	if streams == r.job.Command.Streams || !r.s.Home.Withdraw(r.job.ID) {
		return false
	}
	r.neighbours = &streams
	return true
}

// borrow reports whether a run may share the claim of one whose output nobody reads. The reader may be waiting for this run,
// as with tee and paste. The blocked one uses no CPU, so it can make room for one other at a time.
func (r *run) borrow(other *run) bool {
	relay, last := other.relays[0].Load(), other.lent.Load()
	if relay == nil || other.user.UID != r.user.UID || other.job.Command.Streams.OutPipe == 0 || last != nil && !last.over.Load() {
		return false
	}
	since := relay.writing.Load()
	return since != 0 && time.Since(time.Unix(0, since)) > time.Second && other.lent.CompareAndSwap(last, r.runCall)
}
