package describe

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Task is one element of `lull tasks --json`. From Ending on it describes the
// latest attempt that has ended.
type Task struct {
	Index      int64       `json:"index"`
	Item       string      `json:"item,omitempty"`
	State      string      `json:"state"`
	Node       string      `json:"node"`
	Attempts   int         `json:"attempts"`
	ExitCode   *int        `json:"exit_code"`
	Started    time.Time   `json:"started,omitzero"`
	Frozen     string      `json:"frozen,omitempty"`     // why, if it is
	Checkpoint string      `json:"checkpoint,omitempty"` // this and the next while it runs
	Previous   string      `json:"previous,omitempty"`
	Ending     string      `json:"ending,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	Ended      time.Time   `json:"ended,omitzero"`
	Seconds    float64     `json:"seconds"`
	CPUSeconds float64     `json:"cpu_seconds"`
	PeakMemory model.Bytes `json:"peak_memory"`
	// What a running task uses now, as of a few seconds ago. Its CPUSeconds are those so far.
	CPUs   *float64     `json:"used_cpus,omitempty"`
	Memory *model.Bytes `json:"used_memory,omitempty"`
}

// TaskOf decodes one.
func TaskOf(info *pb.TaskInfo) Task {
	t := Task{
		Index: info.GetIndex(), Item: string(info.GetItem()), State: model.State(info.GetState()).String(), Node: wire.Text(info.GetNode()),
		Attempts: int(info.GetAttempts()), Started: Moment(info.GetStarted()), Ended: Moment(info.GetEnded()),
		Checkpoint: wire.Text(info.GetCheckpoint()), Previous: wire.Text(info.GetPrevious()),
	}
	if info.GetFrozen() != "" {
		t.Frozen = t.Node + " " + wire.Text(info.GetFrozen())
	}
	if info.GetOutcome() != nil {
		o := wire.Outcome(info.GetOutcome())
		t.ExitCode, t.Ending, t.Reason = &o.Code, o.Ending.String(), o.Text
		for i, stream := range []string{"stdout", "stderr"} {
			if o.Cut[i] != "" {
				t.Reason = strings.TrimPrefix(t.Reason+"; its "+stream+" is not whole: "+o.Cut[i], "; ")
			}
		}
		t.Seconds, t.CPUSeconds, t.PeakMemory = o.Ran.Seconds(), o.CPU.Seconds(), o.PeakMemory
	} else if !t.Started.IsZero() {
		t.Seconds = time.Since(t.Started).Seconds()
	}
	if using := wire.Headway(info.GetHeadway()).Using; using != (model.Using{}) {
		t.CPUSeconds, t.CPUs, t.Memory = using.CPU.Seconds(), new(math.Round(100*using.Cores)/100), &using.Memory
	}
	return t
}

// ParseState reads the state of a job or a task, for a request that may leave it out.
func ParseState(text string) (*uint32, error) {
	for state := model.Queued; state <= model.Cancelled; state++ {
		if state.String() == text {
			return new(uint32(state)), nil
		}
	}
	return nil, errors.New("choose queued, running, succeeded, failed or cancelled")
}
