package home

import (
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/policy"
)

// Event is something that happened to a home.
type Event interface{ event() }

// The events.
type (
	// Tick says that the time that Wake returned has come.
	Tick struct{}
	// Configured brings the owner's choice of when the node's own work leaves it, and
	// the weights for that mapper.
	Configured struct {
		Send    policy.Send
		Weights place.Weights
		Order   []string // of clusters
	}
	// Horizon says whether the pool has other clusters (Wider), and whether this cluster's hosts publish their loads
	// only to its manager (Blind).
	Horizon struct{ Wider, Blind bool }
	// Sighted brings ads that a manager gave.
	Sighted struct{ Ads []model.Ad }
	// Found answers Search.
	Found struct {
		Sighted
		Job        model.JobID
		Room       int // for claims, on those hosts
		Others     []model.HostReason
		RetryAfter time.Duration
	}
	// Abandoned fails a job at once, for a reason that no task could get round.
	Abandoned struct {
		Job    model.JobID
		Reason string
	}
	// Submitted brings a job, which is already stored unless it is attached.
	// Past is what the store knows of a job that has been here before.
	Submitted struct {
		Job      *model.Job
		Past     *Past
		BeginsIn time.Duration // at most Lead
	}
	// Skipped is for a simulation. Its clock has just jumped so far, over a time in which tasks ran and leases were renewed.
	Skipped struct{ Time time.Duration }
	// Cancelled ends a job. A batch first waits for what its running tasks had written, unless that is to be discarded.
	Cancelled struct {
		Job     model.JobID
		Discard bool
	}
	// Withdrawn cancels some tasks of a batch. Those that are running bring back what they have written.
	Withdrawn struct {
		Job   model.JobID
		Tasks []int
	}
	// Reopened brings tasks that had ended, and that the store now has as queued.
	Reopened struct {
		Job   model.JobID
		Tasks []model.TaskRecord // as they were
	}
	// Shared brings what an attempt that goes on has written, once that is here, to be delivered.
	Shared struct {
		Sender
		Changes model.Blob
	}
	// Held stops a job from starting more tasks, or lets it go on.
	Held struct {
		Job model.JobID
		On  bool
	}
	// Tenure says until when the jobs that have copies are surely this home's: those that need one home only, and the others.
	Tenure struct{ Strict, Others model.Time }

	// Copied says that a standby could take a job over, or no longer could.
	Copied struct {
		Job model.JobID
		On  bool
	}

	// Replaced says that a job has another home.
	Replaced struct{ Succession *model.Succession }

	// Interrupted says that an attached job's user has sent it a signal to end, as by Ctrl-C.
	Interrupted struct{ Job model.JobID }
	// Called says that someone waits for a service, or with no Caller that one has stopped waiting.
	Called struct {
		Job    model.JobID
		Caller *model.Caller
	}
	// Steered brings what a service's user wants of it.
	Steered struct {
		Job  model.JobID
		To   Course
		Host string // with Elsewhere, if not any
	}
	// Advertised brings a host's ad.
	Advertised struct{ Ad model.Ad }
	// Vanished says that a host is down, or with ForGood that it left the pool.
	Vanished struct {
		Host    model.NodeID
		Name    string
		ForGood bool
	}
	// Regrouped says that a host is now in another part of the cluster. Its ads no longer come, and its claims go on.
	Regrouped struct{ Host model.NodeID }
	// Absent names a member that is down, in case the view has no ad of it.
	Absent struct {
		Host model.NodeID
		Name string
	}
	// Unreachable says that a message to a host could not be sent.
	Unreachable struct{ Host model.NodeID }
	// Placed answers Place with hosts in order of preference, or with the
	// mapper's failure, which is the job's.
	Placed struct {
		Job     model.JobID
		Hosts   []place.Choice
		After   time.Duration // as in place.Plan
		Failure string
	}
	// Cached says that a host has some contents, having made them.
	Cached struct {
		Host model.NodeID
		Bulk []model.Blob
	}
	// Probed brings a host's answer to a question about a job.
	Probed struct {
		Job *model.Job // nil if the host was asked only for its ad
		Probe
	}
	// Ended says that a job which others may go with has ended, and where it ran.
	Ended struct {
		Job   model.JobID
		Hosts []model.NodeID
	}
	// Reported brings a report from a host.
	Reported struct {
		Host   model.NodeID
		Via    string // its pool, if that is a peer
		Report model.Report
	}
	// Collected answers Collect. With Failed, the host's next renewal brings
	// the outcome again.
	Collected struct {
		Claim   model.ClaimID
		Outcome model.Outcome
		Failed  bool
		Interim bool
	}
	// Saved says that all saves up to this one are on disk.
	Saved struct{ Through uint64 }
)

