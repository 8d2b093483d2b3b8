package spec

import (
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// ofGangs describes a script's array on several hosts: a gang for each element, and a job that waits for them all.
func (j *Job) ofGangs() (*Submission, error) {
	if n := j.Array.Len(); n > model.MaxElements {
		return nil, fmt.Errorf("an array on several hosts may have %d elements, and this has %d; split it", model.MaxElements, n)
	}
	gang := j.gang()
	if err := checkAsNode(&model.Job{ID: j.ID, Needs: j.Needs, Gang: gang, Command: model.Command{Argv: j.argv(), Checkpoint: j.Checkpoint}}); err != nil {
		return nil, err
	}
	whole := *j
	whole.Nodes, whole.MPI = 0, ""
	s, err := whole.Submission()
	if err != nil {
		return nil, err
	}
	e := proto.CloneOf(s.Job)
	e.Request.Gang, e.Request.Command.Array = wire.FromGang(&gang), nil
	e.Batch.Tasks, e.Batch.Limit, e.Batch.Hold = 1, 0, true
	s.element, s.array = e, j.Array

	b := s.Job.GetBatch()
	b.After, b.AfterAny, b.Conditions, b.Either, b.Singleton = nil, b.GetTasks(), nil, false, false
	for task := range j.Array.Len() {
		index, _ := j.Array.At(task)
		b.After = append(b.After, string(model.ElementOf(j.ID, index)))
	}
	return s, nil
}

// Elements returns the IDs of the jobs to submit first, if the job is an array of gangs.
func (s *Submission) Elements() []string {
	if s.element == nil {
		return nil
	}
	return s.Job.GetBatch().GetAfter()
}

// Element returns the request for one of the Elements. It is held until the array is started.
func (s *Submission) Element(task int) *pb.BatchRequest {
	e := proto.CloneOf(s.element)
	e.Typed, e.Batch.CommandLine = s.Job.GetTyped(), s.Job.GetBatch().GetCommandLine()
	index, item := s.array.At(task)
	first, _ := strconv.Atoi(s.ID()) // a script's is digits
	command := e.GetRequest().GetCommand()
	e.Request.Id, command.Argv = s.Elements()[task], wire.Raw(model.Expand(wire.Strings(command.GetArgv()), item))
	command.Env = slices.Concat(command.GetEnv(), wire.Raw([]string{
		fmt.Sprint("SLURM_ARRAY_TASK_ID=", index), fmt.Sprint("SLURM_JOB_ID=", first+task), fmt.Sprint("SLURM_JOBID=", first+task),
	}))
	return e
}
