package host

import (
	"github.com/lullpool/lull/internal/core/model"
)

// Event is something that happened to a host.
type Event interface{ event() }

// The events.
type (
	// Tick says that the time that Wake returned has come.
	Tick struct{}
	// Configured brings the owner's settings.
	Configured struct{ Offer model.Offer }
	// Sampled brings the machine's use since the last sample.
	Sampled struct {
		Owner float64 // lent cores that the owner used
		Spare model.Bytes
	}
	// Ordered brings an order from the claim's home. With an Ask, Lacks says
	// what the machine is missing for that job, if anything.
	Ordered struct {
		Order model.Order
		Lacks model.Refusal
	}
	// Prepared answers Prepare, with the refusal if it failed.
	Prepared struct {
		Grant   model.Serial
		Refusal model.Refusal
	}
	// Finished answers Start, once none of the task's processes is left. With a
	// refusal, the claim can run no other.
	Finished struct {
		Grant   model.Serial
		Outcome model.Outcome
		Refusal model.Refusal
	}
	// Expelled ends the claims of one home at once, or of all if none is named.
	Expelled struct {
		Home    model.NodeID
		Refusal model.Refusal
	}
)

func (Tick) event()       {}
func (Configured) event() {}
func (Sampled) event()    {}
func (Ordered) event()    {}
func (Prepared) event()   {}
func (Finished) event()   {}
func (Expelled) event()   {}

// Effect is something that the driver must do, in order. Effects name a claim
// by its grant, which no other claim on this host ever has.
type Effect interface{ effect() }

// The effects.
type (
	// Send sends a report to its claim's home. It may be lost.
	Send struct{ Report model.Report }
	// Publish tells the cluster of a new ad.
	Publish struct{ Ad model.Ad }
	// Prepare stages a claim's inputs and starts its runner.
	Prepare struct {
		Grant model.Serial
		Claim model.ClaimID
		Job   *model.Job
		Size  model.Resources
	}
	// Start runs a task. The runner must kill it at Deadline, unless that is 0.
	Start struct {
		Grant    model.Serial
		Task     model.Assignment
		Deadline model.Time
	}
	// Extend moves the running task's deadline.
	Extend struct {
		Grant    model.Serial
		Deadline model.Time
	}
	// Kill ends the running task.
	Kill struct{ Grant model.Serial }
	// Free undoes Prepare, finished or not. No task is running.
	Free struct{ Grant model.Serial }
	// Discard drops what was kept of a finished attempt.
	Discard struct {
		Grant model.Serial
		N     uint64
	}
)

func (Send) effect()    {}
func (Publish) effect() {}
func (Prepare) effect() {}
func (Start) effect()   {}
func (Extend) effect()  {}
func (Kill) effect()    {}
func (Free) effect()    {}
func (Discard) effect() {}
