package mesh

import (
	"strings"
	"syscall"
	"testing"
)

func TestMulticastAndUnicast(t *testing.T) {
	_, m := lan(t, "ada", "bob", "cat")
	ada, bob, cat := m[0], m[1], m[2]
	cat.filter("input", "ip daddr 224.0.0.0/4 drop")
	bob.do("join", ada.do("invite"))
	cat.do("join", ada.do("invite"))
	ada.awaits("multicast", "ada bob")
	ada.awaits("view", "bob:1 cat:1")

	// Only an ad is this long.
	ad := strings.Repeat("x", 900)
	ada.filter("output", `udp length > 900 ip daddr 10.7.0.2 counter comment "bob"; udp length > 900 ip daddr 10.7.0.3 counter comment "cat"`)
	ada.do("publish", ad)
	bob.awaits("view", "ada:"+ad+" cat:1")
	cat.awaits("view", "ada:"+ad+" bob:1")
	counts := ada.do("sh", "nft list ruleset")
	equal(t, strings.Contains(counts, `bytes 0 comment "bob"`), true)
	equal(t, strings.Contains(counts, `bytes 0 comment "cat"`), false)
	equal(t, ada.do("doctor"), "")

	// A node on another port hears the same group.
	bob.do("down")
	bob.do("up", "bob", "10.7.0.2:7000")
	ada.awaits("multicast", "ada bob")
	bob.awaits("multicast", "ada bob")
}

func TestLoneNodeIsSilent(t *testing.T) {
	_, m := lan(t, "ada", "bob", "cat")
	ada := m[0]
	ada.do("down")
	ada.filter("output", "meta l4proto { tcp, udp, igmp } counter")
	ada.do("up", "ada", ":7465")
	ada.do("invite")
	ada.do("publish", "2")
	equal(t, ada.do("doctor"), "")
	// Another pool on the same network draws no answer either.
	m[2].do("join", m[1].do("invite"))
	m[1].awaits("multicast", "bob cat")
	ada.do("down")
	equal(t, strings.Contains(ada.do("sh", "nft list ruleset"), "packets 0 "), true)
}

func TestFirewalls(t *testing.T) {
	for _, c := range []struct {
		protocol, at, want string
	}{
		{"udp", "ada", "open UDP port 7465 in the firewall of ada"},
		{"tcp", "bob", "open TCP port 7465 in this node's firewall"},
		{"udp", "bob", "open UDP port 7465 in this node's firewall"},
	} {
		t.Run(c.protocol+" into "+c.at, func(t *testing.T) {
			_, m := lan(t, "ada", "bob")
			ada, bob, walled := m[0], m[1], m[strings.Count(c.at, "bob")]
			walled.filter("input", "ct state established accept; "+c.protocol+" dport 7465 drop")
			bob.do("join", ada.do("invite"))
			equal(t, bob.do("relays"), "ada")
			says(t, bob.do("findings"), "can only call out", c.want)
			bob.do("publish", "2")
			ada.awaits("view", "bob:2")
			ada.do("call", "bob")
			walled.filter("input", "")
			bob.awaits("relays", "")
			bob.awaits("doctor", "")
		})
	}
	t.Run("tcp into ada", func(t *testing.T) {
		_, m := lan(t, "ada", "bob")
		ada, bob := m[0], m[1]
		token := ada.do("invite")
		ada.filter("input", "tcp dport 7465 drop")
		says(t, bob.try("join", token).Err, "open TCP port 7465 in the firewall of the inviter")
		ada.filter("input", "")
		bob.do("join", token)
		equal(t, bob.do("doctor"), "")
	})
	t.Run("raised later", func(t *testing.T) {
		_, m := lan(t, "ada", "bob")
		ada, bob := m[0], m[1]
		bob.filter("input", "ct state established accept") // so that it knows the connections that are open
		bob.do("join", ada.do("invite"))
		bob.filter("input", "ct state established accept; tcp dport 7465 reject with tcp reset")
		becomes(t, func() string { return ada.try("path", "bob").Out }, "called back")
	})
}

func TestPartition(t *testing.T) {
	bridge, m := lan(t, "ada", "bob", "cat")
	for _, n := range m {
		n.filter("input", "ip daddr 224.0.0.0/4 drop") // healing must not depend on it
	}
	m[1].do("join", m[0].do("invite"))
	m[2].do("join", m[0].do("invite"))
	m[0].do("call", "cat")
	bridge.do("sh", "ip link set cat nomaster")
	m[0].awaits("view", "bob:1")
	m[2].awaits("view", "")
	says(t, m[0].try("call", "cat").Err, "can't reach cat")
	m[2].do("publish", "2")
	bridge.do("sh", "ip link set cat master br0")
	m[1].awaits("view", "ada:1 cat:2")
	m[2].awaits("view", "ada:1 bob:1")
	m[0].do("call", "cat")
}

func TestSleepThroughRevocation(t *testing.T) {
	_, m := pooled(t, "ada", "bob", "cat")
	ada, bob := m[0], m[1]
	bob.do("stream")
	ada.awaits("open calls", "1")
	check(t, bob.cmd.Process.Signal(syscall.SIGSTOP))
	ada.awaits("open calls", "0")
	ada.awaits("view", "cat:1")
	ada.do("revoke", "cat")
	ada.do("publish", "2")
	check(t, bob.cmd.Process.Signal(syscall.SIGCONT))
	bob.awaits("view", "ada:2")
	ada.awaits("view", "bob:1")
}

func TestKilledNodeIsNoticed(t *testing.T) {
	_, m := pooled(t, "ada", "bob", "cat")
	check(t, m[2].cmd.Process.Kill())
	m[0].awaits("view", "bob:1")
	m[1].awaits("view", "ada:1")
}

func TestBothAddressesChange(t *testing.T) {
	_, m := pooled(t, "ada", "bob")
	ada, bob := m[0], m[1]
	ada.do("call", "bob")
	ada.do("sh", "ip addr flush dev eth0; ip addr add 10.8.0.1/24 dev eth0")
	bob.do("sh", "ip addr flush dev eth0; ip addr add 10.8.0.2/24 dev eth0")
	bob.do("publish", "2")
	ada.awaits("view", "bob:2")
	becomes(t, func() string { return ada.try("call", "bob").Err }, "")
	ada.awaits("doctor", "")
}

func TestUnreachableFirstAddress(t *testing.T) {
	_, m := lan(t, "ada", "bob")
	ada, bob := m[0], m[1]
	ada.do("sh", "ip addr flush dev eth0; ip addr add 10.9.0.1/24 dev eth0; ip addr add 10.7.0.1/24 dev eth0")
	bob.do("sh", "ip route add 10.9.0.0/24 via 10.7.0.99") // nobody is there
	bob.do("join", ada.do("invite"))
	bob.do("publish", "2")
	ada.awaits("view", "bob:2")
	bob.do("call", "ada")
	equal(t, bob.do("doctor"), "")
}
