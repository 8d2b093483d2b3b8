package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type guest struct {
	User, State string
	Memory      float64 `json:"used_memory"`
}

func (n *node) guests() (guests []guest) {
	check(json.Unmarshal([]byte(n.lull("guests", "--json")), &guests))
	return guests
}

func (n *node) hasGuests(count int, state string) bool {
	guests := n.guests()
	return len(guests) == count && !slices.ContainsFunc(guests, func(g guest) bool { return g.State != state })
}

func (n *node) awaitGuests(count int, state string) {
	until(fmt.Sprint(count, " guests are ", state), func() bool { return n.hasGuests(count, state) })
}

// eachTier measures a host of each tier that this user can have.
func (p *pool) eachTier(config string, flags []string, measure func(tier string, host *node)) {
	users := map[string]*syscall.Credential{"user": nil}
	if os.Geteuid() == 0 {
		users = map[string]*syscall.Credential{"system": nil, "user": {Uid: 65534, Gid: 65534}}
	}
	for _, tier := range []string{"system", "user"} {
		if user, possible := users[tier]; possible {
			func() {
				host := p.node(tier, user)
				defer host.join("[lend]\nevict_after = '1h'\n"+config, flags...)()
				measure(tier, host)
			}()
		}
	}
}

// work keeps that many threads busy until stop. done counts their steps.
func work(threads int) (done *atomic.Int64, stop func()) {
	var over atomic.Bool
	var group sync.WaitGroup
	done = new(atomic.Int64)
	for range threads {
		group.Go(func() {
			for x := uint64(1); !over.Load(); done.Add(int64(x>>63 | 1)) {
				for range 100_000 {
					x = x*6364136223846793005 + 1
				}
			}
		})
	}
	return done, func() {
		over.Store(true)
		group.Wait()
	}
}

