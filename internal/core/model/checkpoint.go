package model

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// CodeCheckpoint is the exit code with which a task says "I have saved my
// state; start me again".
const CodeCheckpoint = 85

// Checkpointing is how a job's tasks save their state.
type Checkpointing struct {
	Path   string        // absolute, and may hold Placeholder; empty if they don't
	Signal string        // asks a task to save, by name as SIGUSR1; empty if it saves unasked
	Every  time.Duration // 0 for only when it has to leave
}

// Enabled reports whether tasks have checkpoints.
func (c *Checkpointing) Enabled() bool { return c.Path != "" }

// ReturnsCheckpoint reports whether a task's checkpoint path is among its outputs. It isn't if all the job's tasks share the name.
func (c *Command) ReturnsCheckpoint() bool {
	return !c.HasItems() || !c.Checkpoint.Enabled() || strings.Contains(c.Checkpoint.Path, Placeholder)
}

// RequeuesByCheckpoint reports whether a requeued task takes what it has written along, as a checkpoint.
// Otherwise that is delivered, and the next attempt finds it at the origin.
func (j *Job) RequeuesByCheckpoint() bool {
	return j.Command.Checkpoint.Enabled() || j.Command.Script != nil && !j.Workspace.Live
}

// CheckRequeue says why the job's tasks can't be requeued, if they can't.
func (j *Job) CheckRequeue() error {
	switch {
	case j.Command.Script == nil:
		return fmt.Errorf("job %s is no Slurm script, so it can't be requeued; `lull retry %[1]s` queues its failed and cancelled tasks again", j.ID)
	case j.Once:
		return fmt.Errorf("job %s was submitted with --no-requeue; submit it again without that", j.ID)
	case j.Gang.Most > 1 && !j.Workspace.Live:
		return fmt.Errorf("job %s runs on several hosts with its files fixed at submission, so it would not see what it has written; submit it with sbatch, or with --live", j.ID)
	}
	return nil
}

// Checkpoint is all that a task had written when its state was whole. The next
// attempt starts from there, so earlier outputs aren't lost either.
type Checkpoint struct {
	Try int // the attempt that made it
	Ran time.Duration

	Changes, Stdout, Stderr Blob
	Cut                     Cuts
}

// After reports whether c is later than other, which may be nil.
func (c *Checkpoint) After(other *Checkpoint) bool {
	return other == nil || cmp.Or(cmp.Compare(c.Try, other.Try), cmp.Compare(c.Ran, other.Ran)) > 0
}

// Checkpoint returns the one that a Saved outcome carries.
func (o *Outcome) Checkpoint() *Checkpoint {
	return &Checkpoint{o.Try, o.Ran, o.Changes, o.Stdout, o.Stderr, o.Cut}
}

// Carry puts a checkpoint's files and logs in the place of o's own.
func (o *Outcome) Carry(c *Checkpoint) {
	o.Changes, o.Stdout, o.Stderr, o.Cut = c.Changes, c.Stdout, c.Stderr, c.Cut
}

// Headway is how a running task is getting on, which its home weighs against a move.
type Headway struct {
	Age     time.Duration // since it started
	Using   Using
	Ran     time.Duration // not counting the time that it was frozen
	AtRisk  time.Duration // of that, the work that leaving now would lose
	Stalled time.Duration // how long the owner has been using its place
	Frozen  Refusal       // why it is frozen, if it is
	Unsaved string        // why it has no new checkpoint, if one is due
	Leaving bool          // the task has asked to move, its host is draining, or it is a worker that has notice

	// Of a service.
	Listening   bool
	Connections int
}

// Using is what a running task takes, as of its host's last look.
type Using struct {
	CPU    time.Duration // so far
	Cores  float64
	Memory Bytes
}
