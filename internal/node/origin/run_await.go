package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// await returns a run's answer, once the client has all its output.
func (r *run) await() (answer corehome.Answer, err error) {
	ticker := time.NewTicker(300 * time.Millisecond)
	defer ticker.Stop()
	var (
		answered    bool
		calls       = map[int]error{} // how those that are over ended, by task
		said, aside string
		giveUp      <-chan time.Time
	)
	// A task that was stopped with its gang is waited for only if it was seen to start.
	owing := func(p corehome.Part) bool {
		return !errors.Is(calls[p.Outcome.Task], io.EOF) && (p.Outcome.Ending != model.Evicted && p.Outcome.Ending != model.Returned || r.callIsOpen(p.Outcome.Task))
	}
	for !answered || slices.ContainsFunc(answer.Parts, owing) {
		select {
		case <-r.ctx.Done():
			return answer, context.Cause(r.ctx)
		case answer = <-r.answer:
			ending := answer.Outcome.Ending
			answered = true
			if ending == model.Faulted && !r.started() && r.captured().Changed() {
				return answer, errRecapture
			}
			if ending == model.Lost || ending == model.Evicted || answer.Host == "" {
				return answer, nil
			}
			if giveUp == nil {
				giveUp = time.After(model.Lease) // the call and the report take different ways
			}
		case d := <-r.drained:
			calls[d.task] = d.err
			if !errors.Is(d.err, io.EOF) {
				giveUp = time.After(200 * time.Millisecond) // for the host's own account
			}
		case <-giveUp:
			giveUp = nil
			for task := range r.relays {
				err, over := calls[task]
				if over && !errors.Is(err, io.EOF) && !answered || answered && (over || r.relays[task].Load() == nil) && owing(answer.Parts[task]) {
					return answer, fmt.Errorf("outcome unknown: the connection to %s broke while it ran the task; no file came back, so run it again if that is safe", r.hostOf(task))
				}
			}
		case <-ticker.C:
			if r.captured().Changed() && r.s.Home.Withdraw(r.job.ID) {
				return answer, errRecapture
			}
			why, waiting := r.waitingFor()
			if waiting && r.joinPipeline() {
				return answer, errPiped
			} else if waiting && why != said {
				said = why
				r.client.Notice("waiting: %s", why)
			}
			host, silence := r.outOfTouch()
			if last := r.interrupted.Load(); host != "" && last != nil && time.Since(last.at) < silence {
				return answer, errGivenUp
			}
			aside = r.tellStalled(aside, host)
		}
	}
	return answer, nil
}

// interruption is the latest signal by which the user asked the task to end.
type interruption struct {
	signal syscall.Signal
	at     time.Time
}

var errGivenUp = errors.New("the signal can't reach the task, so the run is given up; no file came back, and the task is killed when its host hears of this, or within 15 minutes")

// outOfTouch names a host of the run that has been silent for longer than a slow network would explain.
func (r *run) outOfTouch() (host string, silence time.Duration) {
	for _, at := range r.s.Home.Running(r.job.ID) {
		if at.Silent > 2*model.Renewal+time.Second {
			return at.HostName, at.Silent
		}
	}
	for task := range r.relays {
		if relay := r.relays[task].Load(); relay != nil && relay.link.Broken() > model.Renewal {
			return r.hostOf(task), relay.link.Broken() + model.Lease // which it may take to notice a break
		}
	}
	return "", 0
}

// tellStalled explains a task that has stood still for a while, or whose host is silent, and returns what the client has been told.
func (r *run) tellStalled(told, silent string) (news string) {
	for _, at := range r.s.Home.Running(r.job.ID) {
		if at.Frozen.Reason != model.Accepted && at.Stalled >= 2*time.Second {
			news = fmt.Sprintf("the task is frozen while %s %s", at.HostName, at.Frozen.Text)
		}
	}
	if silent != "" {
		news = fmt.Sprintf("%s is out of touch; the task may go on there, and is waited for up to %s; Ctrl-C gives it up", silent, model.Brief(max(r.job.Outlasts(), model.Lease)))
	}
	if news != told {
		r.client.Send(&pb.RunOutput{Body: &pb.RunOutput_Aside{Aside: wire.Text(cmp.Or(news, "the task goes on"))}, OutOfTouch: silent != ""})
	}
	return news
}

func (r *run) started() bool {
	for i := range r.relays {
		if r.relays[i].Load() != nil {
			return true
		}
	}
	return false
}

func (r *run) callIsOpen(task int) bool {
	relay := r.relays[task].Load()
	return relay != nil && relay.link.Context().Err() == nil
}

// hostOf names the host that has a task.
func (r *run) hostOf(task int) string {
	r.mu.Lock()
	host := r.hosts[task]
	r.mu.Unlock()
	if host.Name != "" {
		return host.Name
	}
	return r.s.Home.Name(host.ID)
}

// waitingFor says why no host has admitted the run, if none has.
func (r *run) waitingFor() (line string, waiting bool) {
	why, waiting := r.s.Home.Waiting(r.job.ID)
	line = why.Line()
	if r.job.Tasks > 1 && line != why.Summary {
		line = why.Summary + ": " + line
	}
	return line, waiting
}
