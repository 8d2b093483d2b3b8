package wire

import (
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// FromJob encodes what a host needs of j.
func FromJob(j *model.Job) *pb.Job {
	return &pb.Job{
		Id: string(j.ID), User: j.User.Name, Command: FromCommand(&j.Command), Workspace: fromWorkspace(&j.Workspace),
		Needs: FromNeeds(&j.Needs), Priority: int32(j.Priority), Attached: j.Attached, Once: j.Once, HandedBy: j.HandedBy,
		HandedGroups: j.HandedGroups, Tasks: uint32(j.Tasks), Name: j.Name, Class: j.Class, Facts: j.Facts, Gang: FromGang(&j.Gang), Service: FromService(&j.Service),
		Key: []byte(j.Key), Relays: Each(j.Relays, func(r model.Relay) *pb.Relay { return &pb.Relay{Owner: r.Owner, Groups: r.Groups} }),
	}
}

// Job decodes a job of that home.
func Job(home model.Peer, j *pb.Job) *model.Job {
	user := model.User{Pool: home.Pool, Owner: home.Owner, Name: Text(j.GetUser())}
	// The home only passes on the origin's word, so it can't pose as the origin.
	qualified := func(name string) string { return model.Qualify(home.Via(), Text(name)) }
	by := qualified(j.GetHandedBy())
	if by != "" && by != home.Owner {
		user.Owner = by + " via " + home.Owner
	}
	relays := Each(j.GetRelays(), func(r *pb.Relay) model.Relay {
		return model.Relay{Owner: qualified(r.GetOwner()), Groups: Each(r.GetGroups(), qualified)}
	})
	if i := slices.IndexFunc(relays, func(r model.Relay) bool { return r.Owner != home.Owner }); i >= 0 && user.Owner == home.Owner {
		user.Owner += " via " + relays[i].Owner
	}
	return &model.Job{
		Key: string(j.GetKey()), Relays: relays,
		ID: model.JobID(Text(j.GetId())), User: user, HandedBy: by, HandedGroups: Each(j.GetHandedGroups(), qualified),
		Home: home, Tasks: int(j.GetTasks()), Name: Text(j.GetName()), Class: Text(j.GetClass()), Facts: Texts(j.GetFacts()),
		Command: Command(j.GetCommand()), Workspace: workspace(j.GetWorkspace()), Needs: Needs(j.GetNeeds()),
		Priority: int(j.GetPriority()), Attached: j.GetAttached(), Once: j.GetOnce(), Gang: Gang(j.GetGang()), Service: Service(j.GetService()),
	}
}

// FromCommand encodes c.
func FromCommand(c *model.Command) *pb.Command {
	s := c.Streams
	var checkpoint *pb.Checkpointing
	if k := &c.Checkpoint; k.Enabled() {
		checkpoint = &pb.Checkpointing{Path: []byte(k.Path), Signal: k.Signal, Every: int64(k.Every)}
	}
	return &pb.Command{Script: FromScript(c.Script), Checkpoint: checkpoint, Argv: Raw(c.Argv), Env: Raw(c.Env), Time: int64(c.Time), Ulimits: c.Ulimits, Ports: Each(c.Ports, func(port int) uint32 { return uint32(port) }),
		Condor: []byte(c.Condor), Listed: c.Listed, Array: Each(c.Array, fromRange), Streams: &pb.Streams{
			NoInput: s.NoInput, Merged: s.Merged, Window: &pb.Window{Rows: uint32(s.Rows), Cols: uint32(s.Cols)}, Terminal: s.Terminal[:],
			InPipe: s.InPipe, OutPipe: s.OutPipe,
		}}
}

// Command decodes c.
func Command(c *pb.Command) model.Command {
	s, k := c.GetStreams(), c.GetCheckpoint()
	streams := model.Streams{NoInput: s.GetNoInput(), Merged: s.GetMerged(), InPipe: s.GetInPipe(), OutPipe: s.GetOutPipe()}
	streams.Rows, streams.Cols = Window(s.GetWindow())
	if streams.Rows > 0 {
		copy(streams.Terminal[:], s.GetTerminal())
	}
	return model.Command{
		Argv: Strings(c.GetArgv()), Env: Strings(c.GetEnv()), Time: duration(c.GetTime()), Streams: streams, Ulimits: c.GetUlimits(), Ports: Each(c.GetPorts(), func(port uint32) int { return int(uint16(port)) }),
		Array: Each(c.GetArray(), toRange), Listed: c.GetListed(), Script: script(c.GetScript()), Condor: string(c.GetCondor()),
		Checkpoint: model.Checkpointing{Path: string(k.GetPath()), Signal: Text(k.GetSignal()), Every: duration(k.GetEvery())},
	}
}

// FromScript encodes s, which may be nil.
func FromScript(s *model.Script) *pb.Script {
	if s == nil {
		return nil
	}
	return &pb.Script{
		Text: []byte(s.Text), Word: uint32(s.Word), Stdin: []byte(s.Stdin), Stdout: []byte(s.Stdout), Stderr: []byte(s.Stderr),
		Append: s.Append, Tasks: uint32(s.Tasks), Cpus: uint32(s.CPUs),
		Signal: s.Warning.Signal, SignalBefore: int64(s.Warning.Before), SignalScript: s.Warning.Script,
	}
}

func script(s *pb.Script) *model.Script {
	if s == nil {
		return nil
	}
	return &model.Script{
		Text: string(s.GetText()), Word: int(s.GetWord()), Stdin: string(s.GetStdin()), Stdout: string(s.GetStdout()), Stderr: string(s.GetStderr()),
		Append: s.GetAppend(), Tasks: int(min(s.GetTasks(), model.MaxHosts*model.MaxRanks)), CPUs: int(min(s.GetCpus(), model.MaxCPUs)),
		Warning: model.Warning{Signal: Text(s.GetSignal()), Before: time.Duration(s.GetSignalBefore()), Script: s.GetSignalScript()},
	}
}

func fromRange(r model.Range) *pb.Range {
	return &pb.Range{First: r.First, Step: r.Step, Count: uint32(r.Count), Width: uint32(r.Width)}
}

func toRange(r *pb.Range) model.Range {
	return model.Range{First: r.GetFirst(), Step: max(r.GetStep(), 1), Count: int(r.GetCount()), Width: int(min(r.GetWidth(), 20))}
}

// Batch decodes a job as its home sees it.
func Batch(home model.Peer, b *pb.Batch) *model.Job {
	job := Job(home, b.GetJob())
	job.Attached, job.Pinned = false, b.GetPinned()
	job.Name, job.Steering = Text(b.GetName()), Steering(b.GetSteering())
	job.Tasks, job.Limit, job.Retries, job.MaxFailures = int(b.GetTasks()), int(b.GetLimit()), int(b.GetRetries()), int(b.GetMaxFailures())
	return job
}

// FromIDs encodes a list of jobs.
func FromIDs(ids []model.JobID) []string {
	return Each(ids, func(id model.JobID) string { return string(id) })
}

// IDs decodes one.
func IDs(ids []string) []model.JobID {
	return Each(ids, func(id string) model.JobID { return model.JobID(Text(id)) })
}

// FromSteering encodes s.
func FromSteering(s *model.Steering) *pb.Steering {
	return &pb.Steering{
		Require: s.Require, Rank: s.Rank, Mapper: s.Mapper, Script: []byte(s.Script), Order: s.Order,
		Peers: s.Peers, Clusters: s.Clusters, NotClusters: s.NotClusters, With: FromIDs(s.With), Programs: s.Programs,
	}
}

// Steering decodes s. Expressions and scripts are bounded where they are compiled.
func Steering(s *pb.Steering) model.Steering {
	return model.Steering{
		Require: s.GetRequire(), Rank: s.GetRank(), Mapper: Text(s.GetMapper()), Script: string(s.GetScript()), Order: Each(s.GetOrder(), Text),
		Peers: Each(s.GetPeers(), Text), Clusters: Each(s.GetClusters(), Text), NotClusters: Each(s.GetNotClusters(), Text), With: IDs(s.GetWith()), Programs: Texts(s.GetPrograms()),
	}
}

// Window decodes a terminal's size.
func Window(w *pb.Window) (rows, cols uint16) {
	return uint16(min(w.GetRows(), math.MaxUint16)), uint16(min(w.GetCols(), math.MaxUint16))
}

// FromNeeds encodes n.
func FromNeeds(n *model.Needs) *pb.Needs {
	return &pb.Needs{
		Cpus: int32(n.CPUs), Memory: int64(n.Memory), Platform: n.Platform, On: Each(n.On, Text), NotOn: Each(n.NotOn, Text),
		Gpus: int32(n.GPUs), Apart: FromIDs(n.Apart), Exclusive: n.Exclusive, Role: uint32(n.Role),
		Overflow: n.Overflow, Whole: n.Whole,
	}
}

// Needs decodes n.
func Needs(n *pb.Needs) model.Needs {
	needs := model.Needs{
		CPUs: int(n.GetCpus()), Memory: size(n.GetMemory()), Platform: Text(n.GetPlatform()), On: n.GetOn(), NotOn: n.GetNotOn(),
		GPUs: count(n.GetGpus()), Apart: IDs(n.GetApart()),
		Exclusive: n.GetExclusive(), Role: model.Role(min(n.GetRole(), uint32(model.Worker))), Overflow: n.GetOverflow(),
		Whole: n.GetWhole(),
	}
	if needs.CPUs != model.AllCPUs {
		needs.CPUs = min(max(needs.CPUs, 1), model.MaxCPUs)
	}
	return needs
}

// FromMounts encodes a list of mounts.
func FromMounts(mounts []model.Mount) []*pb.Mount {
	return Each(mounts, func(m model.Mount) *pb.Mount { return &pb.Mount{Path: []byte(m.Path), Writable: m.Writable} })
}

// Mounts decodes a list of mounts.
func Mounts(mounts []*pb.Mount) []model.Mount {
	return Each(mounts, func(m *pb.Mount) model.Mount {
		return model.Mount{Path: string(m.GetPath()), Writable: m.GetWritable()}
	})
}

func fromWorkspace(w *model.Workspace) *pb.Workspace {
	return &pb.Workspace{
		Dir: []byte(w.Dir), Home: []byte(w.Home), Umask: w.Umask, Inputs: FromBlob(w.Inputs), InputBytes: w.InputBytes,
		Returns: Raw(w.Returns), Ignore: Raw(w.Ignore), Program: []byte(w.Program),
		Mounts: FromMounts(w.Mounts), Caches: Raw(w.Caches), Needs: Raw(w.Needs), Offline: w.Offline, Append: Raw(w.Append),
		OnDemand: w.OnDemand, Live: w.Live, System: uint32(w.System), Image: w.Image, Project: []byte(w.Project),
		InSystem: Raw(w.InSystem), Whole: Raw(w.Whole), Outline: w.Outline, Exact: w.Exact, Root: w.Root, InTurn: w.InTurn,
	}
}

func workspace(w *pb.Workspace) model.Workspace {
	return model.Workspace{
		Dir: string(w.GetDir()), Home: string(w.GetHome()), Umask: w.GetUmask() & 0o777,
		Inputs: Blob(w.GetInputs()), InputBytes: int64(size(w.GetInputBytes())),
		Returns: Strings(w.GetReturns()), Ignore: Strings(w.GetIgnore()), Program: string(w.GetProgram()),
		Mounts: Mounts(w.GetMounts()), Caches: Strings(w.GetCaches()), Needs: Strings(w.GetNeeds()), Offline: w.GetOffline(),
		Append:   Strings(w.GetAppend()),
		OnDemand: w.GetOnDemand(), Live: w.GetLive(), System: model.System(min(w.GetSystem(), uint32(model.ImageSystem))), Image: Text(w.GetImage()),
		Project: string(w.GetProject()), InSystem: Strings(w.GetInSystem()), Whole: Strings(w.GetWhole()), Outline: w.GetOutline(), Exact: w.GetExact(),
		Root: w.GetRoot(), InTurn: w.GetInTurn(),
	}
}