// speed returns the steps done in a second, and the cores that they took.
func speed(done *atomic.Int64) (rate, cores float64) {
	used := func() float64 {
		var usage unix.Rusage
		check(unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	steps, before := done.Load(), used()
	elapsed := seconds(func() { time.Sleep(100 * time.Millisecond) })
	return float64(done.Load()-steps) / elapsed, (used() - before) / elapsed
}

// kept compares an owner beside some processes, named by their directories in /proc, with one for whom they are stopped.
// A machine's speed drifts over seconds and after each rest, so the owner never rests, and the two take short turns.
func kept(processes []string, threads int) (rates, times []float64) {
	done, stop := work(threads)
	defer stop()
	for range 40 * *rounds {
		var stopped []int
		for _, dir := range processes {
			// A host with no freezer stops guests itself, and those must stay so.
			status, _ := os.ReadFile(dir + "/status") // it may have ended
			if pid := must(strconv.Atoi(filepath.Base(dir))); !strings.Contains(string(status), "(stopped)") && syscall.Kill(pid, syscall.SIGSTOP) == nil {
				stopped = append(stopped, pid)
			}
		}
		rateAlone, coresAlone := speed(done)
		for _, pid := range stopped {
			_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed
		}
		rate, cores := speed(done)
		rates, times = append(rates, rate/rateAlone), append(times, cores/coresAlone)
	}
	return rates, times
}

// percent gives the mean of some ratios, and its standard error.
func percent(ratios []float64) string {
	var mean, squares float64
	n := float64(len(ratios))
	for _, r := range ratios {
		mean += r / n
	}
	for _, r := range ratios {
		squares += (r - mean) * (r - mean)
	}
	return fmt.Sprintf("%.1f%% ± %.1f", 100*mean, 100*math.Sqrt(squares/(n-1)/n))
}

// lateness returns the median and the 99th percentile of how late a sleep of 2 ms ends, in microseconds.
func lateness() (usual, bad float64) {
	var late []float64
	for range 1000 {
		late = append(late, 1e6*seconds(func() { nap(2 * time.Millisecond) })-2000)
	}
	slices.Sort(late)
	return late[500], late[990]
}

const spin = `sh -c 'while :; do :; done'`

// fill starts a guest for each core, and returns the job.
func (p *pool) fill(host *node, line string) string {
	job := p.home.lull("submit", "--on", host.name(), "--array", fmt.Sprint("1-", runtime.NumCPU()), "-c", line)
	until("the guests are admitted", func() bool {
		time.Sleep(100 * time.Millisecond) // asking without a pause would be the owner's load, and keep them out
		return host.hasGuests(runtime.NumCPU(), "running")
	})
	return job
}

// bare measures what the hardware takes from an owner on one core when the others are busy, as through a shared core or cache.
func bare(p *pool) {
	var spinners []string
	for range runtime.NumCPU() - 1 {
		c := p.home.command("chrt", "--idle", "0", "sh", "-c", "while :; do :; done")
		dieWithBench(c.SysProcAttr)
		check(c.Start())
		defer func() { _, _ = c.Process.Kill(), c.Wait() }()
		spinners = append(spinners, fmt.Sprint("/proc/", c.Process.Pid))
	}
	rates, times := kept(spinners, 1)
	report("no Lull, the other cores busy, owner on 1", "the owner keeps %s of their speed, and %s of their CPU time", percent(rates), percent(times))
}

func owner(p *pool) {
	cores := runtime.NumCPU()
	bare(p)
	p.eachTier("", nil, func(tier string, host *node) {
		for _, kind := range []struct{ name, line string }{
			{"plain", spin}, {"setsid and renice", "renice -n -20 $$; chrt -o -p 0 $$; setsid -w sh -c 'echo 0 >/proc/self/autogroup; while :; do :; done'"},
		} {
			for _, threads := range []int{1, cores} {
				job := p.fill(host, kind.line)
				rates, times := kept(host.processes(), threads)
				p.home.lull("cancel", job)
				host.awaitGuests(0, "")
				report(fmt.Sprintf("%s tier, %s, owner on %d", tier, kind.name, threads), "the owner keeps %s of their speed, and %s of their CPU time (target: %s)",
					percent(rates), percent(times), map[string]string{"system": "98", "user": "96"}[tier])
			}
		}
		aloneUsual, aloneBad := lateness()
		defer p.home.lull("cancel", p.fill(host, "setsid -w "+spin))
		usual, bad := lateness()
		report(tier+" tier, wake-up, median and 99th", "%.0f and %.0f µs late; alone %.0f and %.0f", usual, bad, aloneUsual, aloneBad)
	})
}

func reclaim(p *pool) {
	cores := runtime.NumCPU()
	// A dedicated host, since any other would have frozen its guests for the load already.
	p.eachTier("yield_to = ['tac']", []string{"--lend", "always"}, func(tier string, host *node) {
		job := p.fill(host, spin)
		times := func(do func() float64) (usual, worst float64) {
			var all []float64
			for range 7 {
				host.awaitGuests(cores, "running")
				time.Sleep(100 * time.Millisecond)
				all = append(all, 1000*do())
			}
			return median(all), slices.Max(all)
		}
		pause := func() float64 {
			defer host.lull("resume")
			return seconds(func() { host.lull("pause") })
		}
		usual, worst := times(pause)
		report(tier+" tier, lull pause", "%.0f ms, at worst %.0f (target: 100)", usual, worst)
		_, stop := work(2 * cores)
		usual, worst = times(pause)
		stop()
		report(tier+" tier, lull pause under load", "%.0f ms, at worst %.0f (target: 500)", usual, worst)
		usual, worst = times(func() float64 {
			program := host.command("tac")
			input := must(program.StdinPipe())
			check(program.Start())
			elapsed := seconds(func() { host.awaitGuests(cores, "frozen") })
			input.Close()
			check(program.Wait())
			host.awaitGuests(cores, "running")
			time.Sleep(2500 * time.Millisecond) // or the host would wait longer each time
			return elapsed
		})
		report(tier+" tier, a program of yield_to starts", "frozen after %.0f ms, at worst %.0f (target: 1000)", usual, worst)
		p.home.lull("cancel", job)

		job = p.home.lull("submit", "--once", "--on", host.name(), "-c", "(head -c 1G /dev/zero; sleep 1000) | tail -n 1")
		until("a guest holds 1 GiB", func() bool { g := host.guests(); return len(g) == 1 && g[0].Memory > 1e9 })
		_, stop = work(2 * cores)
		report(tier+" tier, evicting 1 GiB under load", "%.2f s until its processes are gone (target: 2 in the system tier)", seconds(func() { host.lull("evict", job) }))
		stop()
	})
}

func share(p *pool) {
	second := p.node("second", nil)
	defer second.join("", "--lend", "never")()
	submit := func(n *node) string { return n.lull("submit", "--array", "1-100000", "sleep", "0.05") }
	done := func(n *node, job string) float64 {
		var status struct{ Counts struct{ Succeeded float64 } }
		check(json.Unmarshal([]byte(n.lull("status", "--json", job)), &status))
		return status.Counts.Succeeded
	}
	first := submit(p.home)
	time.Sleep(20 * time.Second)
	var late string
	report("a second user has half the slots after", "%.2f s (target: 5)", seconds(func() {
		late = submit(second)
		until("it has a slot", func() bool {
			return slices.ContainsFunc(p.host.guests(), func(g guest) bool { return strings.HasSuffix(g.User, "@second") })
		})
	}))
	for _, span := range []string{"first", "second"} {
		a, b := done(p.home, first), done(second, late)
		time.Sleep(20 * time.Second)
		a, b = done(p.home, first)-a, done(second, late)-b
		report("its share of the tasks in the "+span+" 20 s", "%.0f%%", 100*b/(a+b))
	}
}

// nap sleeps in the kernel, since Go's timers are no finer than a millisecond.
func nap(d time.Duration) {
	_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(int64(d)))) // an early end only looks punctual once
}
