package host

import (
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
)

// Event is something that happened to a host.
type Event interface{ event() }

// The events.
type (
	// Tick says that the time that Wake returned has come.
	Tick struct{}
	// Configured brings the owner's settings.
	Configured struct {
		Offer  model.Offer
		Policy policy.Policy
		GPUs   []string // the lent ones, by UUID
		// IdleCgroup says that guests are in an idle cgroup, so the kernel keeps them off the CPU that the owner wants.
		IdleCgroup bool
		Threshold  float64 // in place of load.Threshold
	}
	// Sampled brings the machine's use since the last sample.
	Sampled struct {
		Wall        time.Time // in the owner's zone
		Owner       float64   // lent cores that the owner used
		Saturated   bool      // no core was idle
		Spare, Disk model.Bytes
		Averages    [3]float32
		// The share of the time in which something waited for memory, or for a disk.
		MemoryPressure, IOPressure float64
		DiskContended              bool // the owner is waiting for a disk while guests keep one busy

		Presence  policy.Presence
		OwnerGPUs []string
		Guests    []Usage
		// Again says that the load is the last sample's, and only the rest is new.
		Again bool
	}
	// Skipped is for a simulation. Its clock has just jumped so far, over a time in which tasks ran and leases were renewed.
	Skipped struct{ Time time.Duration }
	// Remembered brings the accounts of an earlier run of the daemon, and their age.
	Remembered struct {
		Accounts []Account
		Age      time.Duration
	}
	// Checkpointed brings a checkpoint of a task that goes on running.
	Checkpointed struct {
		LeaseID model.Serial
		Outcome model.Outcome
	}
	// Unsaved says why the running task has no new checkpoint.
	Unsaved struct {
		LeaseID model.Serial
		Why     string
	}
	// Stated brings facts that a claim's task has set.
	Stated struct {
		LeaseID model.Serial
		Facts   map[string]string
	}
	// Used says that a service is listening, and how many connections it has.
	Used struct {
		LeaseID     model.Serial
		N           uint64 // its attempt
		Connections int
	}
	// Restless says that a running task has asked to be moved.
	Restless struct{ LeaseID model.Serial }
	// Ordered brings an order from the claim's home. With an Ask, Lacks says
	// what the machine is missing for that job, if anything.
	Ordered struct {
		Order model.Order
		Lacks model.Refusal
	}
	// Prepared answers Prepare, with the refusal if it failed.
	Prepared struct {
		LeaseID model.Serial
		Refusal model.Refusal
		Staged  model.Transfer
		Port    int
	}
	// Finished answers Start, once none of the task's processes is left. With a
	// refusal, the claim can run no other.
	Finished struct {
		LeaseID model.Serial
		Outcome model.Outcome
		Refusal model.Refusal
		Staged  model.Transfer // in place of that in Prepared, unless it is zero
	}
	// Expelled evicts the claims of one job or of a home that has left the pool, or all if neither is named.
	Expelled struct {
		Home    model.NodeID
		Job     model.JobID
		Refusal model.Refusal
		Grace   time.Duration // for a checkpoint, if the owner allows that much
	}
)

// Usage is what one claim's task is using.
type Usage struct {
	LeaseID model.Serial
	Cores   float64
	CPU     time.Duration // so far
	Memory  model.Bytes
}

func (Remembered) event()   {}
func (Skipped) event()      {}
func (Used) event()         {}
func (Unsaved) event()      {}
func (Checkpointed) event() {}
func (Stated) event()       {}
func (Restless) event()     {}
func (Tick) event()         {}
func (Configured) event()   {}
func (Sampled) event()      {}
func (Ordered) event()      {}
func (Prepared) event()     {}
func (Finished) event()     {}
func (Expelled) event()     {}

// Effect is something that the driver must do, in order. Effects name a claim
// by its lease ID, which no other claim on this host ever has.
type Effect interface{ effect() }

// The effects.
type (
	// Send sends a report to its claim's home. It may be lost.
	Send struct{ Report model.Report }
	// Publish tells the cluster of a new ad.
	Publish struct{ Ad model.Ad }
	// Prepare stages a claim's inputs and starts its runner.
	Prepare struct {
		LeaseID model.Serial
		Claim   model.ClaimID
		Job     *model.Job
		Size    model.Resources
		Borrows bool // that size from a grant
		GPUs    []string
	}
	// Regroup gives a parallel job's members, before its task starts and when they change.
	Regroup struct {
		LeaseID  model.Serial
		HostList *model.HostList
	}
	// Start runs a task. The runner must kill it at Deadline, unless that is 0.
	Start struct {
		LeaseID  model.Serial
		Task     model.Assignment
		Deadline model.Time
	}
	// Extend moves the running task's deadline.
	Extend struct {
		LeaseID  model.Serial
		Deadline model.Time
	}
	// Freeze stops all work for a claim, staging too, or lets it go on.
	Freeze struct {
		LeaseID model.Serial
		Frozen  bool
	}
	// Warn tells the running task to save its state and leave. A Kill follows if it doesn't.
	Warn struct {
		LeaseID model.Serial
		Grace   time.Duration
	}
	// Kill ends the running task. With Keep, what it has written goes into its outcome.
	Kill struct {
		LeaseID model.Serial
		Keep    bool
	}
	// Rehome says that a claim, and its results, now belong to another home.
	Rehome struct {
		LeaseID model.Serial
		Home    model.NodeID
	}

	// Free undoes Prepare, finished or not. No task is running.
	Free struct{ LeaseID model.Serial }
	// Discard drops what was kept of a finished attempt.
	Discard struct {
		LeaseID model.Serial
		N       uint64
	}
)

func (Send) effect()    {}
func (Publish) effect() {}
func (Prepare) effect() {}
func (Regroup) effect() {}
func (Start) effect()   {}
func (Extend) effect()  {}
func (Freeze) effect()  {}
func (Warn) effect()    {}
func (Kill) effect()    {}
func (Rehome) effect()  {}
func (Free) effect()    {}
func (Discard) effect() {}
