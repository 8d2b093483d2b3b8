package mesh

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/mesh/rpc"
)

// A machine is this test binary in a network namespace of its own, taking
// orders on stdin. The namespace has no name, so it ends with the process.
const machineDir = "LULL_TEST_MACHINE"

func TestMain(m *testing.M) {
	if dir := os.Getenv(machineDir); dir != "" {
		obey(dir)
		return
	}
	// These tests mostly wait, so the number of cores is no guide.
	_ = flag.Set("test.parallel", "16")
	os.Exit(m.Run())
}

type answer struct{ Out, Err string }

func obey(dir string) {
	var n testNode
	ctx, in, out := context.Background(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var order []string
		if in.Decode(&order) != nil {
			return
		}
		var result string
		var err error
		switch order[0] {
		case "sh":
			var output []byte
			output, err = exec.Command("sh", "-ec", order[1]).CombinedOutput()
			result = string(output)
		case "up":
			if n, err = openNode(Config{Dir: dir, Name: order[1]}); err == nil {
				err = n.Listen(order[2])
			}
		case "down":
			err = n.Close()
		case "invite":
			result, err = n.Invite(InviteOptions{Cluster: strings.Join(order[1:], "")})
		case "join":
			err = n.Join(ctx, order[1], "")
		case "revoke":
			err = n.Revoke(ctx, order[1])
		case "publish":
			n.Publish([]byte(order[1]))
		case "view":
			result = n.view()
		case "traffic":
			result = fmt.Sprint(n.Traffic())
		case "open calls":
			result = fmt.Sprint(openSinks.Load())
		case "stream":
			_, err = n.Conn(n.Members()[0].Peer.ID, rpc.Bulk).NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Test/Sink")
		case "doctor":
			result = faults(n.Diagnose(ctx))
		case "findings":
			result = fmt.Sprint(n.Diagnose(ctx))
		case "relays":
			self, _ := n.Member(n.id())
			result = strings.Join(slices.Sorted(slices.Values(self.Relays)), " ")
		case "gone":
			result = fmt.Sprint(n.timesGone())
		case "relay off":
			n.Relays().SetBound(0, true)
		case "reluctant":
			n.Relays().SetReluctant(true)
		case "public":
			n.SetPublicAddr(netip.MustParseAddrPort(order[1]))
		case "passed":
			result = fmt.Sprint(n.Relays().Load().Passed)
		case "path":
			result, err = n.pathTo(ctx, order[1])
		case "multicast", "call":
			var names []string
			for _, m := range n.Members() {
				if order[0] == "multicast" && m.Multicast {
					names = append(names, m.Peer.Name)
				} else if order[0] == "call" && m.Peer.Name == order[1] {
					_, err = who(ctx, n.Conn(m.Peer.ID, rpc.Bulk))
				}
			}
			result = strings.Join(names, " ")
		}
		if out.Encode(answer{result, text(err)}) != nil {
			return
		}
	}
}

type machine struct {
	t   testing.TB
	cmd *exec.Cmd
	in  *json.Encoder
	out *json.Decoder
}

func newMachine(t testing.TB) *machine {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), machineDir+"="+t.TempDir())
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	if err := cmd.Start(); err != nil {
		cannot(t, "needs root, for network namespaces: "+err.Error())
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	m := &machine{t, cmd, json.NewEncoder(stdin), json.NewDecoder(stdout)}
	m.do("sh", "ip link set lo up")
	return m
}

func cannot(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func (m *machine) try(order ...string) (a answer) {
	m.t.Helper()
	check(m.t, m.in.Encode(order))
	check(m.t, m.out.Decode(&a))
	return a
}

func (m *machine) do(order ...string) string {
	m.t.Helper()
	a := m.try(order...)
	if a.Err != "" {
		m.t.Fatalf("%v: %s %s", order, a.Err, a.Out)
	}
	return a.Out
}

func (m *machine) awaits(question, want string) {
	m.t.Helper()
	becomes(m.t, func() string { return m.do(question) }, want)
}

// filter replaces the machine's firewall with rules on one hook; none opens it.
func (m *machine) filter(hook, rules string) {
	m.t.Helper()
	m.do("sh", fmt.Sprintf("nft 'flush ruleset; table inet t { chain c { type filter hook %s priority 0; %s\n}; }'", hook, rules))
}

// lan puts running nodes at 10.7.0.1 and up on a bridge, with no default route.
func lan(t testing.TB, names ...string) (bridge *machine, nodes []*machine) {
	if test, is := t.(*testing.T); is {
		test.Parallel()
	}
	for _, tool := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(tool); err != nil {
			cannot(t, "needs "+tool)
		}
	}
	bridge = newMachine(t)
	bridge.do("sh", "ip link add br0 up type bridge mcast_snooping 0")
	for i, name := range names {
		m := newMachine(t)
		bridge.do("sh", fmt.Sprintf("ip link add %s up master br0 type veth peer name eth0 netns %d", name, m.cmd.Process.Pid))
		m.do("sh", fmt.Sprintf("ip addr add 10.7.0.%d/24 dev eth0; ip link set eth0 up", i+1))
		m.do("up", name, ":7465")
		nodes = append(nodes, m)
	}
	return bridge, nodes
}

func pooled(t testing.TB, names ...string) (bridge *machine, nodes []*machine) {
	bridge, nodes = lan(t, names...)
	for _, m := range nodes[1:] {
		m.do("join", nodes[0].do("invite"))
	}
	for _, m := range nodes {
		m.awaits("multicast", strings.Join(names, " "))
	}
	return bridge, nodes
}
