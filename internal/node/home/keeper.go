package home

import (
	"fmt"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
)

// Keeper has one job's files and takes its results. A run's is its origin, and a
// batch's is the job store. It is called under the Service's lock, so it must be
// quick and must not call the Service.
type Keeper interface {
	// Inputs returns what the named host may fetch. The progress may be nil.
	Inputs(host string) (cas.Source, cas.Progress)
	// View returns the job's files on demand, or nil if it has none.
	View() View
	// Item returns a task's line of the job's list, if it has one.
	Item(task int) string
	// Apply carries out an effect. For Collect it starts a goroutine, which ends with a Collected event.
	Apply(corehome.JobEffect)
}

// kept is a job that has a keeper.
type kept struct {
	Keeper
	job     *model.Job        // nil until it is submitted to the core
	mapping *corehome.Mapping // the latest, to explain a run's host
}

// Keep gives a job its keeper, until Forget. It is refused if the ID is in use.
func (s *Service) Keep(id model.JobID, keeper Keeper) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[id] != nil || s.core.Has(id) {
		return fmt.Errorf("job %s exists already; run the command again", id)
	}
	s.jobs[id] = &kept{Keeper: keeper}
	return nil
}

// Submit hands a job that has a keeper to the core. past is nil unless it may have run before.
func (s *Service) Submit(job *model.Job, past *corehome.Past, beginsIn time.Duration) error {
	if job.Gang.From != "" {
		s.awaitGrant(job.Gang.From)
		defer s.storeGrants()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.redeem(job); err != nil {
		return err
	}
	s.jobs[job.ID].job = job
	s.apply(corehome.Submitted{Job: job, Past: past, BeginsIn: beginsIn})
	return nil
}

// Withdraw cancels a job if no host has admitted it yet, and reports whether it did.
func (s *Service) Withdraw(id model.JobID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.core.Waiting(id)
	if waiting {
		s.apply(corehome.Cancelled{Job: id})
	}
	return waiting
}

// Forget parts a job from its keeper, which hears no more of it.
func (s *Service) Forget(id model.JobID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.jobs, id)
}

// Keeps reports whether a job has a keeper.
func (s *Service) Keeps(id model.JobID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[id] != nil
}

// Replace forgets a job that has a new home.
func (s *Service) Replace(by *model.Succession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(corehome.Replaced{Succession: by})
	delete(s.jobs, by.Job)
}
