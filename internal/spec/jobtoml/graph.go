package jobtoml

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

const (
	// maxGraph bounds the jobs of one file.
	maxGraph = 20_000
	// maxShared bounds the values at the top of a graph's file, counted once for each job that gets a copy.
	maxShared = 200_000
)

// Order returns a graph's jobs, each after those that it names, and otherwise as they were written.
func (d *Document) Order() (order []*Job, err error) {
	if len(d.Jobs) > maxGraph {
		return nil, fmt.Errorf("it has %d jobs, and the limit is %d; use array or each_line for those that are alike", len(d.Jobs), maxGraph)
	}
	if len(d.Jobs)*len(d.Settings) > maxShared {
		return nil, fmt.Errorf("its %d jobs share %d values, and the limit for so many jobs is %d; put the values in a file that the jobs read",
			len(d.Jobs), len(d.Settings), maxShared/len(d.Jobs))
	}
	begun, done := map[*Job]bool{}, map[*Job]bool{}
	var visit func(job *Job, way []string) error
	visit = func(job *Job, way []string) error {
		if done[job] {
			return nil
		}
		begun[job], way = true, append(way, job.Name)
		for _, s := range job.Settings {
			if s.Flag == "needs" && d.Named(s.Value) != nil {
				return s.Fault(fmt.Errorf("%q is a job, and this key takes paths that a host must have; did you mean \"after\"?", s.Value))
			} else if !s.Refers() {
				continue
			}
			for _, name := range jobfile.Names(s.Value) {
				if other := d.Named(name); begun[other] && !done[other] {
					i := slices.Index(way, name)
					return s.Fault(fmt.Errorf("these jobs form a cycle: %s -> %s; take one of those steps out", strings.Join(way[i:], " -> "), name))
				} else if other != nil {
					if err := visit(other, way); err != nil {
						return err
					}
				} else if s.Waits() {
					return s.Fault(d.noSuchJob(name))
				}
			}
		}
		done[job], order = true, append(order, job)
		return nil
	}
	for _, job := range d.Jobs {
		if err := visit(job, nil); err != nil {
			return nil, err
		}
	}
	return order, nil
}

func (d *Document) noSuchJob(name string) error {
	var names []string
	for _, job := range d.Jobs {
		names = append(names, job.Name)
	}
	text := fmt.Sprintf("this file has no job %q; ", name)
	if near := rule.Nearest(name, names); near != "" {
		return fmt.Errorf("%sdid you mean %q?", text, near)
	}
	return errors.New(text + "to wait for one that is submitted already, name it with --after")
}
