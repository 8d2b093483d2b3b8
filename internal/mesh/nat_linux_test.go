package mesh

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/lullpool/lull/internal/mesh/rpc"
)

// pathTo makes a new connection to a member, calls it on that, and says how the connection was made.
func (n testNode) pathTo(ctx context.Context, name string) (string, error) {
	for _, m := range n.Members() {
		if m.Peer.Name != name {
			continue
		}
		link, err := n.dial(ctx, m.Peer.ID, rpc.Control)
		if err != nil {
			return "", err
		}
		defer link.Close()
		if caller, err := who(ctx, link); err != nil || caller != n.Self().Name {
			return "", fmt.Errorf("it took the caller for %q: %w", caller, err)
		}
		return map[rpc.Path]string{rpc.Direct: "direct", rpc.CalledBack: "called back", rpc.Relayed: "relayed"}[link.Remote.Path], nil
	}
	return "", errors.New("no such member")
}

// router adds one at 10.7.0.N to the bridge of lan. It hides 192.168.0.0/24 behind NAT, and lets nothing else in.
func (bridge *machine) router(n int) *machine {
	r := newMachine(bridge.t)
	bridge.do("sh", fmt.Sprintf("ip link add router%d up master br0 type veth peer name wan netns %d", n, r.cmd.Process.Pid))
	r.do("sh", fmt.Sprintf(`ip addr add 10.7.0.%d/24 dev wan; ip link set wan up
		ip link add br0 up type bridge mcast_snooping 0; ip addr add 192.168.0.254/24 dev br0
		echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'table ip nat {
			chain out { type nat hook postrouting priority 100; oifname wan masquerade random; }
			chain in { type nat hook prerouting priority -100; }
			chain closed { type filter hook input priority 0; iifname wan drop; }
		}'`, n))
	return r
}

// behind starts a node at 192.168.0.N behind a router.
func (router *machine) behind(name string, n int) *machine {
	m := newMachine(router.t)
	router.plug(m, name, fmt.Sprint("192.168.0.", n))
	m.do("sh", "ip route add default via 192.168.0.254")
	m.do("up", name, ":7465")
	return m
}

// plug gives a machine a new eth0, on a bridge.
func (bridge *machine) plug(m *machine, name, address string) {
	m.try("sh", "ip link del eth0")
	bridge.do("sh", fmt.Sprintf("ip link add %s up master br0 type veth peer name eth0 netns %d", name, m.cmd.Process.Pid))
	m.do("sh", "ip addr add "+address+"/24 dev eth0; ip link set eth0 up")
}

func (router *machine) forward(outside int, to string) {
	router.do("sh", fmt.Sprintf("nft add rule ip nat in iifname wan meta l4proto '{ tcp, udp }' th dport %d dnat to %s", outside, to))
}

// natted has ada and bob in the open, hal and hex behind one NAT, and ivy behind another, at hal's private address.
func natted(t *testing.T) (bridge *machine, nodes map[string]*machine) {
	bridge, open := pooled(t, "ada", "bob")
	home, cluster := bridge.router(101), bridge.router(102)
	nodes = map[string]*machine{"ada": open[0], "bob": open[1], "hal": home.behind("hal", 1), "hex": home.behind("hex", 2), "ivy": cluster.behind("ivy", 1)}
	for _, name := range []string{"hal", "hex", "ivy"} {
		nodes[name].do("join", open[0].do("invite"))
		nodes[name].awaits("relays", "ada bob")
	}
	return bridge, nodes
}

func TestNodesBehindNAT(t *testing.T) {
	_, m := natted(t)
	m["ivy"].do("publish", "2")
	m["hal"].awaits("view", "ada:1 bob:1 hex:1 ivy:2")
	m["bob"].awaits("view", "ada:1 hal:1 hex:1 ivy:2")
	equal(t, m["ivy"].do("path", "ada"), "direct")
	equal(t, m["ada"].do("path", "ivy"), "called back")
	equal(t, m["hal"].do("path", "ivy"), "relayed")
	equal(t, m["ivy"].do("path", "hal"), "relayed")
	equal(t, m["hal"].do("path", "hex"), "direct")
	for _, node := range m {
		node.awaits("doctor", "")
	}
	says(t, m["ivy"].do("findings"), "behind NAT", "sees it at 10.7.0.102", "hal is reached through")

	// A relay that is paused is used only while no other will do, and one that is off not at all.
	m["ada"].do("reluctant")
	m["bob"].do("relay off")
	m["ivy"].awaits("relays", "ada")
	equal(t, m["bob"].do("path", "ivy"), "called back")
	m["ada"].do("relay off")
	becomes(t, func() bool { return m["hal"].try("path", "ivy").Err != "" }, true)
}

