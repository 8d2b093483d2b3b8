package pool

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

var idleFor = flag.Duration("idle", 0, "how long TestIdleCost measures; zero skips it")

// TestIdleCost reports, and asserts nothing.
func TestIdleCost(t *testing.T) {
	if *idleFor == 0 {
		t.Skip("a measurement: give -idle 30s")
	}
	_, m := pooled(t, "ada", "bob", "cat", "dan")
	proc := fmt.Sprint("/proc/", m[1].cmd.Process.Pid)
	used := func() (total time.Duration) {
		threads, err := filepath.Glob(proc + "/task/*/schedstat")
		check(t, err)
		for _, path := range threads {
			var ns time.Duration
			data, err := os.ReadFile(path)
			check(t, err)
			_, err = fmt.Sscan(string(data), &ns)
			check(t, err)
			total += ns
		}
		return total
	}
	time.Sleep(*idleFor / 4) // the news of the joins dies down
	before := used()
	time.Sleep(*idleFor)
	memory, err := os.ReadFile(proc + "/smaps_rollup")
	check(t, err)
	t.Logf("%.3f%% of a core; %s", 100*float64(used()-before)/float64(*idleFor), regexp.MustCompile(`(?m)^[RP]ss:.*`).FindAll(memory, -1))
}
