package home

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/standby"
	"github.com/lullpool/lull/internal/wire"
)

const (
	// briefRest is the longest back-off, after a failed start, that a caller is held for.
	briefRest = 2 * time.Second
	// whyInterval is how often a caller that waits looks at the hosts' reasons.
	whyInterval = 100 * time.Millisecond
)

var errRemoved = status.Error(codes.NotFound, "the service has been removed")

// ServiceState returns how a service is.
func (s *Service) ServiceState(id model.JobID) corehome.ServiceState {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, _ := s.core.Service(id)
	return state
}

// watchService looks at a service after every step, until look has its answer. It needs mu.
func (s *Service) watchService(ctx context.Context, id model.JobID, look func(corehome.ServiceState) (done bool, err error)) error {
	ticker := time.NewTicker(whyInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		state, ok := s.core.Service(id)
		if !ok || state.Retiring {
			return errRemoved
		}
		if done, err := look(state); done || err != nil {
			return err
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ticker.C:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return ctx.Err()
}

// startWait is the wait for a new instance.
type startWait struct {
	*Service
	spec     *model.Job
	after    int // the last try that had ended when it began
	began    time.Time
	lookedAt time.Time
}

func (s *Service) newStartWait(spec *model.Job) *startWait {
	state, _ := s.core.Service(spec.ID)
	return &startWait{Service: s, spec: spec, after: state.Last.Try, began: time.Now(), lookedAt: time.Now()}
}

// failure says why the wait is in vain, if it is.
func (w *startWait) failure(state corehome.ServiceState) error {
	if last := &state.Last; last.Try > 0 && !last.Listened && last.Ending != model.Evicted && last.Ending != model.Lost && (last.Try > w.after || state.Resting > briefRest) {
		text := fmt.Sprintf("%s did not start on %s: %s", w.spec.Name, last.HostName, last.Text)
		if last.Try <= w.after {
			text += fmt.Sprintf("; it may be tried again in %s", model.Brief(state.Resting))
		}
		return errors.New(text + logEnd(last.Stdout.Data))
	}
	if state.Suspended && time.Since(w.began) > standby.Silence {
		why, _ := w.core.Why(w.spec.ID)
		return fmt.Errorf("%s can't be started: %s", w.spec.Name, why.Summary)
	}
	if !state.Seeking || time.Since(w.lookedAt) < whyInterval {
		return nil
	}
	w.lookedAt = time.Now()
	why, _ := w.core.Why(w.spec.ID)
	if !why.Hopeless() && time.Since(w.began) < w.spec.Service.Patience {
		return nil
	}
	if state.Moving {
		why.Hosts = slices.DeleteFunc(why.Hosts, func(r model.HostReason) bool { return r.Reason == model.NotChosen })
		why.Summary = "there is none"
		return fmt.Errorf("no other host can take %s: %s", w.spec.Name, why.Line())
	}
	text := fmt.Sprintf("no host can take %s: %s", w.spec.Name, why.Line())
	if most := w.core.Offers(w.spec.ID); most.CPUs > 0 && (most.CPUs < w.spec.Needs.CPUs || most.Memory < w.spec.Needs.Memory || most.GPUs < w.spec.Needs.GPUs) {
		text += "; the most that could be granted now is " + most.String()
	}
	return errors.New(text)
}

func logEnd(log []byte) string {
	const shown, longest = 15, 300
	if log = bytes.TrimSpace(log); len(log) == 0 {
		return "; it wrote nothing"
	}
	lines := strings.Split(string(log[max(len(log)-shown*longest, 0):]), "\n")
	return "; its log ends:\n  " + strings.Join(wire.Each(lines[max(len(lines)-shown, 0):], func(line string) string {
		return wire.Text(strings.ReplaceAll(strings.TrimRight(line, "\r"), "\t", "  "))
	}), "\n  ")
}

// Wake returns an instance of a service that is listening, other than the one that is stale.
func (s *Service) Wake(ctx context.Context, spec *model.Job, caller *model.Caller, stale func(*corehome.Instance) bool) (found corehome.Instance, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.newStartWait(spec)
	s.apply(corehome.Called{Job: spec.ID, Caller: caller})
	defer s.apply(corehome.Called{Job: spec.ID})
	err = s.watchService(ctx, spec.ID, func(state corehome.ServiceState) (bool, error) {
		switch at := state.Running; {
		case at == nil || !at.Listening:
			return false, w.failure(state)
		case !stale(at):
			found = *at
			return true, nil
		case time.Since(w.began) > model.Lease+2*model.Margin: // so it is only the caller that can't reach it
			return false, fmt.Errorf("%s runs on %s, which %s can't reach; run `lull doctor` there", spec.Name, at.HostName, caller.Name)
		}
		return false, nil
	})
	return found, err
}

// Stop returns when a service's instance has ended, and its state is on disk.
func (s *Service) Stop(ctx context.Context, id model.JobID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, _ := s.core.Service(id)
	s.apply(corehome.Steered{Job: id, To: corehome.Sleep})
	return s.watchService(ctx, id, func(state corehome.ServiceState) (bool, error) {
		return (state.Running == nil || before.Running == nil || state.Running.Try != before.Running.Try) && s.core.Settling(id) == 0, nil
	})
}

// Move returns when a service is listening on another host, or on the one that is named.
func (s *Service) Move(ctx context.Context, spec *model.Job, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state, _ := s.core.Service(spec.ID); state.Running != nil && state.Running.HostName == to {
		return nil
	}
	w := s.newStartWait(spec)
	s.apply(corehome.Steered{Job: spec.ID, To: corehome.Elsewhere, Host: to})
	err := s.watchService(ctx, spec.ID, func(state corehome.ServiceState) (bool, error) {
		if err := w.failure(state); err != nil || state.Moving {
			return false, err
		}
		if state.Running == nil || !state.Running.Listening {
			return false, fmt.Errorf("%s was stopped while it moved", spec.Name)
		}
		return true, nil
	})
	if err != nil {
		s.apply(corehome.Steered{Job: spec.ID, To: corehome.Onward})
	}
	return err
}
