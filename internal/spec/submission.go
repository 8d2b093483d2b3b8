package spec

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Submission is a batch or a service, ready to send to the node.
type Submission struct {
	Job      *pb.BatchRequest
	Items    [][]byte         // its list in blocks, each item followed by a NUL
	Finally  *pb.BatchRequest // its closing command, if it has one
	Warnings []string

	// Of an array of gangs.
	element *pb.BatchRequest // what they have in common
	array   model.Array
}

// ID returns the job's.
func (s *Submission) ID() string { return s.Job.GetRequest().GetId() }

// HoldGraph keeps a graph's jobs from starting until all have been submitted, in that order. It returns the places of those
// that must then be started: a job that needs another of the graph to succeed waits by itself.
func HoldGraph(jobs []*Submission) (held []int) {
	earlier := map[string]*Submission{}
	for place, s := range jobs {
		b, waits := s.Job.GetBatch(), false
		for i, id := range b.GetAfter() {
			if a := earlier[id]; a != nil && s.Elements() == nil {
				a.Job.Batch.Awaited = a.Elements() == nil
				waits = waits || i < len(b.GetAfter())-int(b.GetAfterAny())
			}
		}
		if !waits && !b.GetHold() {
			b.Hold, held = true, append(held, place)
		}
		earlier[s.ID()] = s
	}
	return held
}

// Submission checks a job that its home will store, and describes it as it would run here and now.
func (j *Job) Submission() (*Submission, error) {
	if err := j.check(); err != nil {
		return nil, err
	}
	if j.Script != nil && j.Nodes > 1 && j.Array != nil {
		return j.ofGangs()
	}
	template, err := j.template()
	if err != nil {
		return nil, usage(err.Error(), "")
	}
	request, err := j.request(template.Argv)
	if err != nil {
		return nil, err
	}
	s := &Submission{Items: j.Items.Blocks, Job: &pb.BatchRequest{
		Request: request, Sample: wire.Raw(template.Sample), Named: wire.Raw(template.Named), Home: j.Home, Append: wire.Raw(j.Append), Once: j.Once,
		Batch: &pb.Batch{
			Name: j.Name, Title: j.title(), Tasks: uint32(j.Tasks()), Limit: uint32(j.limit()), Retries: uint32(j.Retries), MaxFailures: uint32(j.MaxFailures),
			After: slices.Concat(j.After, j.AfterAny), AfterAny: uint32(len(j.AfterAny)), Pinned: j.NoMigrate, Hold: j.Hold,
			Begin: max(j.Begin.Unix(), 0), ListSource: j.ListSource,
		},
	}}
	if j.ignoresItems() {
		s.Warnings = append(s.Warnings, "the shell line has no {}, so its tasks differ only in $LULL_ITEM")
	}
	if j.Items.Padded > 0 && (j.Shell != nil || len(j.Command) > 0) {
		s.Warnings = append(s.Warnings, fmt.Sprintf("spaces around a line of the list are part of its item, first in line %d; if they are not meant, take them out and submit again", j.Items.Padded))
	}
	if found := parallelsOwn(template.Argv); found != "" && j.hasItems() {
		s.Warnings = append(s.Warnings, found+` stays as it is, since only {} is replaced; in a -c line, "${LULL_ITEM%.*}" is the item less its ending, and $LULL_TASK its number`)
	}
	if j.Script != nil {
		j.attachScript(s)
	} else if j.Condor != nil {
		j.attachCondor(s)
	}
	if j.Finally != "" {
		s.Finally, err = j.closing(s.ID())
	}
	return s, err
}

// closing describes the command that follows the job with that ID. It sees the same files, and takes one CPU.
func (j *Job) closing(id string) (*pb.BatchRequest, error) {
	c := *j
	c.ID, c.Shell, c.Command, c.Time = model.FinallyOf(model.JobID(id)), &j.Finally, nil, 0
	c.Needs.CPUs, c.Needs.Memory, c.Needs.GPUs, c.Needs.Exclusive, c.Needs.Whole = 1, 0, 0, false, false
	c.Nodes, c.TasksPerNode, c.MPI, c.Elastic = 0, 0, "", Elastic{}
	c.Batch = Batch{Append: j.Append}
	request, err := c.Request()
	return &pb.BatchRequest{Request: request, Once: j.Once, Batch: &pb.Batch{Tasks: 1, Title: c.title(), After: []string{id}, Finally: true}}, err
}

// Tasks counts the job's items, and is 1 if it has none.
func (b *Batch) Tasks() int { return max(b.Items.Count+b.Array.Len(), 1) }

func (b *Batch) hasItems() bool { return b.Array != nil || b.Items.Count > 0 }

func (b *Batch) limit() int { return cmp.Or(b.Limit, b.ArrayLimit) }

// items yields what {} stands for in each task.
func (b *Batch) items() iter.Seq[string] {
	if b.Items.Count > 0 {
		return b.Items.All()
	}
	return func(yield func(string) bool) {
		for task := range b.Array.Len() {
			if _, item := b.Array.At(task); !yield(item) {
				return
			}
		}
	}
}

func (j *Job) template() (jobfile.Template, error) {
	switch {
	case !j.hasItems() || j.Condor != nil:
		return jobfile.Template{Argv: j.argv()}, nil
	case j.Shell != nil:
		return jobfile.Shell(*j.Shell, j.Command, j.items())
	case len(j.Command) > 0:
		return jobfile.Command(j.Command, j.items(), j.Items.Count > 0), nil
	}
	return jobfile.ShellLines(j.items()), nil
}

// ignoresItems reports whether the job has a list that its shell line seems never to use.
func (j *Job) ignoresItems() bool {
	return j.Items.Count > 0 && j.Shell != nil && len(j.Command) == 0 &&
		!strings.Contains(*j.Shell, model.Placeholder) && !strings.Contains(*j.Shell, "LULL_")
}

// parallelsOwn returns one of GNU parallel's replacement strings, if a command has any.
func parallelsOwn(argv []string) string {
	line := strings.ReplaceAll(strings.Join(argv, " "), "${#}", "")
	for _, own := range []string{"{.}", "{/}", "{//}", "{/.}", "{#}"} {
		if strings.Contains(line, own) {
			return own
		}
	}
	return ""
}

// title is the command as people read it.
func (j *Job) title() string {
	switch {
	case j.Shell != nil:
		return wire.Text(*j.Shell)
	case len(j.Command) == 0:
		return wire.Text("each line of " + j.EachLine)
	}
	return titleOf(j.Command)
}

func titleOf(argv []string) string { return wire.Text(shellsyntax.Line(argv[:min(len(argv), 200)])) }
