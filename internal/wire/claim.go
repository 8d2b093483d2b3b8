package wire

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// FromOrder encodes o.
func FromOrder(o *model.Order) *pb.Order {
	out := &pb.Order{
		Claim: uint64(o.Claim.Serial), Serial: uint64(o.Serial), LeaseId: uint64(o.LeaseID), Renews: int64(o.Renews),
		Add: Each(o.Add, fromAssignment), Recall: o.Recall, Known: o.Known, Keep: o.Keep, Close: o.Close, Move: o.Move, Stop: o.Stop,
		Booking: fromBooking(o.Booking), Worth: o.Worth, Pace: int64(o.Pace), HostList: FromHostList(o.HostList), Succession: FromSuccession(o.Succession),
	}
	if o.Ask != nil {
		out.Ask = &pb.Ask{Job: FromJob(o.Ask.Job), Believed: o.Ask.Believed, Wait: o.Ask.Wait, Waited: int64(o.Ask.Waited), Succeeds: uint64(o.Ask.Succeeds)}
	}
	return out
}

// Order decodes an order. It can only be about its sender's own claim.
func Order(from model.Peer, o *pb.Order) model.Order {
	out := model.Order{
		Claim:  model.ClaimID{Home: from.ID, Serial: model.Serial(o.GetClaim())},
		Serial: model.Serial(o.GetSerial()), LeaseID: model.Serial(o.GetLeaseId()), Renews: model.Time(o.GetRenews()),
		Add: Each(few(o.GetAdd()), assignment), Recall: few(o.GetRecall()), Known: o.GetKnown(), Keep: few(o.GetKeep()), Close: o.GetClose(), Move: o.GetMove(), Stop: o.GetStop(),
		Pace: duration(o.GetPace()), Booking: booking(o.GetBooking()), Worth: worth(o.GetWorth()), HostList: HostList(o.GetHostList()), Succession: Succession(o.GetSuccession()),
	}
	if ask := o.GetAsk(); ask != nil {
		out.Ask = &model.Ask{
			Job: Job(from, ask.GetJob()), Believed: amount(ask.GetBelieved()), Wait: ask.GetWait(), Waited: duration(ask.GetWaited()), Succeeds: model.Serial(ask.GetSucceeds())}
	}
	return out
}

// few cuts a list of attempts to twice what an honest claim can have.
func few[T any](list []T) []T { return list[:min(len(list), 2*model.MaxAttempts)] }

// FromReport encodes r.
func FromReport(r *model.Report) *pb.Report {
	out := &pb.Report{
		Claim: uint64(r.Claim.Serial), Job: string(r.Job), LeaseId: uint64(r.LeaseID), Serial: uint64(r.Serial),
		Stamp: int64(r.Stamp), Renewal: r.Renewal, Phase: uint32(r.Phase), Seen: r.Seen,
		Outcomes: Each(r.Outcomes, FromOutcome), Refusal: FromRefusal(r.Refusal),
		Priority: r.Priority, StagedBytes: int64(r.Staged.Bytes), StagedIn: int64(r.Staged.Took), Facts: r.Facts,
		Port: uint32(r.Port), Opening: fromOpening(r.Opening), Watching: r.Watching, HostList: uint64(r.HostList),
	}
	if r.Checkpoint != nil {
		out.Checkpoint = FromOutcome(*r.Checkpoint)
	}
	if r.Correction != nil {
		out.Correction = FromAd(r.Correction)
	}
	if r.Running != nil {
		out.Running = fromAssignment(*r.Running)
		out.Running.Item, out.Running.Resume = nil, nil
		out.Headway = FromHeadway(&r.Headway)
	}
	return out
}

// Report decodes a report to that home.
func Report(from model.Peer, home model.NodeID, r *pb.Report) model.Report {
	out := model.Report{
		Claim: model.ClaimID{Home: home, Serial: model.Serial(r.GetClaim())}, Job: model.JobID(r.GetJob()),
		LeaseID: model.Serial(r.GetLeaseId()), Serial: model.Serial(r.GetSerial()), Stamp: model.Time(r.GetStamp()),
		Renewal: r.GetRenewal(), Phase: model.Phase(min(r.GetPhase(), uint32(model.Gone))), Refusal: Refusal(r.GetRefusal()),
		Seen: r.GetSeen(), Outcomes: Each(few(r.GetOutcomes()), Outcome),
		Priority: Finite(r.GetPriority()), Staged: model.Transfer{Bytes: size(r.GetStagedBytes()), Took: duration(r.GetStagedIn())}, Facts: Texts(r.GetFacts()),
		Port: port(r.GetPort()), Opening: opening(r.GetOpening()), Watching: r.GetWatching(), HostList: model.Serial(r.GetHostList()),
	}
	if r.GetCorrection() != nil {
		ad := Ad(from, r.GetCorrection())
		out.Correction = &ad
	}
	if r.GetRunning() != nil {
		running := assignment(r.GetRunning())
		running.Resume, out.Running = nil, &running
		out.Headway = Headway(r.GetHeadway())
	}
	if r.GetCheckpoint() != nil {
		out.Checkpoint = new(Outcome(r.GetCheckpoint()))
	}
	return out
}

// FromRefusal encodes r.
func FromRefusal(r model.Refusal) *pb.Refusal {
	if r == (model.Refusal{}) {
		return nil
	}
	return &pb.Refusal{Reason: uint32(r.Reason), Text: Text(r.Text)}
}

