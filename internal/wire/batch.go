package wire

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Why decodes a reply.
func Why(r *pb.WhyReply) model.Why {
	return model.Why{Summary: Text(r.GetSummary()), TooFew: r.GetTooFew(), Service: r.GetStatus().GetService(), Hosts: Each(r.GetHosts(), func(h *pb.HostReason) model.HostReason {
		return model.HostReason{Host: Text(h.GetHost()), Refusal: Refusal(h.GetRefusal())}
	})}
}

// CleanStatus returns what a home may say of a job, fit to print.
func CleanStatus(s *pb.JobStatus) *pb.JobStatus {
	return &pb.JobStatus{
		Id: Text(s.GetId()), Name: Text(s.GetName()), User: Text(s.GetUser()), Title: Text(s.GetTitle()), Dir: Text(s.GetDir()),
		Home: Text(s.GetHome()), State: min(s.GetState(), uint32(model.Cancelled)), Reason: Text(s.GetReason()), After: Each(s.GetAfter(), Text),
		Tasks: s.GetTasks(), Running: s.GetRunning(), Succeeded: s.GetSucceeded(), Failed: s.GetFailed(), Priority: s.GetPriority(),
		Submitted: s.GetSubmitted(), Started: s.GetStarted(), Ended: s.GetEnded(), Round: s.GetRound(), Facts: Texts(s.GetFacts()), Held: s.GetHeld(), Service: s.GetService(),
		CutLogs: s.GetCutLogs(), Unvouched: s.GetUnvouched(), Run: s.GetRun(), Resumed: s.GetResumed(), DoneBefore: s.GetDoneBefore(),
		Requires: Each(s.GetRequires(), Text), CommandLine: s.GetCommandLine(),
		Standbys: Each(s.GetStandbys(), Text), Uncopied: Text(s.GetUncopied()), Witnessed: s.GetWitnessed(),
		Withheld:   Each(s.GetWithheld(), Text),
		Cancelled:  s.GetCancelled(),
		HeldWrites: s.GetHeldWrites(), // these and the command line are cleaned where they are shown
	}
}

// Counts returns how many of a job's tasks are in each state.
func Counts(s *pb.JobStatus) model.Counts {
	c := model.Counts{Running: int(s.GetRunning()), Succeeded: int(s.GetSucceeded()), Failed: int(s.GetFailed())}
	if rest := int(s.GetTasks()) - c.Running - c.Succeeded - c.Failed; model.State(s.GetState()).Final() {
		c.Cancelled = rest
	} else {
		c.Cancelled = min(int(s.GetCancelled()), rest)
		c.Queued = rest - c.Cancelled
	}
	return c
}

// FromHostReason encodes r.
func FromHostReason(r model.HostReason) *pb.HostReason {
	return &pb.HostReason{Host: r.Host, Refusal: FromRefusal(r.Refusal)}
}
