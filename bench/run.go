package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	latencyRuns = 51
	gibibyte    = 1 << 30
)

// milliseconds times a whole process as the peers' scripts do: from a shell,
// after a jittered pause, and by the median.
func (n *node) milliseconds(runs int, command string) float64 {
	return n.timeAfter(75*time.Millisecond, runs, command)
}

// timeAfter is milliseconds with another mean pause, or none.
func (n *node) timeAfter(rest time.Duration, runs int, command string) float64 {
	var times []float64
	for line := range strings.FieldsSeq(n.sh(fmt.Sprintf(`for ((i = 0; i < %d; i++)); do
		((%d == 0)) || sleep "$((%[2]d * (1000 + RANDOM %% 1000) / 1500))e-6"
		start=${EPOCHREALTIME/./}; %s >/dev/null; echo $((${EPOCHREALTIME/./} - start))
	done`, runs, rest.Microseconds(), command))) {
		times = append(times, must(strconv.ParseFloat(line, 64))/1000)
	}
	return median(times)
}

const runTrue = `"$LULL" run --on host -- true`

func latency(p *pool) {
	ssh, stop := p.newCopier()
	defer stop()
	for _, pace := range []struct {
		name, target string
		rest         time.Duration
	}{{"one after another", "0.7", 0}, {"after 75 ms of rest", "0.9", 75 * time.Millisecond}} {
		lull := func(int) float64 { return p.home.timeAfter(pace.rest, latencyRuns, runTrue) }
		if ssh == nil {
			report("lull run --on OTHER -- true, "+pace.name, "%.1f ms; ssh was not measured, as it needs sshd and rsync", lull(0))
			continue
		}
		ours, theirs, ratio := alternate(lull, func(int) float64 { return p.home.timeAfter(pace.rest, latencyRuns, ssh.ssh+" -n 127.0.0.1 /bin/true") })
		report("lull run --on OTHER -- true, "+pace.name, "%.1f ms; ssh over an open connection %.1f ms; %.2fx (target: %s)", ours, theirs, ratio, pace.target)
	}
	report("a run that reads one new file", "%.1f ms", p.home.milliseconds(latencyRuns, `echo $i >input; `+runOnHost+"cat input"))
	report("lull version, the cost of starting", "%.1f ms", p.home.milliseconds(latencyRuns, `"$LULL" version`))
}

// traffic returns the bytes that the node has received and hashed.
func (n *node) traffic() (received, hashed int) {
	m := regexp.MustCompile(`(\d+) bytes were received and (\d+) hashed`).FindStringSubmatch(n.lull("doctor"))
	return must(strconv.Atoi(m[1])), must(strconv.Atoi(m[2]))
}

func transfer(p *pool) {
	bare := p.home.milliseconds(11, runTrue)
	for _, input := range []struct{ name, script string }{
		{"1 GiB of random bytes", fmt.Sprintf(`head -c %d /dev/urandom >input`, gibibyte)},
		{"10,000 files", `for d in {1..100}; do mkdir -p input/$d; for f in {1..100}; do echo "$d $f" >input/$d/$f; done; done`},
	} {
		p.cd(input.name)
		p.home.sh(input.script + "; sync")
		const command = `"$LULL" run --on host --only --in input -- true`
		first := seconds(func() { p.home.sh(command) })
		if strings.Contains(input.name, "GiB") {
			report("first run with "+input.name, "%.0f MB/s (target: 200); peak memory %.0f MiB at home, %.0f at the host",
				gibibyte/1e6/first, p.home.peak(), p.host.peak())
		} else {
			report("first run with "+input.name, "%.2f s", first)
		}
		received, _ := p.host.traffic()
		_, hashed := p.home.traffic()
		repeat := p.home.milliseconds(11, command)
		receivedAfter, _ := p.host.traffic()
		_, hashedAfter := p.home.traffic()
		report("repeat run", "%.0f ms more than true (target: under 300); %d bytes sent, %d hashed", repeat-bare, receivedAfter-received, hashedAfter-hashed)
	}
}

func stream(p *pool) {
	for _, way := range [][2]string{
		{"stdout", `"$LULL" run head -c %d /dev/zero | wc -c`},
		{"stdin", `head -c %d /dev/zero | "$LULL" run wc -c`},
	} {
		took := seconds(func() {
			if count := p.home.sh(fmt.Sprintf(way[1], gibibyte)); count != strconv.Itoa(gibibyte) {
				panic(count + " bytes arrived")
			}
		})
		report("1 GiB through "+way[0], "%.0f MB/s (target: 200); peak memory %.0f MiB at home, %.0f at the host",
			gibibyte/1e6/took, p.home.peak(), p.host.peak())
	}
}

func idle(p *pool) {
	const settle, watch = 15 * time.Second, 30 * time.Second
	time.Sleep(settle)
	before := p.host.cpu()
	time.Sleep(watch)
	cpu := (p.host.cpu() - before) / watch.Seconds()
	// With the other daemon stopped, the host pays for all of the binary's pages.
	p.home.lull("down")
	pss := 0.0
	for _, dir := range p.host.processes() {
		pss += number(dir+"/smaps_rollup", "Pss:") / 1024
	}
	report("an idle node, all its processes", "%.1f MiB PSS (target: 25), %.3f%% of a core (target: 0.2)", pss, 100*cpu)
}
