package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/export"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/filespb"
	"github.com/lullpool/lull/internal/wire/pb"
)

// exportCheck is how often an export that holds files open looks whether its job has ended.
const exportCheck = 10 * time.Second

// exported is a batch's or a service's files on demand.
type exported struct {
	*export.Export
	uid uint32
}

// newExport begins to serve a job's files, with what its user has allowed for the project.
func (s *Origin) newExport(actor userfs.Actor, ws *model.Workspace, scope view.Scope, stored bool) (*export.Export, error) {
	e, err := s.exporter.Export(actor, *ws, scope, stored)
	if err != nil {
		return nil, err
	}
	for _, path := range s.Consent.Allowed(actor.UID, cmp.Or(ws.Project, ws.Dir)) {
		e.Allow(path)
	}
	return e, nil
}

// reachOf returns that of a user's jobs on a node.
func (s *Origin) reachOf(uid uint32, node model.Peer) model.Reach {
	switch {
	case node.Via() != "":
		return model.CopyReach
	case s.Consent.Trusts(uid, node):
		return model.FullReach
	}
	return model.ProjectReach
}

// reachThrough returns the reach that a job's homes, past and present, leave it, and the one that decides.
func (s *Origin) reachThrough(uid uint32, id model.JobID, home model.Peer) (model.Peer, model.Reach) {
	if job := s.Deliveries.Find(id); job != nil && s.reachOf(uid, home) == model.FullReach {
		if former, is := job.Untrusted(); is {
			home = former
		}
	}
	return home, s.reachOf(uid, home)
}

// namedHost is a host as a job's home names it.
type namedHost interface {
	GetId() string
	GetName() string
	GetOwner() string
	GetOwnerKnown() bool
}

// reachOnHost is reachThrough, for one of the job's hosts.
func (s *Origin) reachOnHost(uid uint32, id model.JobID, home model.Peer, h namedHost) (model.Peer, model.Reach) {
	if home, level := s.reachThrough(uid, id, home); level != model.FullReach {
		return home, level
	}
	host := model.Peer{ID: model.NodeID(h.GetId()), Name: h.GetName(), Owner: h.GetOwner(), OwnerKnown: h.GetOwnerKnown()}
	return host, s.reachOf(uid, host)
}

// denial says why a task may not go on, and what would allow it.
func denial(path string, untrusted model.Peer) string {
	return wire.Text(fmt.Sprintf("the task needs %s, which is beyond the job's reach, as you have not trusted %s; add %s, or run `%s`",
		path, untrusted.Name, shellsyntax.Line([]string{"--in", path}), trustCommand(untrusted)))
}

// trustCommand returns what trusts a node. For a pilot it trusts all of its kind, as the next has another name.
func trustCommand(node model.Peer) string {
	if _, is := trust.Sponsor(node.Owner); is {
		return shellsyntax.Line([]string{"lull", "trust", node.Owner})
	}
	return "lull trust " + node.Name
}

// submitted returns the record of a job that has not ended, or nil.
func (s *Origin) submitted(id model.JobID) *pb.Submission {
	s.mu.Lock()
	o := s.offers[id]
	s.mu.Unlock()
	if o != nil {
		return o.record
	} else if job := s.Deliveries.Find(id); job != nil {
		return job.Unfinished()
	}
	return nil
}

