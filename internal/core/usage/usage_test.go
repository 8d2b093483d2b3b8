package usage

import (
	"math/rand/v2"
	"sort"
	"testing"
	"time"
)

func TestALedgerStaysSmallAndLosesNothing(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	var ledger Ledger
	var entered []time.Time
	for range 20_000 {
		now = now.Add(time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(24))))
		ledger.Enter(now, "ada", Totals{Tasks: 1})
		entered = append(entered, now)
	}
	if len(ledger) > 300 {
		t.Errorf("%v of use take %d periods", now.Sub(entered[0]), len(ledger))
	}
	within := func(d time.Duration) int64 {
		return int64(len(entered) - sort.Search(len(entered), func(i int) bool { return now.Sub(entered[i]) < d }))
	}
	for d := time.Second; d < 10_000*time.Hour; d *= 2 {
		if got, least, most := ledger.Since(now.Add(-d))["ada"].Tasks, within(d), within(d+d/fineness+time.Second); got < least || got > most {
			t.Errorf("the last %v have %d tasks, not from %d to %d", d, got, least, most)
		}
	}
}
