package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

var venv = flag.String("venv", "", "a virtualenv of /usr/bin/python3 that has numpy, for imports and far; for python it needs distributed too, and hyperqueue to measure that")

const (
	runOnHost   = `"$LULL" run --on host -- `
	importNumpy = `venv/bin/python -c 'import numpy'`
)

// withNumpy puts the virtualenv in the working directory, if there is one.
func (p *pool) withNumpy() bool {
	if *venv == "" {
		report("import numpy", "not measured: there is no -venv")
		return false
	}
	p.home.sh(fmt.Sprintf("cp -a %q venv; %s; sync", *venv, importNumpy))
	return true
}

// newHost adds one that has never run anything.
func (p *pool) newHost(name string) (run string, leave func()) {
	n := p.up(name, "--lend", "always", "--cpus", "2", "--join", p.home.lull("invite", "--mine"))
	until("the host is known", func() bool { return strings.Contains(p.home.lull("nodes"), name) })
	return `"$LULL" run --on ` + name + " -- ", n.down
}

func imports(p *pool) {
	if !p.withNumpy() {
		return
	}
	rsync, stop := p.newCopier()
	defer stop()
	first, copied, ratio := alternate(func(round int) float64 {
		run, leave := p.newHost(fmt.Sprint("new", round))
		defer leave()
		p.cd(fmt.Sprint("project", round)) // so that the origin has not seen the command either
		p.withNumpy()
		return p.home.milliseconds(1, run+importNumpy)
	}, func(int) float64 { return rsync.first(importNumpy) })
	report("import numpy, the first time", "%.0f ms; rsync and ssh %.0f ms; Lull takes %.2fx (target: under 1)", first, copied, ratio)
	again, local, ratio := alternate(
		func(int) float64 { return p.home.milliseconds(11, runOnHost+importNumpy) },
		func(int) float64 { return p.home.milliseconds(11, importNumpy) })
	report("again", "%.0f ms; locally %.0f ms; Lull takes %.2fx (target: 1.3); rsync and ssh %.0f ms", again, local, ratio, rsync.again(5, importNumpy))
}

func far(p *pool) {
	if !p.withNumpy() {
		return
	}
	const roundTrip = 20 * time.Millisecond
	var delay atomic.Int64
	enter, cut := p.slowLink(&delay)
	defer cut()
	origin := p.node("origin", nil)
	origin.wrap = append(enter[0], "unshare", "--mount")
	defer origin.up("--lend", "never", "--listen", "10.9.0.1:0").down()
	hosts := 0
	onNewHost := func(with time.Duration) float64 {
		hosts++
		delay.Store(int64(with))
		n := p.node(fmt.Sprint("far", hosts), nil)
		n.wrap = enter[1]
		defer n.up("--lend", "always", "--cpus", "2", "--listen", "10.9.0.2:0", "--join", origin.lull("invite", "--mine")).down()
		until("the host is available", func() bool { return strings.Contains(origin.lull("nodes"), "available") })
		time.Sleep(time.Second) // for its spare runner
		return origin.milliseconds(1, `"$LULL" run --on `+n.name()+" -- "+importNumpy)
	}
	onNewHost(0)
	slow, quick, _ := alternate(func(int) float64 { return onNewHost(roundTrip) }, func(int) float64 { return onNewHost(0) })
	report("import numpy on a new host, 20 ms away", "%.0f ms; with no delay %.0f ms; %.1f round trips more (target: 10)",
		slow, quick, (slow-quick)/float64(roundTrip.Milliseconds()))
}

func ranges(p *pool) {
	rsync, stop := p.newCopier()
	defer stop()
	p.home.sh("head -c 2G /dev/urandom >big; echo 'dd if=big of=/dev/null bs=1M skip=1000 count=1 status=none' >part; sync")
	before, _ := p.host.traffic()
	took := p.home.milliseconds(1, runOnHost+"sh part")
	after, _ := p.host.traffic()
	report("1 MB of a 2 GB file", "%.1f MB moved (target: under 8), in %.0f ms; locally %.0f ms; rsync and ssh %.0f ms",
		float64(after-before)/1e6, took, p.home.milliseconds(1, "sh part"), rsync.first("sh part"))
}

