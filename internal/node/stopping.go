package node

import (
	"context"
	"os"
	"runtime"
	"slices"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
)

const (
	// lastGrace is what tasks get for a checkpoint when the node goes down.
	lastGrace = 5 * time.Second
	// closePatience is how long a node that has stopped may take to tidy up.
	closePatience = 10 * time.Second
)

// close gives up on a part that won't end. That is no worse than a crash, after which the next start tidies up.
func (n *node) close() {
	if stacks := within(closePatience, n.closeParts); stacks != nil {
		n.log.Warn("gave up waiting for its parts to end; what they were doing follows", "after", closePatience)
		_, _ = os.Stderr.Write(stacks) // as a crash would
	}
}

// within runs work for at most that long, and returns all goroutines' stacks if it has not ended.
func within(patience time.Duration, work func()) (stacks []byte) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return nil
	case <-time.After(patience):
		stacks = make([]byte, 256<<10)
		return stacks[:runtime.Stack(stacks, true)]
	}
}

func (n *node) closeParts() {
	_ = n.metrics.Listen("") // closing can't fail
	if n.origin != nil {
		n.origin.Deliveries.Wait()
		n.jobs.StoreRuns()
	}
	if n.upkeep.Store != nil {
		defer n.upkeep.Store.Close()
	}
	if n.pool != nil {
		if err := n.pool.Close(); err != nil {
			n.log.Warn("could not say goodbye to the pool", "error", err)
		}
	}
	if n.cache != nil {
		defer n.cache.Close()
	}
	if n.sandbox != nil {
		if err := n.sandbox.Close(); err != nil {
			n.log.Warn("could not clean up after guests", "error", err)
		}
	}
}

// stopGuests evicts the guests, and gives their homes a moment to hear of it.
func (n *node) stopGuests() {
	defer n.owner.SaveUsage()
	patience := 2 * time.Second
	if guests, _ := n.host.Guests(); slices.ContainsFunc(guests, func(g corehost.Guest) bool { return g.Job.Command.Checkpoint.Enabled() || g.Job.Service.Enabled() }) {
		patience += 2 * lastGrace
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	n.host.Expel("", "was shut down", lastGrace)
	if err := n.host.Drain(ctx); err != nil {
		n.log.Warn("some homes did not acknowledge their tasks")
	}
}
