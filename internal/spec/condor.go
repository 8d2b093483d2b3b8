package spec

import (
	"strings"

	"github.com/lullpool/lull/internal/wire"
)

// Condor is what a job from an HTCondor file has beside its flags. Its Command is only the first task's executable, for people and rules to see.
type Condor struct {
	Shared        string // the words of a condor.Task that all its tasks have; their items are the rest
	Title         []string
	Sample, Named []string // as in jobfile.Template
}

func (j *Job) attachCondor(s *Submission) {
	shared := j.Condor.Shared
	for _, pair := range j.Env {
		if name, _, set := strings.Cut(pair, "="); set && !strings.ContainsAny(name, " \"") {
			shared += " fixed=" + name
		}
	}
	s.Job.Request.Command.Condor = []byte(shared)
	s.Job.Batch.Title = titleOf(j.Condor.Title)
	s.Job.Sample, s.Job.Named = wire.Raw(j.Condor.Sample), wire.Raw(j.Condor.Named)
}
