package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Defaults and limits of services.
const (
	DefaultIdle     = 10 * time.Minute
	DefaultPatience = 30 * time.Second
	MaxConnections  = 1000      // to one instance
	MaxServiceLog   = 256 * KiB // that is kept of an instance that has ended
	maxAllow        = 100
)

// NeverSave is the Checkpoint.Every of a service whose state goes home only when it stops. Zero is the default pace.
const NeverSave = MaxDuration

// SavePause returns how long a service runs until its state is next copied, if the last copy took that long.
// By default it is frozen for at most a hundredth of its time.
func (c *Checkpointing) SavePause(took time.Duration) time.Duration {
	switch {
	case !c.Enabled():
		return NeverSave
	case c.Every > 0:
		return max(c.Every, time.Second)
	}
	return max(10*time.Second, 100*took)
}

// Service says that a job's one task is a server, which runs only while it is
// called for. Its Command's Checkpoint is its state. The zero Service is for other jobs.
type Service struct {
	Idle     time.Duration // with no connection, before it is stopped
	Patience time.Duration // how long it has to start listening, and how long a caller waits for a host
	Always   bool
	Allow    []string // who may connect, as Allows reads it; with none, the whole pool
	// Wanted is the top of a range, of which the job's Needs are the bottom. Zero is no range.
	Wanted Resources
}

// Enabled reports whether the job is a service.
func (s *Service) Enabled() bool { return s.Patience > 0 }

// Caller is someone who wants a connection to a service, as their node vouches.
type Caller struct {
	Peer
	User  string
	Hints map[string]string // for the mapper
}

// Allows reports whether someone may connect. An entry is OWNER, for all users of
// that owner's nodes, or USER@OWNER, or %GROUP.
func (s *Service) Allows(c *Caller) bool {
	return len(s.Allow) == 0 || slices.ContainsFunc(s.Allow, func(entry string) bool {
		if group, is := strings.CutPrefix(entry, "%"); is {
			return slices.Contains(c.Groups, group)
		}
		return entry == c.Owner || entry == c.User+"@"+c.Owner
	})
}

func (j *Job) checkService() error {
	s := &j.Service
	switch {
	case !s.Enabled():
		return nil
	case j.Attached || j.Once || j.Gang.Enabled() || j.Command.HasItems() || j.Command.Time > 0:
		return errors.New("a service is one task with no end, so it can't have --nodes, --mpi, --time, --once or items")
	case s.Idle <= 0:
		return errors.New("a service needs an --idle time above zero")
	case len(s.Allow) > maxAllow:
		return fmt.Errorf("--allow takes at most %d entries; use a %%GROUP", maxAllow)
	}
	for _, entry := range s.Allow {
		if entry == "" || entry == "%" || strings.HasPrefix(entry, "@") || strings.HasSuffix(entry, "@") {
			return fmt.Errorf("--allow %.70q names nobody; write me, OWNER, USER@OWNER or %%GROUP, as `lull nodes --json` shows them", entry)
		}
	}
	return nil
}
