package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// internet is a router with a link to each of some sites. The Nth site has the address 10.9.N.2.
type internet struct {
	*pool
	router string        // its network namespace
	delay  *atomic.Int64 // the round trip of each site's link; with none, the links are veths
	sites  []string
	undo   []func()
}

func (p *pool) internet(name string, delay *atomic.Int64) *internet {
	w := &internet{pool: p, delay: delay}
	w.router = w.namespace(name)
	w.in(w.router, `echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'table ip nat { chain out { type nat hook postrouting priority 100; }; chain in { type filter hook forward priority 0; }; }'`)
	return w
}

func (w *internet) namespace(name string) string {
	path := filepath.Join(w.root, name+".net")
	w.home.sh(fmt.Sprintf("PATH=$PATH:/usr/sbin; touch %[1]s; unshare --net=%[1]s ip link set lo up", path))
	w.undo = append(w.undo, func() { w.home.sh("umount " + path) })
	return path
}

func (w *internet) in(namespace, script string) {
	output(w.home.command("nsenter", "--net="+namespace, "sh", "-ec", "PATH=$PATH:/usr/sbin; "+script))
}

func (w *internet) close() {
	for i := range w.undo {
		w.undo[len(w.undo)-1-i]()
	}
}

// site starts a node. One that is hidden is behind the router's NAT.
func (w *internet) site(name string, hidden bool, flags ...string) *node {
	namespace := w.namespace(name)
	w.sites = append(w.sites, namespace)
	n := len(w.sites)
	link := fmt.Sprint("site", n)
	if w.delay == nil {
		w.in(w.router, fmt.Sprintf("ip link add %s up type veth peer name eth0 netns %s", link, namespace))
	} else {
		near, far := w.tun(w.router, link), w.tun(namespace, "eth0")
		go carry(near, far, w.delay)
		go carry(far, near, w.delay)
		w.undo = append(w.undo, func() { check(near.Close()) }, func() { check(far.Close()) })
	}
	w.in(w.router, fmt.Sprintf("ip address add 10.9.%d.1/24 dev %s", n, link))
	w.in(namespace, fmt.Sprintf("ip address add 10.9.%d.2/24 dev eth0; ip link set eth0 up; ip route add default via 10.9.%[1]d.1", n))
	if hidden {
		w.in(w.router, fmt.Sprintf("nft add rule nat out iifname %s masquerade random; nft add rule nat in oifname %[1]s ct state new drop", link))
	}
	node := w.node(name, nil)
	node.wrap = []string{"nsenter", "--net=" + namespace, "unshare", "--mount"}
	w.undo = append(w.undo, node.up(append(flags, "--listen", ":7465")...).down)
	return node
}

// shape holds every link to a gigabit a second, each way.
func (w *internet) shape() {
	const bucket = " root tbf rate 1gbit burst 512k latency 20ms"
	for i, site := range w.sites {
		w.in(site, "tc qdisc add dev eth0"+bucket)
		w.in(w.router, fmt.Sprint("tc qdisc add dev site", i+1, bucket))
	}
}

// route is one way from a home to a host.
type route struct {
	name       string
	home, host *node
}

// routes makes a pool with a relay, and returns the direct route and the two others.
func (w *internet) routes(prefix string) (relay *node, direct route, others []route) {
	relay = w.site(prefix+"relay", false, "--lend", "never")
	join := func(name string, hidden bool, lend string) *node {
		return w.site(prefix+name, hidden, "--lend", lend, "--join", relay.lull("invite", "--mine"))
	}
	// Until the others are there, only the relay can be one.
	laptop, pilot := join("laptop", true, "never"), join("pilot", true, "always")
	home, host := join("home", false, "never"), join("host", false, "always")
	for _, n := range []*node{home, host} {
		check(os.WriteFile(filepath.Join(n.state, "config.toml"), []byte("[lend]\nrelay_rate = \"off\"\n"), 0o644))
		n.lull("up")
	}
	for _, n := range []*node{home, laptop} {
		until("both hosts are reached through the relay alone", func() bool {
			listed := n.lull("nodes")
			return strings.Count(listed, "available") == 2 && strings.Count(listed+"\n", "via "+relay.name()+"\n")+strings.Count(listed, "via "+relay.name()+" ") == 2
		})
	}
	return relay, route{"direct", home, host}, []route{{"to a host behind NAT", home, pilot}, {"with NAT on both sides", laptop, pilot}}
}

func (r route) run(command string) string {
	return `"$LULL" run --on ` + r.host.name() + " " + command
}

func relay(p *pool) {
	if os.Geteuid() != 0 {
		report("runs and files through a relay", "not measured; it needs root")
		return
	}
	relayedRuns(p)
	relayedFiles(p)
}

// relayedRuns has all sites equally far apart, so the way through the relay is twice as long as the direct one.
func relayedRuns(p *pool) {
	const roundTrip, runs = 20 * time.Millisecond, 11
	var delay atomic.Int64
	delay.Store(int64(roundTrip / 2))
	w := p.internet("slow", &delay)
	defer w.close()
	_, direct, others := w.routes("slow-")
	// A link that is carried by hand is a little slower than it was told to be.
	measured := parseFloat(output(p.home.command("nsenter", "--net="+w.sites[len(w.sites)-2], "bash", "-c", fmt.Sprintf(`for i in {1..11}; do
		start=${EPOCHREALTIME/./}; : <>/dev/tcp/10.9.%d.2/7465; echo $((${EPOCHREALTIME/./} - start)); done | sort -n | sed -n 6p`, len(w.sites))))) / 1000
	direct.home.milliseconds(2, direct.run("true"))
	for _, r := range others {
		r.home.milliseconds(2, r.run("true"))
		took, directly, _ := alternate(
			func(int) float64 { return r.home.milliseconds(runs, r.run("true")) },
			func(int) float64 { return direct.home.milliseconds(runs, direct.run("true")) })
		report("a run "+r.name+", 20 ms away", "%.0f ms; directly %.0f ms; %.1f round trips of %.1f ms more (target: 2)",
			took, directly, (took-directly)/measured, measured)
	}
}

func relayedFiles(p *pool) {
	const size = 128 << 20
	w := p.internet("quick", nil)
	defer w.close()
	relay, direct, others := w.routes("quick-")
	rate := func(r route) func(int) float64 {
		return func(int) float64 {
			p.home.sh(fmt.Sprintf("head -c %d /dev/urandom >big", size))
			return size / 1e3 / r.home.milliseconds(1, r.run("--only --in big true"))
		}
	}
	compare := func(links string) {
		for _, r := range others {
			got, directly, ratio := alternate(rate(r), rate(direct))
			report("128 MiB "+r.name+", "+links, "%.0f MB/s; directly %.0f; %.2fx (target: 0.5)", got, directly, ratio)
		}
	}
	configure := func(text string) {
		check(os.WriteFile(filepath.Join(relay.state, "config.toml"), []byte(text), 0o644))
		relay.lull("up")
	}
	configure("[lend]\nrelay_rate = \"unlimited\"\n")
	compare("with no limit but the processors")
	configure("")
	w.shape()
	compare("on gigabit links")
}
