package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const standard = 10_000 // tasks

// rate runs a batch to its end, outputs delivered, and returns its tasks per second.
func (p *pool) rate(tasks int, command ...string) float64 {
	return float64(tasks) / seconds(func() {
		p.home.lull(append([]string{"submit", "--wait", "--array", fmt.Sprint("1-", tasks), "--"}, command...)...)
	})
}

func (p *pool) xargs(tasks int, command string) float64 {
	return float64(tasks) / seconds(func() { p.home.sh(fmt.Sprintf("seq %d | xargs -P2 -I{} %s", tasks, command)) })
}

// alternate returns the medians of two rates, and of their ratio.
func alternate(lull, floor func(round int) float64) (lullRate, floorRate, ratio float64) {
	var lulls, floors, ratios []float64
	for round := range *rounds {
		a, b := lull(round), floor(round)
		lulls, floors, ratios = append(lulls, a), append(floors, b), append(ratios, a/b)
	}
	return median(lulls), median(floors), median(ratios)
}

// besideFloors reports the rate of a standard batch in Lull, xargs and HyperQueue, by turns, and the medians of their ratios.
// Each runs in a new directory, where it must leave that many files.
func (p *pool) besideFloors(what, targets string, files int, flags []string, command ...string) {
	rate := func(seconds func() float64) float64 {
		p.work = must(os.MkdirTemp(p.root, "work"))
		took := seconds()
		if found := len(must(os.ReadDir(p.work))); found != files {
			panic(fmt.Sprint(found, " files arrived"))
		}
		return standard / took
	}
	submit := slices.Concat([]string{"submit", "--wait", "--array", fmt.Sprint("1-", standard)}, flags, []string{"--"}, command)
	xargs := fmt.Sprintf("seq %d | xargs -P2 -I{} '%s'", standard, strings.Join(command, "' '"))
	missing := findHyperQueue()
	var lulls, floors, rivals []float64
	for range *rounds {
		lulls = append(lulls, rate(func() float64 { return seconds(func() { p.home.lull(submit...) }) }))
		floors = append(floors, rate(func() float64 { return seconds(func() { p.home.sh(xargs) }) }))
		if missing == nil {
			rivals = append(rivals, rate(func() float64 { return p.hyperQueue(peerArray(standard, command...)) }))
		}
	}
	against := func(name string, rates []float64) {
		ratios := make([]float64, len(rates))
		for i := range rates {
			ratios[i] = lulls[i] / rates[i]
		}
		report("  "+name, "%.0f tasks/s; Lull has %.2fx", median(rates), median(ratios))
	}
	report(what, "%.0f tasks/s (target: %s)", median(lulls), targets)
	against("xargs -P2", floors)
	if missing != nil {
		report("  HyperQueue", "not measured: %v", missing)
		return
	}
	against("HyperQueue", rivals)
}

func tasks(p *pool) {
	p.besideFloors("10,000 /bin/true", "1x HyperQueue", 0, nil, "/bin/true")
}

func tasksOnHostSystem(p *pool) {
	p.besideFloors("10,000 /bin/true, with --system host", "0.8x xargs", 0, []string{"--system", "host"}, "/bin/true")
}

func outputs(p *pool) {
	p.besideFloors("10,000 tasks that each bring a file home", "0.75x xargs", standard, nil, "/bin/sh", "-c", "echo {} >{}.txt")
}

func busy(p *pool) {
	const tasks, length, slots = 400, 0.1, 2
	var job string
	took := seconds(func() {
		job = p.home.lull("submit", "--wait", "--array", fmt.Sprint("1-", tasks), "sleep", fmt.Sprint(length))
	})
	var records []struct{ Seconds float64 }
	check(json.Unmarshal([]byte(p.home.lull("tasks", "--json", job)), &records))
	running := 0.0
	for _, r := range records {
		running += r.Seconds
	}
	report("slots running a 100 ms task", "%.1f%% of the time from submit to the end of wait (target: 97)", 100*running/slots/took)
	report("counting only the sleep itself", "%.1f%%, against %.1f%% for xargs -P2",
		100*tasks*length/slots/took, 100*p.xargs(tasks, fmt.Sprint("sleep ", length))*length/slots)
}

func scale(p *pool) {
	before, large := p.rate(standard, "/bin/true"), p.rate(10*standard, "/bin/true")
	small := (before + p.rate(standard, "/bin/true")) / 2
	report("time per task, 100,000 against 10,000", "%.2fx (%.0f and %.0f tasks/s)", small/large, large, small)
}

func million(p *pool) {
	var job string
	report("a million tasks accepted in", "%.0f ms (target: 200)", 1000*seconds(func() { job = p.home.lull("submit", "--array", "1-1000000", "/bin/true") }))
	time.Sleep(time.Minute)
	report("status, while they run", "%.0f ms (target: 50)", p.home.milliseconds(21, `"$LULL" status `+job))
	var status struct{ Counts struct{ Succeeded int } }
	check(json.Unmarshal([]byte(p.home.lull("status", "--json", job)), &status))
	report("the home's peak memory", "%.0f MiB (target: 150) after %d tasks", p.home.peak(), status.Counts.Succeeded)
	p.home.lull("cancel", job)
}

func queued(p *pool) {
	const jobs, each = 1000, 10
	alone := p.rate(standard, "/bin/true")
	p.host.lull("up", "--lend", "never")
	ids := []string{"wait"}
	for range jobs {
		ids = append(ids, p.home.lull("submit", "--priority", "-1", "--array", "1-"+strconv.Itoa(each), "/bin/true"))
	}
	first := p.home.lull("submit", "--array", fmt.Sprint("1-", standard), "/bin/true")
	ahead := standard / seconds(func() {
		p.host.lull("up", "--lend", "always")
		p.home.lull("wait", first)
	})
	report("time per task, ahead of 1,000 queued jobs", "%.2fx of that alone (%.0f and %.0f tasks/s)", alone/ahead, ahead, alone)
	rest := seconds(func() { p.home.lull(ids...) })
	report("those jobs, of 10 tasks each", "%.0f tasks/s, or %.1f ms more for each job", jobs*each/rest, 1000*(rest-jobs*each/alone)/jobs)
}
