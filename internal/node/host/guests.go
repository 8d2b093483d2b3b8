package host

import (
	"context"
	"maps"
	"slices"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/usage"
)

// Guests lists who is here, and what each user has had.
func (s *Service) Guests() ([]corehost.Guest, []corehost.Account) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Guests(), s.core.Accounts()
}

// Remember takes up the accounts that were stored that long ago, and the ledger.
func (s *Service) Remember(accounts []corehost.Account, age time.Duration, ledger usage.Ledger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = append(ledger, s.ledger...)
	s.apply(corehost.Remembered{Accounts: accounts, Age: age})
}

// Standing reads the sensors, and returns the terms and what they now come to.
func (s *Service) Standing() (Terms, model.Ad, policy.Verdict) {
	s.sample(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.terms, s.core.Ad(), s.core.Verdict()
}

// Pause applies a pause, or its end. It does not wait for guests to freeze.
func (s *Service) Pause(pause policy.Pause) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terms.Policy.Pause = pause
	if s.terms.Offer.Node != "" { // else Configure is about to come
		s.apply(s.terms.Configured)
	}
}

// Paused returns the latest pause, which may have run out.
func (s *Service) Paused() policy.Pause {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.terms.Policy.Pause
}

// AwaitFrozen returns when the guests that were told to freeze have.
func (s *Service) AwaitFrozen(ctx context.Context) error {
	s.mu.Lock()
	claims := slices.Collect(maps.Values(s.claims))
	s.mu.Unlock()
	for _, c := range claims {
		if runner, _, thawed := c.parts(); runner != nil && thawed != nil {
			if err := runner.AwaitFrozen(ctx); err != nil && c.ctx.Err() == nil {
				return err
			}
		}
	}
	return nil
}

// Evict sends one job's guests away, or all, and returns them when they are gone.
func (s *Service) Evict(ctx context.Context, job model.JobID) ([]corehost.Guest, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	guests := slices.DeleteFunc(s.core.Guests(), func(g corehost.Guest) bool { return job != "" && g.Job.ID != job })
	s.apply(corehost.Expelled{Job: job, Refusal: model.Refusal{Reason: model.TakenBack, Text: "was taken back by its owner"}, Grace: model.MaxDuration})
	return guests, s.await(ctx, func() bool {
		return !slices.ContainsFunc(guests, func(g corehost.Guest) bool { return s.claims[g.LeaseID] != nil })
	})
}
