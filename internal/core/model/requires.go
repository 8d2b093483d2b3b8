package model

import (
	"fmt"
	"strings"
)

// Requires lists what a job asks of its hosts, each as the flag that asks for it.
func (j *Job) Requires() (flags []string) {
	add := func(given bool, flag string, value any) {
		if given {
			flags = append(flags, strings.TrimSpace(fmt.Sprint("--", flag, " ", value)))
		}
	}
	list := func(flag string, words []string) { add(len(words) > 0, flag, strings.Join(words, ",")) }
	needs, how, ranks := &j.Needs, &j.Steering, max(j.Gang.Ranks, 1)
	add(j.Gang.Rigid(), "nodes", j.Gang.Least)
	add(j.Gang.Elastic, "elastic", fmt.Sprint(j.Gang.Least, "-", j.Gang.Most))
	add(ranks > 1, "tasks-per-node", ranks)
	add(needs.CPUs == AllCPUs, "cpus", "all")
	add(needs.CPUs > 0, "cpus", needs.CPUs/ranks)
	add(needs.Memory > 0, "memory", strings.ReplaceAll((needs.Memory/Bytes(ranks)).String(), " ", ""))
	add(needs.GPUs > 0, "gpus", needs.GPUs/ranks)
	add(j.Command.Time > 0, "time", Brief(j.Command.Time))
	add(needs.Exclusive, "exclusive", "")
	list("on", needs.On)
	list("not-on", needs.NotOn)
	list("cluster", how.Clusters)
	list("not-cluster", how.NotClusters)
	list("needs", j.Workspace.Needs)
	for _, m := range j.Workspace.Mounts {
		add(true, "mount", m.Path)
	}
	add(how.Require != "", "require", how.Require)
	return flags
}