func TestARelayIsLost(t *testing.T) {
	bridge, m := natted(t)
	m["hal"].awaits("view", "ada:1 bob:1 hex:1 ivy:1")
	m["hal"].do("call", "ivy")
	lost, left := "ada", "bob"
	if parse(t, m["bob"].do("passed")) > parse(t, m["ada"].do("passed")) {
		lost, left = left, lost
	}
	before := parse(t, m["hal"].do("gone"))
	bridge.do("sh", "ip link set "+lost+" nomaster")
	m["hal"].awaits("relays", left)
	m["hal"].awaits("view", left+":1 hex:1 ivy:1")
	m["hal"].do("call", "ivy")
	equal(t, parse(t, m["hal"].do("gone"))-before, 1) // the relay, and nobody behind it
	bridge.do("sh", "ip link set "+lost+" master br0")
	m["hal"].awaits("relays", "ada bob")
}

func parse(t *testing.T, text string) (n int) {
	_, err := fmt.Sscan(text, &n)
	check(t, err)
	return n
}

func TestALaptopGoesHomeAndComesBack(t *testing.T) {
	bridge, m := pooled(t, "ada", "bob")
	ada, bob, home := m[0], m[1], bridge.router(101)
	home.plug(bob, "bob", "192.168.0.1")
	bob.do("sh", "ip route add default via 192.168.0.254")
	bob.awaits("relays", "ada")
	bob.do("publish", "2")
	ada.awaits("view", "bob:2")
	equal(t, ada.do("path", "bob"), "called back")
	bridge.plug(bob, "bob", "10.7.0.9")
	becomes(t, func() string { return ada.try("path", "bob").Out }, "direct")
	becomes(t, func() string { return bob.do("relays") + bob.do("doctor") }, "")
}

func TestForwardedPorts(t *testing.T) {
	bridge, _ := lan(t)
	lab, home, cloud := bridge.router(101), bridge.router(102), bridge.router(103)
	ada, bob, hal, sky := lab.behind("ada", 1), lab.behind("bob", 2), home.behind("hal", 7), cloud.behind("sky", 8)
	lab.forward(17465, "192.168.0.1:7465")
	ada.do("public", "10.7.0.101:17465")
	bob.do("join", ada.do("invite"))
	hal.do("join", ada.do("invite"))
	equal(t, hal.do("relays"), "ada")
	// Neither can call the other, and bob has no reason to think so.
	equal(t, hal.do("path", "bob"), "relayed")
	equal(t, bob.do("path", "hal"), "relayed")
	hal.do("publish", "2")
	bob.awaits("view", "ada:1 hal:2")

	// A node finds out that its own port is forwarded.
	cloud.forward(7465, "192.168.0.8")
	sky.do("join", ada.do("invite"))
	sky.awaits("relays", "")
	becomes(t, func() string { return hal.try("path", "sky").Out }, "direct")
}

func TestAnInviterBehindNAT(t *testing.T) {
	bridge, m := pooled(t, "ada", "bob")
	ada, bob, home := m[0], m[1], bridge.router(101)
	home.plug(ada, "ada", "192.168.0.1")
	ada.do("sh", "ip route add default via 192.168.0.254")
	ada.awaits("relays", "bob")
	ivy := bridge.router(102).behind("ivy", 2)
	ivy.do("join", ada.do("invite", "/far"))
	equal(t, ivy.do("relays"), "bob")
	cat := bridge.router(103).behind("cat", 3)
	cat.do("join", ada.do("invite"))
	cat.awaits("view", "ada:1 bob:1")

	ada.do("revoke", "cat")
	bob.awaits("view", "ada:1")
	cat.awaits("view", "")
}
