// Package translate turns a run's messages into the events of package attach, and back. The command does
// that, or the node does for a command that has only sent its command line.
package translate

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/environ"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Run is one run's translator.
type Run struct {
	Request *pb.Request
	Env     []string // the command's own variables, some of which the request lacks
	started bool
}

// Describe tells the request of the command's streams.
func (r *Run) Describe(s attach.Streams) {
	streams := &pb.Streams{NoInput: s.NoInput, Merged: s.Merged, InPipe: s.InPipe, OutPipe: s.OutPipe}
	if s.Rows > 0 {
		streams.Window, streams.Terminal = &pb.Window{Rows: uint32(s.Rows), Cols: uint32(s.Cols)}, s.Terminal[:]
	}
	r.Request.Command.Streams, r.Request.Terminal = streams, s.Console
}

// Opening returns what is said before the run: with -v, all the variables that it lacks.
func (r *Run) Opening() (events []attach.Event) {
	if !r.Request.GetVerbose() {
		return nil
	}
	secrets, login := r.Withheld()
	if len(secrets) > 0 {
		events = append(events, notice(WithheldNotice(secrets)))
	}
	if len(login) > 0 {
		events = append(events, notice("withheld as part of this login: "+strings.Join(login, ", ")))
	}
	return events
}

// Events returns what one of the node's messages comes to.
func (r *Run) Events(out *pb.RunOutput) (events []attach.Event) {
	switch body := out.GetBody().(type) {
	case *pb.RunOutput_Frame:
		if !r.started {
			r.started, events = true, []attach.Event{{Kind: attach.Started, Number: flag(out.GetHere(), 1)}}
		}
		switch frame := body.Frame.GetBody().(type) {
		case *pb.Frame_Terminal:
			events = append(events, attach.Event{Kind: attach.Screen, Text: string(frame.Terminal)})
		case *pb.Frame_Consumed:
			events = append(events, attach.Event{Kind: attach.Consumed, Number: int64(frame.Consumed)})
		}
	case *pb.RunOutput_Notice:
		events = append(events, notice(body.Notice))
	case *pb.RunOutput_Question:
		events = append(events, attach.Event{Kind: attach.Question, Text: fmt.Sprintf("the task on %s, which you have not trusted, wants to read %s. Allow that for this project?",
			body.Question.GetHost(), ShowPath(string(body.Question.GetPath())))})
	case *pb.RunOutput_Aside:
		flags := flag(r.Request.GetVerbose(), attach.Always) | flag(out.GetOutOfTouch(), attach.OutOfTouch)
		events = append(events, attach.Event{Kind: attach.Aside, Text: body.Aside, Number: flags})
	case *pb.RunOutput_Progress:
		events = append(events, attach.Event{Kind: attach.Progress, Text: ProgressLine(body.Progress)})
	case *pb.RunOutput_Exit:
		events = append(r.closing(int(body.Exit)), attach.Event{Kind: attach.Exit, Number: int64(body.Exit)})
	}
	return events
}

// closing lists the secrets that a task lacked, if it failed. Being interrupted, or losing its reader, is no failure.
func (r *Run) closing(code int) []attach.Event {
	if !r.started || code == 0 || code == 128+int(unix.SIGINT) || code == 128+int(unix.SIGPIPE) || r.Request.GetVerbose() || r.Request.GetInside() != nil {
		return nil
	}
	if secrets, _ := r.Withheld(); len(secrets) > 0 {
		return []attach.Event{notice(WithheldNotice(secrets))}
	}
	return nil
}

// Withheld names the variables that the request was not given.
func (r *Run) Withheld() (secrets, login []string) {
	return environ.Withheld(r.Env, wire.Strings(r.Request.GetCommand().GetEnv()))
}

func notice(line string) attach.Event { return attach.Event{Kind: attach.Notice, Text: line} }

func flag(set bool, value int64) int64 {
	if set {
		return value
	}
	return 0
}

// Input returns the message for one of the command's events.
func Input(e attach.Event) *pb.RunInput {
	frame := new(pb.Frame)
	switch e.Kind {
	case attach.Answer:
		answer := map[int64]pb.Answer{attach.Yes: pb.Answer_YES, attach.No: pb.Answer_NO}[e.Number]
		return &pb.RunInput{Body: &pb.RunInput_Answer{Answer: answer}}
	case attach.Signal:
		frame.Body = &pb.Frame_Signal{Signal: unix.SignalName(syscall.Signal(e.Number))}
	case attach.Resized:
		frame.Body = &pb.Frame_Window{Window: &pb.Window{Rows: uint32(uint16(e.Number >> 16)), Cols: uint32(uint16(e.Number))}}
	case attach.ReaderGone:
		frame.Body = &pb.Frame_ReaderGone{ReaderGone: uint32(e.Number)}
	}
	return &pb.RunInput{Body: &pb.RunInput_Frame{Frame: frame}}
}

// WithheldNotice is the line that lists the variables that were kept from a job as secrets.
func WithheldNotice(names []string) string {
	return "withheld as possible secrets: " + strings.Join(names, ", ") + "; --env NAME sends one"
}

// ShowPath quotes a path if a terminal could make something else of it.
func ShowPath(path string) string {
	if quoted := strconv.Quote(path); quoted != `"`+path+`"` {
		return quoted
	}
	return path
}

// ProgressLine shows how far a transfer is. It is empty once that is done.
func ProgressLine(p *pb.Progress) string {
	if p.GetDone() >= p.GetTotal() {
		return ""
	}
	return fmt.Sprintf("lull: %s %s %s of %s", p.GetDoing(), Bar(p.GetDone(), p.GetTotal()), model.Bytes(p.GetDone()), model.Bytes(p.GetTotal()))
}

// Bar draws a fraction.
func Bar(done, total int64) string {
	const width = 20
	full := int(min(max(done, 0), total) * width / max(total, 1))
	return "[" + strings.Repeat("=", full) + strings.Repeat(" ", width-full) + "]"
}
