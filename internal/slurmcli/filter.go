package slurmcli

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire/pb"
)

// jobID is JOB, JOB_INDEX or JOB_[INDEXES]. A bare number may also be the $SLURM_JOB_ID of a task of an array.
type jobID struct {
	text    string
	number  int64
	indexes model.Array // nil for all
	step    string      // what followed a dot
}

func parseJobID(text string) (id jobID, err error) {
	word, step, _ := strings.Cut(text, ".")
	number, indexes, some := strings.Cut(word, "_")
	n, err := strconv.ParseUint(number, 10, 62)
	id = jobID{text: text, number: int64(n), step: step}
	if err == nil && some && indexes != "*" {
		id.indexes, _, err = model.ParseArray(strings.Trim(indexes, "[]"))
	}
	if err != nil {
		return id, fmt.Errorf("Invalid job id: %s; write JOB, JOB_INDEX or JOB_[FIRST-LAST]", text) //nolint:staticcheck // Slurm's words
	}
	return id, nil
}

func parseJobIDs(words []string) (ids []jobID, err error) {
	for _, text := range splitList(strings.Join(words, ",")) {
		id, err := parseJobID(text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (id jobID) job() string { return strconv.FormatInt(id.number, 10) }

func (id jobID) mayBeIn(st *pb.JobStatus) bool {
	first := numberOf(st)
	return id.number == first || id.indexes == nil && id.number > first && id.number <= first+int64(st.GetTasks())
}

func (id jobID) names(r *row) bool {
	if id.indexes != nil {
		return id.job() == r.GetId() && r.isArray && id.indexes.Find(r.task.GetIndex()) >= 0
	}
	return id.number == r.number || id.job() == r.GetId()
}

// filter chooses rows. A list that is nil lets all pass.
type filter struct {
	ids                                           []jobID
	states                                        []state
	names, users, partitions, accounts, qos, host []string

	found bool // some job has one of the IDs
}

// filter reads the options by which squeue, sacct and scancel choose jobs.
func (c *call) filter(ids []string) (f *filter, err error) {
	f = &filter{names: c.list("name", "jobname"), partitions: c.list("partition"), accounts: c.list("account", "accounts"), qos: c.list("qos")}
	if f.ids, err = parseJobIDs(ids); err != nil {
		return nil, err
	}
	for _, word := range c.list("state", "states") {
		s, _ := findState(word)
		if strings.EqualFold(word, "all") {
			f.states = nil
			break
		} else if s == "" {
			return nil, fmt.Errorf("Invalid job state specified: %s; give one such as PENDING, RUNNING, COMPLETED or FAILED", word) //nolint:staticcheck // Slurm's words
		}
		f.states = append(f.states, s)
	}
	if f.users = c.list("user", "users", "uid"); c.has("me") {
		f.users = append(f.users, strconv.Itoa(os.Getuid()))
	}
	for _, word := range f.users {
		if u, err := user.LookupId(word); err == nil {
			f.users = append(f.users, u.Username)
		}
	}
	if c.has("nodelist") {
		f.host, err = slurm.Hosts(c.value("nodelist"))
	}
	return f, err
}

func (f *filter) isEmpty() bool {
	return len(f.ids)+len(f.states)+len(slices.Concat(f.names, f.users, f.partitions, f.accounts, f.qos, f.host)) == 0
}

// takesAllOf reports whether the filter, if it passes one task of a job, passes them all.
func (f *filter) takesAllOf(job string) bool {
	return f.states == nil && f.host == nil && (f.ids == nil || slices.ContainsFunc(f.ids, func(id jobID) bool { return id.indexes == nil && id.job() == job }))
}

func (f *filter) passes(r *row) bool {
	return (f.ids == nil || slices.ContainsFunc(f.ids, func(id jobID) bool { return id.names(r) })) &&
		(f.states == nil || slices.Contains(f.states, r.state)) &&
		(f.users == nil || slices.Contains(f.users, r.user())) &&
		(f.host == nil || share(f.host, r.hosts)) &&
		(f.partitions == nil || share(f.partitions, append(splitList(r.partition()), pool))) &&
		(f.accounts == nil || slices.Contains(f.accounts, r.option("account"))) &&
		(f.qos == nil || slices.Contains(f.qos, r.option("qos")))
}

func share(some, others []string) bool {
	return slices.ContainsFunc(some, func(word string) bool { return slices.Contains(others, word) })
}

func anyJob(*pb.JobStatus) bool { return true }

func undelivered(st *pb.JobStatus) bool { return !st.GetDelivered() }
