// Package prepare turns a user's request into a job: it fills in the class's and
// the node's defaults, refuses what can't work in this pool, and captures the inputs.
package prepare

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/ulimit"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Settings gives config.toml as it is now.
type Settings interface {
	// Fresh returns the settings in force.
	Fresh() *settings.Config
	// Err says what is wrong with the file, if anything.
	Err() error
}

// Preparer prepares the jobs of one node's users.
type Preparer struct {
	Nodes    *nodes.Directory
	Settings Settings
	Capturer *view.Capturer
	Private  []string // never shipped
}

// Describe turns a request into a job with no files yet: its own choices, over
// its class's, over the node's. What can't work is refused now.
func (p *Preparer) Describe(ctx context.Context, user local.User, r *pb.Request) (*model.Job, error) {
	// A misspelt --on would otherwise look like a refusal by every host.
	if err := p.Nodes.CheckOn(ctx, r.GetNeeds().GetOn()); err != nil {
		return nil, err
	}
	self, config := p.Nodes.Pool.Self(), p.Settings.Fresh()
	job := &model.Job{
		ID: model.JobID(r.GetId()), User: model.User{Pool: self.Pool, Owner: self.Owner, Name: user.Name}, Home: self, Tasks: 1,
		Command: wire.Command(r.GetCommand()), Needs: wire.Needs(r.GetNeeds()), Priority: int(r.GetPriority()),
		Gang: wire.Gang(r.GetGang()), Service: wire.Service(r.GetService()), Class: r.GetClass(), Facts: r.GetFacts(), Steering: wire.Steering(r.GetSteering()),
	}
	if user.PID != 0 { // else it is a retry, which has those of its submission
		job.Command.Ulimits = ulimit.Of(user.PID)
	}
	if err := job.Check(); err != nil {
		return nil, err
	}
	if err := applyClass(job, r, config); err != nil {
		return nil, err
	}
	how := &job.Steering
	if how.Mapper == "" && len(how.Order) == 0 {
		how.Mapper, how.Script = config.Jobs.Mapper.Name, config.Jobs.Mapper.Source
	}
	if s := &job.Service; s.Enabled() && len(s.Allow) > 0 {
		s.Allow = append(slices.DeleteFunc(s.Allow, func(entry string) bool { return entry == "me" }), job.User.String())
	}
	if r.GetOffline() && job.Gang.MPI != "" {
		return nil, errors.New("--mpi needs the network, so it can't be --offline")
	}
	return job, cmp.Or(shapeGang(job), job.Check(), checkFacts(job), p.Nodes.CheckPeers(job), p.checkExpressions(ctx, job), p.Nodes.CheckClusters(ctx, how.Clusters), p.Nodes.CheckNames(ctx, how.Order), home.CheckMapper(how))
}

func checkFacts(job *model.Job) error {
	for name, value := range job.Facts {
		if err := model.CheckJobFact(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (p *Preparer) checkExpressions(ctx context.Context, job *model.Job) error {
	how := &job.Steering
	if how.Require == "" && how.Rank == "" {
		return nil
	}
	return p.Nodes.NearestFirst(ctx, func(ads []model.Ad) error { return checkExpressions(job, ads) })
}

func checkExpressions(job *model.Job, ads []model.Ad) error {
	how := &job.Steering
	known := rule.Known{JobFacts: slices.Sorted(maps.Keys(job.Facts)), Growing: true}
	for _, ad := range ads {
		known.Labels = slices.AppendSeq(known.Labels, maps.Keys(ad.Labels))
		if ad.Profile != nil {
			known.HostFacts = slices.AppendSeq(known.HostFacts, maps.Keys(ad.Profile.Facts))
		}
	}
	check := func(flag, text string, compile func(string) (*rule.Expr, error)) error {
		if text == "" {
			return nil
		}
		e, err := compile(text)
		if err == nil {
			err = e.CheckNames(known)
		}
		if err != nil {
			return fmt.Errorf("%s %q: %w", flag, wire.Text(text), err)
		}
		return nil
	}
	return cmp.Or(check("--require", how.Require, rule.Condition), check("--rank", how.Rank, rule.Number))
}

// shapeGang turns the needs of one rank into those of one host.
func shapeGang(job *model.Job) error {
	g := &job.Gang
	job.Needs.Role = model.Ordinary
	if !g.Enabled() || g.Vacant {
		return nil
	}
	job.Tasks, g.Ranks = g.Least, max(g.Ranks, 1)
	if g.From == "" {
		job.Needs = job.Needs.Times(g.Ranks)
	} else if len(g.Slots) != g.Least {
		return errors.New("the job has not as many slots as hosts")
	}
	if g.MPI != "" {
		job.Command.Env = append(job.Command.Env, model.KeyVariable+"="+rand.Text())
	}
	return nil
}

// Warnings catches a misspelt --not-on or --not-cluster. That is no error, since a node may have left.
func (p *Preparer) Warnings(ctx context.Context, r *pb.Request) (lines []string) {
	if err := p.Nodes.CheckNames(ctx, r.GetNeeds().GetNotOn()); err != nil && p.Nodes.Pool.CutOff() == nil {
		lines = append(lines, wire.Text("--not-on: "+err.Error()))
	}
	if err := p.Nodes.CheckClusters(ctx, r.GetSteering().GetNotClusters()); err != nil && p.Nodes.Pool.CutOff() == nil {
		lines = append(lines, wire.Text("--not-cluster: "+err.Error()))
	}
	return lines
}
