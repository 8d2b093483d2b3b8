package slurmcli

import (
	"cmp"
	"fmt"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// job is a script's status, and what it asked for.
type job struct {
	*pb.JobStatus
	request *pb.BatchRequest // empty if it was submitted on another node
	command model.Command
	isArray bool
	nodes   int  // for the job, or for each task of an array
	gangs   bool // it is an array of those, and shows each as one task
	size    int  // its rows
	options map[string]string
}

func newJob(st *pb.JobStatus, request *pb.BatchRequest) *job {
	r := request.GetRequest()
	j := &job{JobStatus: st, request: request, command: wire.Command(r.GetCommand()), nodes: max(int(r.GetGang().GetLeast()), 1)}
	j.isArray = j.command.HasItems() || r == nil && st.GetTasks() > 1
	return j
}

func numberOf(st *pb.JobStatus) int64 {
	n, _ := strconv.ParseInt(st.GetId(), 10, 64) // a script's is all digits
	return n
}

// option returns what one of sbatch's was set to. The job has no other record of those that mean nothing in a pool.
func (j *job) option(name string) string {
	if j.options == nil {
		j.options = map[string]string{}
		text := string(j.request.GetRequest().GetCommand().GetScript().GetText())
		ignore := func([]string) ([]jobfile.Setting, error) { return nil, nil }
		if s, err := slurm.Parse(text, ignore, wire.Strings(j.request.GetTyped().GetSbatch())...); err == nil {
			j.options = s.Options
		}
	}
	return wire.Text(j.options[name])
}

func (j *job) partition() string { return cmp.Or(j.option("partition"), pool) }

func (j *job) user() string {
	name, _, _ := strings.Cut(j.GetUser(), "@")
	return name
}

func (j *job) needs() *pb.Needs { return j.request.GetRequest().GetNeeds() }

func (j *job) script() *pb.Script { return j.request.GetRequest().GetCommand().GetScript() }

// requestedCPUs counts those on all its hosts. A job that takes all of a host's counts as having asked for one there.
func (j *job) requestedCPUs() int { return max(int(j.needs().GetCpus()), 1) * j.nodes }

func (j *job) commandLine() string {
	argv := j.command.Argv
	if path := string(j.request.GetTyped().GetScript()); path != "" && path != "-" && int(j.script().GetWord()) < len(argv) {
		args := argv[j.script().GetWord()+1:]
		return wire.Text(strings.Join(append([]string{absolute(string(j.request.GetTyped().GetDir()), path)}, args...), " "))
	}
	return ""
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// tresWith is what the job asked for in all, as trackable resources, with that many CPUs.
func (j *job) tresWith(cpus int) string {
	text := fmt.Sprint("cpu=", cpus)
	if gpus := int(j.needs().GetGpus()); gpus > 0 {
		text += fmt.Sprint(",gres/gpu=", gpus*j.nodes)
	}
	if memory := j.needs().GetMemory(); memory > 0 {
		text += ",mem=" + size(memory*int64(j.nodes))
	}
	return fmt.Sprint(text, ",node=", j.nodes)
}

// lastHeard stands in for the tasks while the job's home can't be asked. They are all in the job's own state.
func (j *job) lastHeard() (tasks []*pb.TaskInfo) {
	for task := range int(j.GetTasks()) {
		index, _ := j.command.Array.At(task)
		tasks = append(tasks, &pb.TaskInfo{Index: index, State: j.GetState(), Started: j.GetStarted(), Ended: j.GetEnded()})
	}
	return tasks
}

// rows makes one of each task, or of each gang of them, whose first runs the script.
func (j *job) rows(tasks []*pb.TaskInfo) (rows []*row) {
	for i, t := range tasks {
		if j.gangs || i%j.nodes == 0 {
			rows = append(rows, &row{job: j, task: t, number: numberOf(j.JobStatus) + int64(len(rows))})
		}
		r := rows[len(rows)-1]
		if t.GetNode() != "" && model.State(t.GetState()) != model.Queued {
			r.hosts = append(r.hosts, strings.Split(wire.Text(t.GetNode()), ",")...)
		}
	}
	j.size = len(rows)
	return rows
}

// notesOf says what there is to know of a job's end and its files.
func notesOf(st *pb.JobStatus) (notes []string) {
	for _, line := range append([]string{st.GetReason(), st.GetTrouble()}, describe.JobOf(st).Notes...) {
		if line != "" {
			notes = append(notes, wire.Text(line))
		}
	}
	return notes
}

// account is the user's on this machine. It has no numbers if they have none.
func (j *job) account() *user.User {
	if u, err := user.Lookup(j.user()); err == nil {
		return u
	}
	return &user.User{Username: j.user()}
}