// exportOf returns a job's files for its home, for as long as the job lasts.
func (s *Origin) exportOf(home model.NodeID, id model.JobID) (*exported, error) {
	sub := s.submitted(id)
	known := model.NodeID(sub.GetHome())
	if job := s.Deliveries.Find(id); job != nil { // which knows of a move before that is stored
		known = job.Home()
	}
	if sub == nil || known != home || !sub.GetJob().GetWorkspace().GetOnDemand() {
		code := codes.FailedPrecondition
		if _, err := s.Store.Submission(id); sub == nil && errors.Is(err, store.ErrNotFound) {
			code = codes.NotFound
		}
		return nil, status.Errorf(code, "%s, where the job was submitted, no longer has it; submit it again", s.Pool.Self().Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.exports[id]; e != nil {
		return e, nil
	}
	ws, actor := wire.Job(model.Peer{}, sub.GetJob()).Workspace, userfs.Actor{UID: sub.GetUid(), GID: sub.GetGid(), Groups: sub.GetGroups()}
	e, err := s.newExport(actor, &ws, scopeOf(sub.GetScope()), true)
	if err != nil {
		return nil, err
	}
	s.exports[id] = &exported{e, actor.UID}
	s.closeWhenEnded(id, s.exports[id])
	return s.exports[id], nil
}

// shownTo returns the files that a job may have read on demand.
func (s *Origin) shownTo(id model.JobID) []model.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.exports[id]; e != nil {
		return e.Shown()
	}
	return nil
}

func (s *Origin) closeWhenEnded(id model.JobID, e *exported) {
	time.AfterFunc(exportCheck, func() {
		s.mu.Lock()
		current := s.exports[id] == e
		s.mu.Unlock()
		if current && s.submitted(id) != nil && s.ctx.Err() == nil {
			s.closeWhenEnded(id, e)
		} else if current {
			s.closeExport(id)
		}
	})
}

// closeExport is for a job that has ended. A retry makes another, with the job's reach as it is then.
func (s *Origin) closeExport(id model.JobID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.exports[id]; e != nil {
		e.Close()
		delete(s.exports, id)
	}
}

// Relayed implements jobs.Exports. A host has no more reach than the home that passes its files on.
func (s *Origin) Relayed(ctx context.Context, home model.Peer, q *filespb.ViewQuery) (*filespb.ViewAnswer, error) {
	id := model.JobID(q.GetJob())
	if job := s.Deliveries.Find(id); job != nil && job.Home() != home.ID { // news of a take-over has yet to reach one of the two
		return &filespb.ViewAnswer{Away: s.Pool.Self().Name + ", where the job was submitted, takes another node for its home"}, nil
	} else if job != nil {
		if err := job.CatchUp(ctx, q.GetBegin(), q.GetAgain()); err != nil {
			return &filespb.ViewAnswer{Away: wire.Text(err.Error())}, ctx.Err()
		}
	}
	e, err := s.exportOf(home.ID, id)
	if err != nil {
		return nil, err
	}
	untrusted, level := s.reachOnHost(e.uid, id, home, q.GetHost())
	if level == model.CopyReach {
		return nil, status.Error(codes.FailedPrecondition, "another pool gets only what was captured")
	}
	a, err := e.Answer(ctx, level, q)
	if path := string(q.GetNeeds()); err == nil && path != "" && level < model.FullReach && e.Beyond(path) {
		a.Denied = denial(path, untrusted)
	}
	return a, err
}

// Exported implements jobs.Exports.
func (s *Origin) Exported(home model.Peer, job model.JobID, level model.Reach) cas.Source {
	e, err := s.exportOf(home.ID, job)
	if err != nil {
		return nil
	}
	_, most := s.reachThrough(e.uid, job, home)
	return e.Contents(min(level, most))
}

func scopeOf(s *pb.Scope) view.Scope {
	return view.Scope{
		Given: wire.Strings(s.GetGiven()), Named: wire.Strings(s.GetNamed()), Software: wire.Strings(s.GetSoftware()), Search: wire.Strings(s.GetSearch()),
		Ignore: wire.Strings(s.GetIgnore()), Image: string(s.GetImage()), Only: s.GetOnly(), Command: s.GetCommand(),
	}
}

func fromScope(s *view.Scope) *pb.Scope {
	return &pb.Scope{
		Given: wire.Raw(s.Given), Named: wire.Raw(s.Named), Software: wire.Raw(s.Software), Search: wire.Raw(s.Search),
		Ignore: wire.Raw(s.Ignore), Image: []byte(s.Image), Only: s.Only, Command: s.Command,
	}
}
