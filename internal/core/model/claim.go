package model

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// The timing of leases. A host asks for renewal every Renewal and counts Lease
// from asking. The home counts from hearing the request and adds Margin, which
// covers clocks that run at different rates and the time that killing takes.
const (
	Renewal = 3 * time.Second
	Lease   = 15 * time.Second
	Margin  = 3 * time.Second
	// Orphaned is how long tasks and their results outlive a lapsed lease.
	Orphaned = 24 * time.Hour
	// Absence is the same for an attached task, whose user waits for it: they or its host may sleep, or lose the network.
	Absence = 15 * time.Minute
)

// MaxAttempts is how many attempts one claim may hold. It stops a claim whose
// results the home can't store.
const MaxAttempts = 512

// Serial numbers what one node makes. It grows across restarts too, since its
// high bits are the node's durable count of starts.
type Serial uint64

const serialBits = 40

// FirstSerial returns where a node's serials begin after that many starts.
func FirstSerial(starts uint32) Serial { return Serial(starts) << serialBits }

// Next advances s and returns it.
func (s *Serial) Next() Serial { *s++; return *s }

// Start returns the count of starts in s.
func (s Serial) Start() uint32 { return uint32(s >> serialBits) }

// ClaimID names a claim: a lease on a share of one host, for one job.
type ClaimID struct {
	Home   NodeID
	Serial Serial
}

// AttemptID names the Nth task that was sent through a claim.
type AttemptID struct {
	Claim ClaimID
	N     uint64
}

// Assignment is one attempt at one task.
type Assignment struct {
	N    uint64
	Task int    // its position in the job, from 0
	Try  int    // from 1
	Item string // of a listed job; the home's driver fills it in

	Resume *Checkpoint // to start from
	// Unprompted spares it the periodic checkpoint signal, after which an earlier attempt exited with 0.
	Unprompted bool
}

// Order is all that a home wants of one claim. Each replaces the last, so a
// lost, late or repeated one does no harm.
type Order struct {
	Claim  ClaimID
	Serial Serial
	// LeaseID is the host's name for the claim, or 0 until the home has heard it.
	// Tasks go only with a LeaseID, so they can't run in a claim that a repeated
	// request made a second time.
	LeaseID Serial
	Ask     *Ask // sent until the home has heard the LeaseID

	Renews Time // the Stamp of the report that this answers: the lease counts from it

	Add    []Assignment // those that the host hasn't confirmed
	Recall []uint64     // give these back unless they have started
	// Of the attempts up to Known, the host drops all but Keep and Add. That
	// acknowledges a finished one, and cancels any other.
	Known uint64
	Keep  []uint64      // in rising order
	Pace  time.Duration // how long the job's tasks have taken, or 0

	Close bool // start nothing more
	Move  bool // also evict the running task, which has a better place or whose gang has failed
	Stop  bool // kill the running task, and bring home what it has written

	Booking Booking // while it waits

	Worth    float64   // of an elastic worker, to its group
	HostList *HostList // until the host has confirmed it

	// Succession goes to a host that may not know of it. An order may have nothing else, and may then come from any node.
	Succession *Succession
}

// Ask requests a claim.
type Ask struct {
	Job      *Job
	Believed float64       // the busy cores that the home counted on, its own claims aside
	Wait     bool          // queue rather than refuse
	Waited   time.Duration // by a gang, at its home or here, which counts toward its place in the queue
	Succeeds Serial        // the lease ID of a vacant claim, whose place this one takes
}

// Phase is how far a claim has come on its host. It only goes forward.
type Phase uint8

// The phases. Their numbers are sent.
const (
	Asked   Phase = iota // not yet answered
	Pending              // in the host's queue
	Staging              // admitted; files are on their way
	Ready
	Ended // starts nothing more
	Gone  // the host has no such claim
)

// Report is all that a host has to say of one claim. Outcomes are sent when
// they are new, and again with every renewal until they are acknowledged.
type Report struct {
	Claim   ClaimID
	Job     JobID
	LeaseID Serial // 0 in a refusal, of which the host keeps nothing
	Serial  Serial
	Stamp   Time // when it was sent; means something only to the host
	Renewal bool

	Phase      Phase
	Refusal    Refusal // why it is Pending or Ended
	Opening    Opening // of a gang's claim that is Pending
	Watching   bool    // that is the opening of a claim for which no room is kept
	Correction *Ad     // for a home whose view is far out

	Seen     uint64      // the highest N received
	Running  *Assignment // nil between tasks
	Outcomes []Outcome

	Priority float64           // the owner's, for this job
	Staged   Transfer          // of the inputs, once they are here; or the largest on demand
	Facts    map[string]string // that its tasks have set, when new and with every renewal

	Port     int    // that is free for a parallel job's task
	HostList Serial // the version that it has

	Headway    Headway  // of the running task
	Checkpoint *Outcome // its latest, when new and with every renewal
}

