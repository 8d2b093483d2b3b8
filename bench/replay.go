package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// replayed gives one crowded workload to real daemons and to `lull sim replay`, and compares their mean waits.
func replayed(p *pool) {
	const jobs, hosts, cpus = 60, 3, 2
	for i := 1; i < hosts; i++ {
		defer p.up(fmt.Sprint("host", i), "--lend", "always", "--cpus", fmt.Sprint(cpus), "--join", p.home.lull("invite", "--mine")).down()
	}
	p.home.lull("run", "--nodes", fmt.Sprint(hosts), "true")

	random, began := rand.New(rand.NewPCG(1, 0)), time.Now()
	var trace []byte
	ids, submitted := []string{}, []time.Time{}
	for i := range jobs {
		at, run, width := 2*i, 2+random.IntN(12), []int{1, 1, 1, 2, 4, 6}[random.IntN(6)]
		trace = fmt.Appendf(trace, "%d %d -1 %d %d -1 -1 -1 %d -1 1 1 -1 -1 -1 -1 -1 -1\n", i, at, run, width, 2*run)
		args := []string{"submit", "--cpus", fmt.Sprint(min(width, cpus)), "--time", fmt.Sprint(2*run, "s")}
		if width > cpus {
			args = append(args, "--nodes", fmt.Sprint(width/cpus))
		}
		time.Sleep(time.Until(began.Add(time.Duration(at) * time.Second)))
		submitted, ids = append(submitted, time.Now()), append(ids, p.home.lull(append(args, "sleep", fmt.Sprint(run))...))
	}
	p.home.lull(append([]string{"wait"}, ids...)...)
	var measured float64
	for i, id := range ids {
		var tasks []struct{ Started time.Time }
		check(json.Unmarshal([]byte(p.home.lull("tasks", "--json", id)), &tasks))
		measured += tasks[0].Started.Sub(submitted[i]).Seconds() / jobs
	}

	path := filepath.Join(p.root, "trace.swf")
	check(os.WriteFile(path, trace, 0o644))
	var result struct {
		Tables []struct {
			Rows []struct {
				Wait float64 `json:"wait_mean_s"`
			}
		}
	}
	check(json.Unmarshal([]byte(p.home.lull("sim", "replay", path, "--hosts", fmt.Sprint(hosts), "--cpus", fmt.Sprint(cpus), "--json")), &result))
	simulated := result.Tables[1].Rows[0].Wait
	report("mean wait of 60 jobs in a crowded pool", "%.1f s; in a replay %.1f; %.2fx", measured, simulated, measured/simulated)
}
