// Package describe holds the JSON forms that the command line and the dashboard share.
// Users' scripts read them, so fields are only ever added.
package describe

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Job is `lull status --json`.
type Job struct {
	ID        string            `json:"id"`
	Name      string            `json:"name"`
	State     string            `json:"state"`
	Reason    string            `json:"reason,omitempty"`
	Counts    model.Counts      `json:"counts"`
	Tasks     int               `json:"tasks"`
	Command   string            `json:"command"`
	Dir       string            `json:"dir"`
	User      string            `json:"user"`
	Home      string            `json:"home"`
	Copies    int               `json:"copies"` // the home's, and its standbys'
	Standbys  []string          `json:"standbys,omitempty"`
	Uncopied  string            `json:"uncopied,omitempty"` // why it has no standby
	Priority  int               `json:"priority"`
	After     []string          `json:"after"`
	Facts     map[string]string `json:"facts,omitempty"`
	Held      bool              `json:"held,omitempty"`
	Finally   string            `json:"finally,omitempty"`
	Submitted time.Time         `json:"submitted"`
	Started   time.Time         `json:"started,omitzero"`
	Ended     time.Time         `json:"ended,omitzero"`
	Delivered bool              `json:"delivered"`
	Notes     []string          `json:"notes"`
	Trouble   string            `json:"trouble,omitempty"`
	// HomeDown says that the state and counts are only the last that were heard.
	HomeDown bool `json:"home_down,omitempty"`
	Run      bool `json:"run,omitempty"` // it is a `lull run`
	// SecondsLeft is a guess from the pace since it was last started, let go or retried.
	SecondsLeft *float64 `json:"seconds_left,omitempty"`
	// Lists leave these two out.
	CommandLine string   `json:"command_line,omitempty"` // for a shell, to submit it again
	Requires    []string `json:"requires,omitempty"`     // as flags
	// HeldWrites are the first few paths that wait for `lull fetch --out`.
	HeldWrites []string `json:"held_writes,omitempty"`
}

// Moment reads Unix nanoseconds, of which 0 means never.
func Moment(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}

// JobOf decodes one.
func JobOf(s *pb.JobStatus) Job {
	return Job{
		ID: s.GetId(), Name: s.GetName(), State: model.State(s.GetState()).String(), Reason: s.GetReason(), Counts: wire.Counts(s),
		Tasks: int(s.GetTasks()), Command: s.GetTitle(), Dir: s.GetDir(), User: s.GetUser(), Home: s.GetHome(), Priority: int(s.GetPriority()),
		After: append([]string{}, s.GetAfter()...), Finally: s.GetFinally(), Facts: s.GetFacts(), Held: s.GetHeld(),
		Submitted: Moment(s.GetSubmitted()), Started: Moment(s.GetStarted()), Ended: Moment(s.GetEnded()),
		Delivered: s.GetDelivered(), Notes: notesOf(s), Trouble: s.GetTrouble(),
		Copies: 1 + len(s.GetStandbys()), Standbys: s.GetStandbys(), Uncopied: s.GetUncopied(),
		HeldWrites: wire.Strings(s.GetHeldWrites().GetPaths()),
		HomeDown:   s.GetAway(), Run: s.GetRun(), SecondsLeft: secondsLeft(s), CommandLine: string(s.GetCommandLine()), Requires: s.GetRequires(),
	}
}

// Stretch returns since when a job has been under way without a pause by its user, and how many tasks were done before.
func Stretch(s *pb.JobStatus) (since time.Time, doneBefore int) {
	return Moment(max(s.GetStarted(), s.GetResumed())), int(s.GetDoneBefore())
}

func secondsLeft(s *pb.JobStatus) *float64 {
	since, before := Stretch(s)
	done := int(s.GetSucceeded() + s.GetFailed())
	if s.GetRunning() == 0 || s.GetHeld() || s.GetAway() || done <= before {
		return nil
	}
	return new(math.Round(time.Since(since).Seconds() / float64(done-before) * float64(int(s.GetTasks())-done)))
}

// Safety says how many copies a job has, and where.
func (j Job) Safety() string {
	if len(j.Standbys) == 0 {
		return strings.TrimSuffix("1: "+j.Uncopied, ": ")
	}
	return fmt.Sprintf("%d, on %s and %s", j.Copies, strings.Join(append([]string{j.Home}, j.Standbys[:len(j.Standbys)-1]...), ", "), j.Standbys[len(j.Standbys)-1])
}

// Standing is a job's state as a table shows it.
func (j Job) Standing() string {
	switch {
	case j.HomeDown && j.Ended.IsZero():
		return "unknown"
	case j.Held && j.Ended.IsZero():
		return "held"
	}
	return j.State
}

// notesOf adds what a job's home has counted to what its origin says of its delivery.
func notesOf(s *pb.JobStatus) []string {
	notes := append([]string{}, s.GetNotes()...)
	if n := int(s.GetUnvouched()); n > 0 {
		notes = append(notes, fmt.Sprintf("%s exited with 0 after the checkpoint signal, which may mean saved or finished, so Lull went back to before the signal; "+
			"exit code 85 would have kept the save", model.Count(n, "attempt")))
	}
	if n := int(s.GetCutLogs()); n > 0 {
		notes = append(notes, fmt.Sprintf("the log of %s is not whole, for want of disk or past the limit on logs; `lull tasks %s` says which and why", model.Count(n, "task"), s.GetId()))
	}
	return notes
}

// Tally lists the counts that aren't zero.
func (j Job) Tally() string {
	var parts []string
	c := j.Counts
	for state, n := range []int{model.Queued: c.Queued, model.Running: c.Running, model.Succeeded: c.Succeeded, model.Failed: c.Failed, model.Cancelled: c.Cancelled} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", model.State(state)))
		}
	}
	return strings.Join(parts, ", ")
}

// Ending says how a job that has ended did.
func (j Job) Ending() string {
	ending := j.State
	if j.State == model.Cancelled.String() {
		ending = "was cancelled"
	}
	if j.Reason != "" {
		ending += " (" + j.Reason + ")"
	}
	return ending
}

// Why is `lull why --json`.
type Why struct {
	Job     Job      `json:"job"`
	Summary string   `json:"summary"`
	Reasons []Reason `json:"reasons"`
}

// Reason is what some hosts have all said.
type Reason struct {
	Hosts  []string `json:"hosts"`
	Text   string   `json:"text"`
	Remedy string   `json:"remedy,omitempty"`
}

// WhyOf decodes one.
func WhyOf(reply *pb.WhyReply) Why {
	reasons := wire.Why(reply)
	w := Why{JobOf(reply.GetStatus()), reasons.Summary, []Reason{}}
	for _, g := range reasons.Groups() {
		w.Reasons = append(w.Reasons, Reason{g.Hosts, g.Text, reasons.Remedy(g.Reason)})
	}
	return w
}

// All decodes a list, which in JSON is never null.
func All[M, T any](messages []M, of func(M) T) []T { return append([]T{}, wire.Each(messages, of)...) }
