package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// cost is the time that something took, and the CPU time of the nodes meanwhile.
type cost struct{ seconds, cpu float64 }

func costOf(nodes []*node, do func()) (c cost) {
	for _, n := range nodes {
		c.cpu -= n.daemonCPU()
	}
	c.seconds = seconds(do)
	for _, n := range nodes {
		c.cpu += n.daemonCPU()
	}
	return c
}

// daemonCPU is cpu without the runners, which come and go.
func (n *node) daemonCPU() (total float64) {
	for _, stat := range must(filepath.Glob("/proc/" + strconv.Itoa(n.daemon.Process.Pid) + "/task/*/schedstat")) {
		total += number(stat, "") / 1e9
	}
	return total
}

// shape submits a graph of so many jobs and sees it to its end. It passes each part of that through step, and returns the jobs.
type shape func(p *pool, jobs int, step func(string, func())) []string

// submitAll submits jobs of which the first has those flags, and each other waits for the ones that after picks.
func (p *pool) submitAll(jobs int, first string, after func(earlier []string) []string, command ...string) (ids []string) {
	for flags := strings.Fields(first); len(ids) < jobs; flags = []string{"--after", strings.Join(after(ids), ",")} {
		ids = append(ids, p.home.lull(append(append([]string{"submit"}, flags...), command...)...))
	}
	return ids
}

func latest(ids []string) []string { return ids[len(ids)-1:] }

func heldChain(command ...string) shape {
	return func(p *pool, jobs int, step func(string, func())) (ids []string) {
		step("submit", func() { ids = p.submitAll(jobs, "--hold", latest, command...) })
		step("run", func() { p.home.sh(`"$LULL" start ` + ids[0] + `; "$LULL" wait ` + ids[jobs-1]) })
		return ids
	}
}

func freeChain(command ...string) shape {
	return func(p *pool, jobs int, step func(string, func())) (ids []string) {
		step("submit and run", func() {
			ids = p.submitAll(jobs, "", latest, command...)
			p.home.lull("wait", ids[jobs-1])
		})
		return ids
	}
}

func cancelledChain(p *pool, jobs int, step func(string, func())) []string {
	ids := p.submitAll(jobs, "--hold", latest, "true")
	step("cancel", func() { p.home.sh(`"$LULL" cancel ` + ids[0] + `; ! "$LULL" wait ` + ids[jobs-1]) })
	step("retry", func() { p.home.lull("retry", ids[0]) })
	p.home.sh(`"$LULL" cancel ` + ids[0] + `; ! "$LULL" wait ` + ids[jobs-1])
	step("list", func() { p.home.lull("jobs", "--json") })
	return ids
}

// fromFile is a job file of stages that each wait for those that after picks.
func fromFile(after func(stage, stages int) (first, last int)) shape {
	return func(p *pool, jobs int, step func(string, func())) (ids []string) {
		var file strings.Builder
		for i := range jobs {
			var names []string
			for first, last := after(i, jobs); first <= last; first++ {
				names = append(names, fmt.Sprintf(`"s%d"`, first))
			}
			fmt.Fprintf(&file, "[jobs.s%d]\ncommand = \"true\"\nafter = [%s]\n", i, strings.Join(names, ", "))
		}
		path := filepath.Join(p.root, "job.toml")
		check(os.WriteFile(path, []byte(file.String()), 0o644))
		step("submit and run", func() { ids = strings.Fields(p.home.lull("submit", "--wait", "-f", path)) })
		return ids
	}
}

func chained(stage, _ int) (first, last int) { return max(stage-1, 0), stage - 1 }

// fanned has one stage that all others wait for, and one that waits for all others.
func fanned(stage, stages int) (first, last int) {
	if stage == stages-1 {
		return 1, stage - 1
	}
	return 0, min(stage-1, 0)
}

// growth compares a graph of many jobs with one of 100, on a home with two standbys.
func growth(of shape) func(*pool) {
	return func(p *pool) {
		spare := p.up("spare", "--lend", "never", "--join", p.home.lull("invite", "--mine"))
		defer spare.down()
		const few = 100
		small := map[string]cost{}
		for _, jobs := range []int{few, *many} {
			p.cd(fmt.Sprint("graph", jobs))
			step := func(what string, do func()) {
				c := costOf([]*node{p.home, p.host, spare}, do)
				if s, compare := small[what]; compare {
					report(fmt.Sprintf("%s, %d jobs against %d", what, jobs, few), "%.1fx the time (%.2f and %.2f s), %.1fx the daemons' CPU (%.2f and %.2f s)",
						c.seconds/s.seconds, c.seconds, s.seconds, c.cpu/s.cpu, c.cpu, s.cpu)
				}
				small[what] = c
			}
			ids := of(p, jobs, step)
			step("rm", func() { p.home.lull(append([]string{"rm"}, ids...)...) })
		}
	}
}

// removal removes jobs that have a file of their own, from an empty store and from one whose jobs have three each.
func removal(p *pool) {
	const removed = 50
	submit := func(name string, files int, flag string) string {
		p.cd(name)
		for i := range files {
			check(os.WriteFile(filepath.Join(p.work, strconv.Itoa(i)), fmt.Appendf(nil, "%s %4096d", name, i), 0o644))
		}
		return p.home.lull("submit", flag, "true")
	}
	measure := func() cost {
		ids := []string{"rm"}
		for i := range removed {
			ids = append(ids, submit(fmt.Sprint("removed", i), 1, "--wait"))
		}
		return costOf([]*node{p.home}, func() { p.home.lull(ids...) })
	}
	empty := measure()
	for i := range 4 * *many {
		p.home.lull("cancel", submit(fmt.Sprint("kept", i), 3, "--hold"))
	}
	full := measure()
	report(fmt.Sprintf("rm of a job among %d, against none", 4**many), "%.1fx the time (%.1f and %.1f ms), %.1fx the home's CPU (%.1f and %.1f ms)",
		full.seconds/empty.seconds, 1000*full.seconds/removed, 1000*empty.seconds/removed, full.cpu/empty.cpu, 1000*full.cpu/removed, 1000*empty.cpu/removed)
}
