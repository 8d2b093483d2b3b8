package home

import (
	"slices"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/overflow"
)

// Ads returns the view.
func (s *Service) Ads() []model.Ad {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Ads()
}

// Learnt returns what the home has measured of its link to a host.
func (s *Service) Learnt(host model.NodeID) model.Learnt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Learnt(host)
}

// Idle reports whether the home has no work.
func (s *Service) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Idle()
}

// Running lists a job's running attempts.
func (s *Service) Running(job model.JobID) []corehome.Running {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Running(job)
}

// Why says what a job waits for, if the core has it.
func (s *Service) Why(job model.JobID) (model.Why, bool) {
	s.mu.Lock()
	why, known := s.core.Why(job)
	s.mu.Unlock()
	return s.withVersions(why), known
}

// Obstacles returns each host's reason, if none could ever run a job.
func (s *Service) Obstacles(job *model.Job) []model.HostReason {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Obstacles(job)
}

// withVersions says which hosts are of another protocol.
func (s *Service) withVersions(why model.Why) model.Why {
	if !slices.ContainsFunc(why.Hosts, func(h model.HostReason) bool { return h.Reason == model.Down }) {
		return why
	}
	obstacles := s.versionObstacles()
	for i, h := range why.Hosts {
		if refusal, ok := obstacles[h.Host]; ok && h.Reason == model.Down {
			why.Hosts[i].Refusal = refusal
		}
	}
	return why
}

// versionObstacles names the members of another protocol, which the core takes for down.
func (s *Service) versionObstacles() map[string]model.Refusal {
	obstacles := map[string]model.Refusal{}
	for _, m := range s.Pool.Incompatible() {
		obstacles[m.Peer.Name] = model.Refusal{Reason: model.OtherVersion, Text: m.Release().Obstacle()}
	}
	return obstacles
}

// Settling returns how many of a job's results are on their way to the disk.
func (s *Service) Settling(job model.JobID) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Settling(job)
}

// Backlog lists the jobs whose waiting tasks a new pilot could run.
func (s *Service) Backlog() []overflow.Demand {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Backlog()
}

// Name returns a node's name in the view, or else its ID.
func (s *Service) Name(node model.NodeID) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Name(node)
}

// Follows reports whether some job wants to run where this one did.
func (s *Service) Follows(job model.JobID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Follows(job)
}

// Entrusts reports whether a host has been sent that task of a job.
func (s *Service) Entrusts(host model.NodeID, job model.JobID, task int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.Entrusts(host, job, task)
}

// Waiting says why no host has admitted a job yet, if none has.
func (s *Service) Waiting(job model.JobID) (why model.Why, waiting bool) {
	s.mu.Lock()
	if waiting = s.core.Waiting(job); waiting {
		why, _ = s.core.Why(job)
	}
	s.mu.Unlock()
	return s.withVersions(why), waiting
}

// SentAhead reports whether some host has a task of the job that waits behind another.
func (s *Service) SentAhead(job model.JobID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.SentAhead(job)
}

// MayCopy reports whether a node may be a job's standby.
func (s *Service) MayCopy(job *model.Job, node model.NodeID, trusted bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.MayCopy(job, node, trusted)
}

// Reopen queues ended tasks again, and reports whether their job was still going on.
func (s *Service) Reopen(e corehome.Reopened) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	goesOn := s.core.GoesOn(e.Job)
	s.apply(e)
	return goesOn
}

// TaskOf returns the task for which a host speaks, if it is running there.
func (s *Service) TaskOf(sender corehome.Sender) (task int, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.core.TaskOf(sender)
}
