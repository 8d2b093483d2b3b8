//go:build linux

package test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	soakLength = flag.Duration("soak", 2*time.Minute, "how long TestSoak deals faults")
	soakSeed   = flag.Uint64("soak.seed", 0, "the seed of TestSoak's faults and jobs; 0 takes a new one")
)

// soakRecovery is how long the pool has to finish its work once the last fault is mended.
// Like patience, only a soak that fails uses it up.
const soakRecovery = 3 * time.Minute

// TestSoak is described in docs/testing.md. Its file sorts first so that it starts first: of the parallel
// tests, the others start in no set order.
func TestSoak(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
	t.Parallel()
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < *soakLength+time.Minute {
		t.Fatalf("go test's timeout would cut a soak of %s short; add -timeout 0, as the soak bounds its own waits", *soakLength)
	}
	seed := *soakSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e6)
	}
	t.Logf("-soak %s -soak.seed %d", *soakLength, seed)
	w := newSoakWorld(t)
	before := w.levels()

	var work sync.WaitGroup
	for i, kind := range soakLanes {
		work.Go(func() { w.keepBusy(kind, rand.New(rand.NewPCG(seed, uint64(i)))) })
	}
	work.Go(func() { w.keepCalling(rand.New(rand.NewPCG(seed, 100))) })
	work.Go(func() { w.keepReading(rand.New(rand.NewPCG(seed, 102))) })
	w.dealFaults(rand.New(rand.NewPCG(seed, 101)), *soakLength)
	w.note("all faults are mended")
	close(w.calm)
	overdue := time.AfterFunc(soakRecovery, func() { close(w.overdue) })
	work.Wait()
	overdue.Stop()
	w.note("all work has ended")

	w.removeStrayJobs()
	after := w.settle(before)
	w.shutDown()

	history := w.witness.testify(&w.history)
	verdict := judgeSoak(history)
	for _, breach := range verdict.breaches[:min(len(verdict.breaches), 50)] {
		t.Error(breach)
	}
	tally := history.tally()
	for _, what := range soakEssentials() {
		if tally[what] == 0 {
			t.Errorf("the soak had no %s", what)
		}
	}
	t.Logf("seed %d, %s of faults, %s in all, %d breaches\n%s\n%s\n%s", seed, *soakLength, w.now().Round(time.Second), len(verdict.breaches),
		soakTable("what happened", tally), soakTable("checks made", verdict.checks), compareLevels(before, after))
}

// soakEssentials lists what even the shortest soak must count.
func soakEssentials() []string {
	all := []string{"faults on a home", "faults on a manager", "faults that began during another", "moves from a checkpoint", "jobs that moved to another home", "service calls answered", "files read on demand"}
	for _, card := range soakDeck {
		all = append(all, "faults: "+string(card.kind))
	}
	for _, kind := range soakLanes {
		all = append(all, "jobs that succeeded: "+string(kind))
	}
	return all
}

func soakTable(title string, counts map[string]int) string {
	var b strings.Builder
	fmt.Fprintln(&b, title)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&b, "%8d  %s\n", counts[what], what)
	}
	return b.String()
}