func crowded(p *pool) {
	rsync, stop := p.newCopier()
	defer stop()
	empty := p.home.milliseconds(latencyRuns, runTrue)
	p.cd("crowded")
	p.home.sh("seq 50000 | xargs touch; sync")
	report("true among 50,000 files", "%.1f ms; among none %.1f ms; rsync and ssh %.0f ms, and again %.0f ms",
		p.home.milliseconds(latencyRuns, runTrue), empty, rsync.first("true"), rsync.again(3, "true"))
	for _, list := range []string{"ls", "ls -l"} {
		first := p.home.milliseconds(1, runOnHost+list)
		again, local, ratio := alternate(
			func(int) float64 { return p.home.milliseconds(5, runOnHost+list) },
			func(int) float64 { return p.home.milliseconds(5, list) })
		report(list+" of them", "%.0f ms, and again %.0f ms; locally %.0f ms; Lull takes %.2fx (target: 2)", first, again, local, ratio)
	}
}

// through reads new bytes each time. With --only the file is sent whole, before the task starts.
func through(p *pool) {
	rsync, stop := p.newCopier()
	defer stop()
	const read = "dd if=big of=/dev/null bs=1M status=none"
	rate := func(milliseconds func() float64) float64 {
		p.home.sh(fmt.Sprintf("rm -f big; head -c %d /dev/urandom >big; sync", gibibyte))
		return gibibyte / 1e3 / milliseconds()
	}
	onDemand, whole, ratio := alternate(
		func(int) float64 { return rate(func() float64 { return p.home.milliseconds(1, runOnHost+read) }) },
		func(int) float64 {
			return rate(func() float64 { return p.home.milliseconds(1, `"$LULL" run --on host --only --in big -- true`) })
		})
	report("reading 1 GiB through, the first time", "%.0f MB/s; sending it whole %.0f MB/s; %.2fx (target: 0.8)", onDemand, whole, ratio)
	report("the same locally, and by rsync and ssh", "%.0f and %.0f MB/s", gibibyte/1e3/p.home.milliseconds(1, read), gibibyte/1e3/rsync.first(read))
}

func spread(p *pool) {
	const hosts = 8
	for i := range hosts - 1 {
		_, leave := p.newHost(fmt.Sprint("host", i))
		defer leave()
	}
	sent := func() float64 {
		metrics := p.root + "/metrics"
		check(os.WriteFile(metrics, []byte(p.home.lull("metrics")), 0o644))
		return number(metrics, "\nlull_cache_sent_bytes_total")
	}
	for _, way := range [][2]string{{"named", "cksum ../big"}, {"read on demand", "sh sum"}} {
		p.home.sh("head -c 1000000000 /dev/urandom >../big; echo 'cksum ../big' >sum; sync")
		before := sent()
		took := seconds(func() { p.home.sh(fmt.Sprintf(`"$LULL" submit --wait --nodes %d -- %s`, hosts, way[1])) })
		report("1 GB for 8 hosts, "+way[0], "the origin sends it %.2f times (target: under 2), in %.1f s", (sent()-before)/1e9, took)
	}
}

func paths(p *pool) {
	const dirs, each = 1000, 1000
	// Hard links are quicker to make than files, and a host can't tell.
	p.home.sh(fmt.Sprintf("mkdir 1; (cd 1; seq %d | xargs touch); for d in $(seq 2 %d); do cp -al 1 $d; done; sync", each, dirs))
	const look = "find . -type f -size 0 | wc -l"
	took := seconds(func() {
		if count := p.home.sh(`"$LULL" run --on host -c '` + look + "'"); count != fmt.Sprint(dirs*each) {
			panic(count + " files were found")
		}
	})
	report("a task looks at a million paths", "the host's daemon peaks at %.0f MiB (target: under 300), the origin's at %.0f; %.1f s, and locally %.1f s",
		p.host.peak(), p.home.peak(), took, seconds(func() { p.home.sh(look) }))
}
