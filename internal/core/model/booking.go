package model

import (
	"math"
	"time"
)

// Forever is how long it is until something that nobody can put a time to.
const Forever = time.Duration(math.MaxInt64)

// Opening is how long it is until a claim that waits has room. The zero Opening is now.
type Opening struct {
	Latest   time.Duration // by the time limits of the tasks in its way
	Expected time.Duration // also by how long their jobs' tasks have taken
	Stuck    bool          // it has waited a while for a task that has no limit, and was there before it
	Never    bool          // what is in its way doesn't end by itself, so a reservation would be in vain
}

// NoOpening is that of a claim that should have no reservation.
var NoOpening = Opening{Latest: Forever, Expected: Forever, Never: true}

// Imminent is the opening of a claim that is about to have room, but has none yet.
var Imminent = Opening{Latest: 1, Expected: 1}

// After returns the opening as it is that much later. Only a host can say that it has come.
func (o Opening) After(d time.Duration) Opening {
	o.Latest, o.Expected = Countdown(o.Latest, d), Countdown(o.Expected, d)
	return o
}

// Countdown returns what is left of a wait, which is never quite nothing unless it was.
func Countdown(wait, passed time.Duration) time.Duration {
	if wait == 0 || wait == Forever {
		return wait
	}
	return max(wait-passed, 1)
}

// Both returns when a job has room that needs both openings.
func (o Opening) Both(p Opening) Opening {
	return Opening{max(o.Latest, p.Latest), max(o.Expected, p.Expected), o.Stuck || p.Stuck, o.Never || p.Never}
}

// Differs reports whether a change of an opening is worth a message.
func (o Opening) Differs(p Opening) bool {
	apart := func(a, b time.Duration) bool {
		return (a == 0) != (b == 0) || max(a, b)-min(a, b) > 2*time.Second+min(a, b)/32
	}
	return o.Stuck != p.Stuck || o.Never != p.Never || apart(o.Latest, p.Latest) || apart(o.Expected, p.Expected)
}

// Fill is the terms on which a task goes ahead of a reservation, from the best for it to the worst.
type Fill uint8

// The terms.
const (
	Aside     Fill = iota // it needs none of the reserved room
	InTime                // its time limit is up by then
	Passing               // someone is waiting for it; if the room is needed first, it goes on without CPUs of its own
	Evictable             // it leaves as soon as that makes room
	NoFill
)

// Lets returns the terms for one of a job's tasks that needs some of the room which opens then. pace is how long they have taken, or 0.
func (o Opening) Lets(job *Job, pace time.Duration) Fill {
	latest, expected := job.Lasts(pace, 0)
	switch {
	case latest <= o.Latest && o.Latest != Forever:
		return InTime
	case o.Stuck && job.MayPass():
		return Passing
	// A checkpoint or a worker's notice would take time, and the others can't just be run again.
	case job.AtMostOnce(), job.Workspace.InTurn, job.Gang.Elastic, !job.Service.Enabled() && (job.Fenced() || job.Command.Checkpoint.Enabled()):
	case job.Gang.Enabled() && !o.Stuck: // an eviction costs all its hosts, so it waits to see that the gap is long
	case expected <= o.Expected, expected == Forever && o.Expected > time.Second:
		return Evictable
	}
	return NoFill
}

// MayPass reports whether a job is a run that could go on without room of its own, as it has named nothing but CPUs.
func (j *Job) MayPass() bool {
	return j.Attached && j.Needs.Memory == 0 && j.Needs.GPUs == 0 && !j.Needs.Exclusive && !j.Gang.Enabled()
}

// Lasts returns how much longer a task that has run so long does at most, and how much longer it probably does.
func (j *Job) Lasts(pace, ran time.Duration) (latest, expected time.Duration) {
	latest, expected = Forever, Forever
	if j.Gang.Elastic || j.Service.Enabled() {
		return latest, expected
	}
	if j.Command.Time > 0 {
		latest = Countdown(j.Command.Time, ran)
	}
	if pace > ran {
		expected = pace - ran
	}
	return latest, min(latest, expected)
}

// Booking is what a home wants of a claim that waits.
type Booking struct {
	Kind BookingKind
	From Opening // of a reservation: the job can't start sooner
	// Ticket is a gang's age. Hosts advertise the highest that they have seen and a gang that begins to
	// wait at hosts draws the next, so all hosts agree on an order with no clock in common.
	Ticket uint64
}

// BookingKind says whether a claim takes room when there is some.
type BookingKind uint8

// The kinds. Their numbers are sent.
const (
	Take    BookingKind = iota
	Reserve             // keep it, and say when it opens
	Watch               // only say when it would open
)

// Outlook is what a host says of its near future.
type Outlook struct {
	// Frees has how long it should be until a quarter of the lent CPUs are free of today's claims, two quarters, three and all.
	Frees [4]time.Duration
	// Reserved says that the CPUs that are free are wanted at Opening, but for Beside of them.
	Reserved bool
	Beside   int
	Opening  Opening
}

// After returns the outlook as it is that much later.
func (o Outlook) After(d time.Duration) Outlook {
	for i, wait := range o.Frees {
		o.Frees[i] = Countdown(wait, d)
	}
	o.Opening = o.Opening.After(d)
	return o
}

// Differs reports whether a change of an outlook is worth an ad. Short tasks alone never make it so.
func (o Outlook) Differs(p Outlook) bool {
	for i, a := range o.Frees {
		if b := p.Frees[i]; max(a, b) != Forever && max(a, b)-min(a, b) > 5*time.Minute+min(a, b)/2 {
			return true
		}
	}
	return o.Reserved != p.Reserved || o.Beside != p.Beside || o.Opening.Differs(p.Opening)
}

// FreeIn returns about how long it is, from when the ad was made, until the host has room for these needs.
func (a *Ad) FreeIn(n *Needs) time.Duration {
	cpus := a.Size(n).CPUs
	if n.Exclusive {
		cpus = a.Lent.CPUs
	}
	if cpus <= a.Lent.CPUs-a.Claimed.CPUs {
		return 0
	}
	quarters := (4*cpus + a.Lent.CPUs - 1) / max(a.Lent.CPUs, 1)
	if wait := a.Frees[min(max(quarters, 1), 4)-1]; wait > 0 {
		return wait
	}
	return Forever // the claims in its way came after the ad
}