// Ending is the way in which an attempt ended.
type Ending uint8

// The endings. Their numbers are stored and sent.
const (
	Exited Ending = iota
	Signalled
	TimedOut
	Returned     // it never started
	Evicted      // its host stopped it
	Lost         // nobody knows
	Faulted      // Lull couldn't run it, or bring back what it made
	Outgrown     // it used too much memory
	Checkpointed // it asked to be started again
	Requeued     // it or its user had it started again, with all that it has written
	Aborted      // it or its user cancelled it
)

// LastEnding is the highest Ending.
const LastEnding = Aborted

func (e Ending) String() string {
	return [...]string{"exited", "signalled", "timed out", "returned", "evicted", "lost", "faulted", "out of memory", "checkpointed", "requeued", "cancelled"}[min(e, LastEnding)]
}

// Outcome is what came of an attempt.
type Outcome struct {
	Assignment
	Ending Ending
	Code   int    // as a shell gives it: 128+N for signal N
	Text   string // for people, when the code doesn't say it all

	Ran, CPU   time.Duration
	Age        time.Duration // since it ended, when it was reported
	PeakMemory Bytes

	Changes        Blob  // an encoded Manifest
	Stdout, Stderr Blob  // of a task that isn't attached
	Remote         bool  // some of those must be fetched from the host
	Saved          bool  // those are a checkpoint, and no result
	Unvouched      bool  // it exited with 0 after the checkpoint signal, which may mean "saved" or "finished"
	Cut            Cuts  // of Stdout and Stderr
	Dismissed      bool  // an elastic worker ended because it was given notice
	Listened       bool  // a service got that far
	Skipped        int64 // bytes of a service's output that came before Stdout

	Grown    []Growth // of a live script
	Withheld []string // some paths that the task looked for, and that were made to look absent
	Dropped  string   // of an attached task, a line about the fifos that it left, which don't come back
}

// MaxWithheld bounds Outcome.Withheld.
const MaxWithheld = 8

// Missed returns those of the paths that a task was kept from which its user should hear of. Tools look
// for many hidden files in passing, so if all went well that is only a .env, which programs read on purpose.
func Missed(withheld []string, all bool) []string {
	return slices.DeleteFunc(slices.Clone(withheld), func(p string) bool { return !all && path.Base(p) != ".env" })
}

// WithheldNotice is the line that tells of such paths.
func WithheldNotice(paths []string) string {
	return "the task looked for " + strings.Join(paths, ", ") + ", which Lull kept from it as secret, hidden or ignored; add --in for any that it needs"
}

// Cuts says why a task's stdout, and why its stderr, is not whole. Each is empty if it is.
type Cuts [2]string

// Success reports whether the task did its work.
func (o *Outcome) Success() bool { return o.Ending == Exited && o.Code == 0 }

// Fault turns o into the outcome of a task whose files are lost.
func (o *Outcome) Fault(why string) {
	o.DropLogs("it was lost with the task's files")
	*o = Outcome{
		Assignment: o.Assignment, Ending: Faulted, Code: CodeLull, Ran: o.Ran, Age: o.Age, CPU: o.CPU, PeakMemory: o.PeakMemory,
		Text: fmt.Sprintf("the task ended with code %d, but %s", o.Code, why), Cut: o.Cut,
	}
}

// DropLogs gives up o's logs, and records why.
func (o *Outcome) DropLogs(why string) {
	for i, log := range []*Blob{&o.Stdout, &o.Stderr} {
		if log.Size > 0 {
			*log, o.Cut[i] = Blob{}, why
		}
	}
}

// Exit codes that Lull gives when a task has none of its own.
const (
	CodeTimedOut = 124
	CodeLull     = 125
	CodeNotFound = 127
	CodeKilled   = 137
)

// Outgrow turns o into the outcome of a task that was killed for its memory.
// allowed is the most that it could have.
func (o *Outcome) Outgrow(allowed Bytes) {
	o.Ending, o.Code, o.PeakMemory = Outgrown, CodeKilled, max(o.PeakMemory, allowed)
	o.Text = fmt.Sprintf("the task ran out of memory: its peak was %s, and its host allowed it %s; give it more with --memory", o.PeakMemory, allowed)
}
