package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/condor"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A DAG is no job, but its jobs have these facts, by which its file's name stands for them all.
const (
	dagFact   = "dag"
	dagIDFact = "dag_id"
	postFact  = "dag_post"  // the job is a POST script, which decides for those that it waits for
	finalFact = "dag_final" // it is of the FINAL node
)

func dagFacts(job *condor.Job, path string) (facts []jobfile.Setting) {
	add := func(has bool, name, value string) {
		if has {
			facts = append(facts, jobfile.Setting{Flag: "fact", Value: name + "=" + value, As: "--fact"})
		}
	}
	if path == "" {
		path = "stdin"
	}
	add(job.DAG != 0, dagFact, wire.Text(strings.TrimSuffix(filepath.Base(path), ".dag")+".dag"))
	add(job.DAG != 0, dagIDFact, strconv.Itoa(job.DAG))
	add(job.Post, postFact, "true")
	add(job.Final, finalFact, "true")
	return facts
}

// dagJobs are those of one DAG, each after those that it waits for.
type dagJobs []*pb.JobStatus

// findDAG returns the latest DAG that a word names, if it names one. One from this directory goes first.
func findDAG(ctx context.Context, c *client.Client, word string) (dagJobs, error) {
	if !strings.HasSuffix(word, ".dag") {
		return nil, nil
	}
	var latest, latestHere string
	here, _ := os.Getwd() // without it, any will do
	dags := map[string]dagJobs{}
	stream, err := c.Jobs().List(ctx, &pb.JobRef{})
	err = wire.Receive(stream, err, func(s *pb.JobStatus) error {
		if id := s.GetFacts()[dagIDFact]; id != "" && s.GetFacts()[dagFact] == wire.Text(filepath.Base(word)) {
			if latest, dags[id] = id, append(dags[id], s); s.GetDir() == here {
				latestHere = id
			}
		}
		return nil
	})
	return dags[cmp.Or(latestHere, latest)], err
}

func (d dagJobs) ids(keep func(*pb.JobStatus) bool) (ids []string) {
	for _, s := range d {
		if keep(s) {
			ids = append(ids, s.GetId())
		}
	}
	return ids
}

func (d dagJobs) all() []string { return d.ids(func(*pb.JobStatus) bool { return true }) }

func (d dagJobs) lastFirst() []string {
	ids := d.all()
	slices.Reverse(ids)
	return ids
}

func (d dagJobs) unended() []string {
	return d.ids(func(s *pb.JobStatus) bool { return !model.State(s.GetState()).Final() })
}

// toCancel leaves the FINAL node to run, as DAGMan does, unless nothing else is left.
func (d dagJobs) toCancel() []string {
	if ids := slices.DeleteFunc(slices.Clone(d), isFinalNode).unended(); ids != nil {
		return ids
	}
	return d.unended()
}

func isFinalNode(s *pb.JobStatus) bool { return s.GetFacts()[finalFact] != "" }

// postOf returns the job of the POST script that decides for another, or nil.
func (d dagJobs) postOf(job *pb.JobStatus) *pb.JobStatus {
	for _, s := range d {
		if s.GetFacts()[postFact] != "" && slices.Contains(s.GetAfter(), job.GetId()) {
			return s
		}
	}
	return nil
}

// toRetry returns the jobs that ended badly, but for those that a POST script has passed.
func (d dagJobs) toRetry() []string {
	return d.ids(func(s *pb.JobStatus) bool {
		state := model.State(s.GetState())
		return state.Final() && state != model.Succeeded && model.State(d.postOf(s).GetState()) != model.Succeeded
	})
}

// forgiven returns the jobs for which a later one decides whether their failure matters.
func (d dagJobs) forgiven() []string {
	hasFinal := slices.ContainsFunc(d, isFinalNode)
	return d.ids(func(s *pb.JobStatus) bool { return hasFinal && !isFinalNode(s) || d.postOf(s) != nil })
}

// dagNames has the names of DAGs' jobs, by their IDs.
type dagNames map[string]string

func (n dagNames) learn(s *pb.JobStatus) {
	if s.GetFacts()[dagFact] != "" {
		n[s.GetId()] = s.GetName()
	}
}

// in puts them in place of the IDs in a job's reason.
func (n dagNames) in(reason string) string {
	for id, name := range n {
		reason = strings.ReplaceAll(reason, "job "+id+",", "node "+name+",")
	}
	return reason
}
