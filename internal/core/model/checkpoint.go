package model

import (
	"cmp"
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
	return !c.HasItems() || strings.Contains(c.Checkpoint.Path, Placeholder)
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
