package sim

import (
	"flag"
	"fmt"
	"strings"
	"testing"
)

var (
	seeds = flag.Uint64("seeds", 400, "how many seeds the fault search tries")
	trace = flag.Bool("trace", false, "print every event and effect")
	first = flag.Uint64("first", 0, "the first of them")
)

func tracer() func(string) {
	if !*trace {
		return nil
	}
	return func(line string) { fmt.Println(line) }
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	failures := 0
	for seed := *first; seed < *first+*seeds && failures < 10; seed++ {
		if err := Search(seed, Sabotage{}, tracer()); err != nil {
			t.Error(err)
			failures++
		}
	}
}

// The long search has found a fault with each of these.
func TestSeedsThatFailed(t *testing.T) {
	for _, seed := range []uint64{1076, 43351, 48572, 48733, 70427, 84934, 85025, 125308, 147880, 205592, 277521} {
		if err := Search(seed, Sabotage{}, nil); err != nil {
			t.Error(err)
		}
	}
}

func TestSearchCatchesSabotage(t *testing.T) {
	for want, sabotage := range map[string]Sabotage{
		"is running twice":      {NoFence: true},
		"before it was on disk": {EarlyAck: true},
		"before its ancestor":   {EarlyRelease: true},
		"was delivered twice":   {BlindAppend: true},
	} {
		t.Run(want, func(t *testing.T) {
			for seed := range uint64(1000) {
				if err := Search(seed, sabotage, nil); err != nil && strings.Contains(err.Error(), want) {
					if again := Search(seed, sabotage, nil); again == nil || again.Error() != err.Error() {
						t.Errorf("the seed doesn't replay: %v, then %v", err, again)
					}
					return
				}
			}
			t.Error("no seed noticed")
		})
	}
}
