package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// standbys measures one home with two and with none, in turn. The second lends nothing, so the tasks have the same two slots.
func standbys(p *pool) {
	spare := p.up("spare", "--lend", "never", "--join", p.home.lull("invite", "--mine"))
	defer spare.down()
	held := p.home.lull("submit", "--hold", "true")
	with := func(standbys int, measure func() float64) func(int) float64 {
		return func(int) float64 {
			check(os.WriteFile(filepath.Join(p.home.state, "config.toml"), fmt.Appendln(nil, "[jobs]\nstandbys =", standbys), 0o644))
			until("the home has that many standbys", func() bool {
				var status struct{ Copies int }
				check(json.Unmarshal([]byte(p.home.lull("status", "--json", held)), &status))
				return status.Copies == 1+standbys
			})
			return measure()
		}
	}
	compare := func(measure func() float64) (two, none, ratio float64) {
		return alternate(with(2, measure), with(0, measure))
	}

	two, none, ratio := compare(func() float64 { return p.rate(standard, "/bin/true") })
	report("10,000 /bin/true with two standbys", "%.0f tasks/s; with none %.0f; %.2fx (target: 0.9)", two, none, ratio)
	two, none, ratio = compare(func() float64 { return p.home.milliseconds(101, `"$LULL" submit --hold true`) })
	report("lull submit", "%.1f ms; with none %.1f; %.2fx (target: 2)", two, none, ratio)

	const settle, watch = 10 * time.Second, 40 * time.Second
	traffic := func() float64 {
		time.Sleep(settle)
		before := loopbackBytes()
		time.Sleep(watch)
		return (loopbackBytes() - before) / watch.Seconds()
	}
	two, none = with(2, traffic)(0), with(0, traffic)(0)
	report("an idle pool's traffic, headers and all", "%.0f B/s; with none %.0f; %.0f more (target: 200)", two, none, two-none)
}

func loopbackBytes() (n float64) {
	must(fmt.Sscan(string(must(os.ReadFile("/sys/class/net/lo/statistics/tx_bytes"))), &n))
	return n
}