// Course is where a service is steered.
type Course uint8

// The courses.
const (
	Onward    Course = iota // stay as it is, and call off any move
	Sleep                   // until the next call
	Elsewhere               // to another host
	Away                    // for good
)

// Probe is what a host says when it is asked about a job.
type Probe struct {
	Ad       model.Ad
	Priority float64
	Refusal  model.Refusal // of what its ad can't show
	RTT      time.Duration
}

// HeldGrant is a grant that was given before a restart.
type HeldGrant struct {
	Slots  []model.Slot
	Leases map[model.NodeID]model.Serial
	Left   time.Duration
}

// Past is how far a job had come.
type Past struct {
	Done              Set // tasks in a final state
	Succeeded, Failed int
	Cancelled         int
	Begun             []model.TaskRecord // the other tasks that have a record
	Taken             bool               // it has just come from another home
	Grant             *HeldGrant
}

func (Tick) event()        {}
func (Configured) event()  {}
func (Horizon) event()     {}
func (Sighted) event()     {}
func (Found) event()       {}
func (Submitted) event()   {}
func (Skipped) event()     {}
func (Cancelled) event()   {}
func (Withdrawn) event()   {}
func (Reopened) event()    {}
func (Shared) event()      {}
func (Held) event()        {}
func (Tenure) event()      {}
func (Copied) event()      {}
func (Replaced) event()    {}
func (Interrupted) event() {}
func (Called) event()      {}
func (Steered) event()     {}
func (Advertised) event()  {}
func (Regrouped) event()   {}
func (Vanished) event()    {}
func (Abandoned) event()   {}
func (Absent) event()      {}
func (Unreachable) event() {}
func (Cached) event()      {}
func (Probed) event()      {}
func (Ended) event()       {}
func (Placed) event()      {}
func (Reported) event()    {}
func (Collected) event()   {}
func (Saved) event()       {}

// Effect is something that the driver must do, in order. None waits for a
// save: the home itself holds back what depends on one until it hears Saved.
type Effect interface{ effect() }

// The effects.
type (
	// Send sends an order to a host. It may be lost.
	Send struct {
		Host  model.NodeID
		Job   model.JobID
		Order model.Order
	}
	// Place asks a mapper to choose hosts.
	Place struct {
		Job     *model.Job
		Request *place.Request // with no Seed, and no other job
	}
	// Search asks the manager for hosts. It must be answered, even if that fails.
	Search struct {
		Job    *model.Job
		Claims int
		Wide   bool // the nearest with room won't do
		// PassedOver are hosts not to offer again, and why.
		PassedOver map[model.NodeID]model.Reason
	}
	// SaveFacts stores a job's facts, which a task has changed. Nothing waits for it.
	SaveFacts struct {
		Job   model.JobID
		Facts map[string]string
	}
	// Collect fetches what an outcome left on its host.
	Collect struct {
		Host    model.NodeID
		Job     model.JobID
		Claim   model.ClaimID
		LeaseID model.Serial
		Outcome model.Outcome
		Interim bool // a checkpoint of an attempt that goes on
	}
	// SaveTask stores a task's record. Saves are committed in order.
	SaveTask struct {
		Serial uint64
		Record model.TaskRecord
		More   bool // the next follows at once, and must be in the same commit
	}
	// SaveJob stores a job's final state. Its unfinished tasks are cancelled.
	SaveJob struct {
		Serial uint64
		Job    model.JobID
		State  model.State
		Reason string
	}
	// Answer gives an attached job's client its result. Nothing is saved.
	Answer struct {
		Job     model.JobID
		Host    model.NodeID // empty if no host took it
		Outcome model.Outcome
		Parts   []Part // of a gang, by task; the outcome above is the one that decided
	}
	// Granted answers a grant. Why is about the hosts that are not in it.
	Granted struct {
		Job   model.JobID
		Slots []model.Slot
		Why   model.Why
	}
)

// Part is what came of one task of a gang.
type Part struct {
	Host    model.NodeID
	Outcome model.Outcome
}

func (Send) effect()      {}
func (Search) effect()    {}
func (Place) effect()     {}
func (SaveFacts) effect() {}
func (Collect) effect()   {}
func (SaveTask) effect()  {}
func (SaveJob) effect()   {}
func (Answer) effect()    {}
func (Granted) effect()   {}