// Refusal decodes r.
func Refusal(r *pb.Refusal) model.Refusal {
	return model.Refusal{Reason: model.Reason(min(r.GetReason(), 255)), Text: Text(r.GetText())}
}

func fromAssignment(a model.Assignment) *pb.Assignment {
	return &pb.Assignment{N: a.N, Task: uint32(a.Task), Try: uint32(a.Try), Item: []byte(a.Item), Resume: FromCheckpoint(a.Resume), Unprompted: a.Unprompted}
}

func assignment(a *pb.Assignment) model.Assignment {
	return model.Assignment{N: a.GetN(), Task: int(a.GetTask()), Try: int(min(a.GetTry(), 1<<30)), Item: string(a.GetItem()), Resume: Checkpoint(a.GetResume()),
		Unprompted: a.GetUnprompted()}
}

// FromCheckpoint encodes c, which may be nil.
func FromCheckpoint(c *model.Checkpoint) *pb.Checkpoint {
	if c == nil {
		return nil
	}
	return &pb.Checkpoint{Try: uint32(c.Try), Ran: int64(c.Ran), Changes: FromBlob(c.Changes), Stdout: FromBlob(c.Stdout), Stderr: FromBlob(c.Stderr),
		StdoutCut: Text(c.Cut[0]), StderrCut: Text(c.Cut[1])}
}

// Checkpoint decodes c, which may be nil.
func Checkpoint(c *pb.Checkpoint) *model.Checkpoint {
	if c == nil {
		return nil
	}
	return &model.Checkpoint{Try: int(c.GetTry()), Ran: duration(c.GetRan()), Changes: Blob(c.GetChanges()), Stdout: Blob(c.GetStdout()), Stderr: Blob(c.GetStderr()),
		Cut: model.Cuts{Text(c.GetStdoutCut()), Text(c.GetStderrCut())}}
}

// FromOutcome encodes o.
func FromOutcome(o model.Outcome) *pb.Outcome {
	return &pb.Outcome{
		Assignment: fromAssignment(model.Assignment{N: o.N, Task: o.Task, Try: o.Try, Item: o.Item}), Ending: uint32(o.Ending), Code: int32(o.Code), Text: Text(o.Text),
		Ran: int64(o.Ran), Age: int64(o.Age), Cpu: int64(o.CPU), PeakMemory: int64(o.PeakMemory),
		Withheld: Raw(o.Withheld), Dropped: Text(o.Dropped), Unvouched: o.Unvouched, StdoutCut: Text(o.Cut[0]), StderrCut: Text(o.Cut[1]),
		Changes: FromBlob(o.Changes), Stdout: FromBlob(o.Stdout), Stderr: FromBlob(o.Stderr), Remote: o.Remote, Saved: o.Saved,
		Dismissed: o.Dismissed, Listened: o.Listened, Skipped: o.Skipped, Grown: Each(o.Grown, FromGrowth),
	}
}

// Outcome decodes o.
func Outcome(o *pb.Outcome) model.Outcome {
	return model.Outcome{
		Assignment: assignment(o.GetAssignment()), Ending: model.Ending(min(o.GetEnding(), uint32(model.LastEnding))),
		Code: min(max(int(o.GetCode()), 0), 255), Text: Text(o.GetText()),
		Ran: duration(o.GetRan()), Age: duration(o.GetAge()), CPU: duration(o.GetCpu()), PeakMemory: size(o.GetPeakMemory()),
		Withheld: Strings(o.GetWithheld()[:min(len(o.GetWithheld()), model.MaxWithheld)]), Unvouched: o.GetUnvouched(), Cut: model.Cuts{Text(o.GetStdoutCut()), Text(o.GetStderrCut())},
		Changes: Blob(o.GetChanges()), Stdout: Blob(o.GetStdout()), Stderr: Blob(o.GetStderr()), Remote: o.GetRemote(), Saved: o.GetSaved(),
		Dismissed: o.GetDismissed(), Listened: o.GetListened(), Skipped: int64(size(o.GetSkipped())), Grown: Growths(o.GetGrown()), Dropped: Text(o.GetDropped()),
	}
}

// FromHeadway encodes w.
func FromHeadway(w *model.Headway) *pb.Headway {
	return &pb.Headway{
		Age: int64(w.Age), Cpu: int64(w.Using.CPU), Cores: w.Using.Cores, Memory: int64(w.Using.Memory),
		Ran: int64(w.Ran), AtRisk: int64(w.AtRisk), Stalled: int64(w.Stalled), Frozen: FromRefusal(w.Frozen), Leaving: w.Leaving,
		Unsaved: Text(w.Unsaved), Listening: w.Listening, Connections: uint32(w.Connections),
	}
}

// Headway decodes w.
func Headway(w *pb.Headway) model.Headway {
	return model.Headway{
		Age: duration(w.GetAge()), Using: model.Using{CPU: duration(w.GetCpu()), Cores: max(Finite(w.GetCores()), 0), Memory: model.Bytes(max(w.GetMemory(), 0))},
		Ran: duration(w.GetRan()), AtRisk: duration(w.GetAtRisk()), Stalled: duration(w.GetStalled()), Frozen: Refusal(w.GetFrozen()), Leaving: w.GetLeaving(),
		Unsaved: Text(w.GetUnsaved()), Listening: w.GetListening(), Connections: count(w.GetConnections()),
	}
}
