package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// Dependency is the value of --dependency.
type Dependency struct {
	Conditions []Condition
	Either     bool // one of them is enough
	Singleton  bool
	Given      jobfile.Setting // where, for messages

	corresponds bool // it has an aftercorr
}

// Condition is an event in the life of another job.
type Condition struct {
	On    depend.Event
	Job   string
	Index *int64 // of one task of an array
}

// kinds are the names of the events, in their order.
const kinds = "afterok afterany afternotok after"

func (c Condition) String() string {
	text := strings.Fields(kinds)[c.On] + ":" + c.Job
	if c.Index != nil {
		text += fmt.Sprint("_", *c.Index)
	}
	return text
}

// String spells it as sbatch does.
func (d *Dependency) String() string {
	var parts []string
	for _, c := range d.Conditions {
		parts = append(parts, c.String())
	}
	if d.Either {
		return strings.Join(parts, "?")
	} else if d.Singleton {
		parts = append(parts, "singleton")
	}
	return strings.Join(parts, ",")
}

// takeWhole takes out the jobs for which submit has a flag: those that must each come to that event as a whole.
func (d *Dependency) takeWhole(on depend.Event) (jobs []string) {
	d.Conditions = slices.DeleteFunc(d.Conditions, func(c Condition) bool {
		plain := c.On == on && c.Index == nil && !d.Either
		if plain {
			jobs = append(jobs, c.Job)
		}
		return plain
	})
	return jobs
}

func parseDependency(text string) (d Dependency, err error) {
	if strings.Contains(text, "$") {
		return d, errors.New("variables are not expanded in a directive; give --dependency on the command line")
	}
	d.Either = strings.Contains(text, "?")
	if d.Either && strings.Contains(text, ",") {
		return d, errors.New("it has both , and ?; write , to wait for all of them, or ? for any one")
	}
	for _, part := range jobfile.Names(strings.ReplaceAll(text, "?", ",")) {
		kind, list, typed := strings.Cut(part, ":")
		kind = strings.ToLower(kind)
		switch {
		case kind == "singleton" && d.Either:
			return d, fmt.Errorf("singleton with ?: %w", unsupported("put commas between the dependencies, to wait for all"))
		case kind == "singleton" && !typed:
			d.Singleton = true
			continue
		case kind == "aftercorr": // a job's inputs are fixed once, for all its tasks
			kind, d.corresponds = "afterok", true
		case kind == "afterburstbuffer": // there is none to wait for
			kind = "afterany"
		case !typed && !strings.HasPrefix(kind, "after"):
			kind, list = "afterany", part
		}
		on := slices.Index(strings.Fields(kinds), kind)
		if on < 0 {
			return d, fmt.Errorf("%q: %w", kind, unsupported("use afterok, afternotok, afterany, after or singleton"))
		}
		for word := range strings.SplitSeq(list, ":") {
			if word == "" {
				return d, fmt.Errorf("%q lacks a job; write %s:JOB", part, kind)
			}
			some, err := conditionsOn(word, depend.Event(on))
			if d.Conditions = append(d.Conditions, some...); err != nil {
				return d, err
			} else if len(d.Conditions) > jobfile.MaxValues {
				return d, jobfile.ErrValues
			}
		}
	}
	return d, nil
}

// conditionsOn reads JOB, JOB_*, JOB_INDEX or JOB_[FIRST-LAST]. Only an ID of digits can have an index, as a name may end like one.
func conditionsOn(word string, on depend.Event) (all []Condition, err error) {
	if job, minutes, delayed := strings.Cut(word, "+"); delayed && on == depend.Start {
		if n, err := strconv.Atoi(minutes); err != nil || n != 0 {
			return nil, fmt.Errorf("the delay in %q: %w", word, unsupported("leave it out, and give --begin or let the script sleep"))
		}
		word = job
	}
	job, tasks, has := strings.Cut(word, "_")
	if !has || job == "" || strings.Trim(job, "0123456789") != "" {
		return []Condition{{On: on, Job: word}}, nil
	} else if tasks == "*" {
		return []Condition{{On: on, Job: job}}, nil
	}
	array, _, err := model.ParseArray(strings.Trim(tasks, "[]"))
	if err != nil || array.Len() > jobfile.MaxValues {
		return nil, fmt.Errorf("%q is not a task of an array; write JOB_INDEX, or JOB for all of them", word)
	}
	for task := range array.Len() {
		index, _ := array.At(task)
		all = append(all, Condition{On: on, Job: job, Index: &index})
	}
	return all, nil
}
