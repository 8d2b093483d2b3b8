package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// schedulers are the peers, each with a batch that takes it some seconds.
var schedulers = []struct {
	name  string
	tasks int
}{
	{"xargs", standard}, {"task-spooler", 3000}, {"taskvine", 3000}, {"dask", 2000}, {"parallel", 1500},
	{"ssh", 1000}, {"htcondor", 200}, {"slurm", 20}, {"nomad", 20},
}

// account is what a peer's script printed.
type account string

// last returns the figure that ends it.
func (a account) last() float64 {
	words := strings.Fields(string(a))
	return must(strconv.ParseFloat(words[len(words)-1], 64))
}

// peer runs a peer's script. runs is for its latency.
func peer(name string, runs int, args ...string) (account, error) {
	if *peers == "" {
		return "", errors.New("there is no -peers")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	script := exec.CommandContext(ctx, filepath.Join(*peers, name+".sh"), args...)
	script.Env = append(os.Environ(), fmt.Sprint("RUNS=", runs))
	script.Cancel = func() error { return script.Process.Signal(syscall.SIGTERM) } // so that it stops its daemons
	script.WaitDelay = 10 * time.Second
	out, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("%w; run %s.sh install, as root", err, name)
	}
	return account(out), nil
}

// beside measures every peer as Lull is measured.
func beside(p *pool) {
	const runs = 7 // some take seconds to settle between two
	rate, one := p.rate(standard, "/bin/true"), p.home.milliseconds(latencyRuns, runTrue)
	report("lull", "%6.0f tasks/s; one task %6.1f ms", rate, one)
	var present []string
	for _, s := range schedulers {
		batch, err := peer(s.name, 0, "throughput", strconv.Itoa(s.tasks))
		var single account
		if err == nil {
			single, err = peer(s.name, runs, "latency")
		}
		if err != nil {
			report(s.name, "not measured: %v", err)
			continue
		}
		present = append(present, s.name)
		report(s.name, "%6.1f tasks/s; one task %6.1f ms; Lull has %.2fx the rate, and takes %.2fx the time", batch.last(), single.last(), rate/batch.last(), one/single.last())
	}
	// Idle daemons hardly disturb each other, and each takes most of a minute.
	var all sync.WaitGroup
	for _, name := range present {
		all.Go(func() {
			rest, err := peer(name, 0, "idle")
			if pss := regexp.MustCompile(`PSS (\S+) MiB`).FindStringSubmatch(string(rest)); pss != nil {
				report(name+", idle", "%s MiB PSS, %.2f%% of a core", pss[1], rest.last())
			} else if err != nil {
				report(name+", idle", "not measured: %v", err)
			}
		})
	}
	all.Wait()
}
