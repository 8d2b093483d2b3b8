//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// servers answer on every address of a machine. TCP 7001 counts what it is sent, 7002 sends and then resets,
// 7003 prints a count, UDP 7001 echoes, and port 53 gives 10.9.0.3 for any name.
const servers = `import socket, struct, threading
def spawn(f, *a): threading.Thread(target=f, args=a).start()
def bound(kind, port, address="::"):
    s = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
    s.bind((address, port))
    return s
def tcp(s, serve):
    s.listen(500)
    spawn(lambda: [spawn(serve, s.accept()[0]) for _ in iter(int, 1)])
def udp(s, answer):
    spawn(lambda: [s.sendto(answer(d), a) for d, a in iter(lambda: s.recvfrom(65536), None)])
def count(c): return sum(map(len, iter(lambda: c.recv(1 << 20), b"")))
def counts(c): c.sendall(b"%d" % count(c)); c.close()
def resets(c): c.recv(1); c.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)); c.close()
def resolve(q):
    question = q[12:q.index(0, 12) + 5]
    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x0a\x09\0\3" * (question[-3] == 1)
    return q[:2] + b"\x81\x80\0\1\0" + bytes([bool(record)]) + bytes(4) + question + record
def resolves(c):
    while size := c.recv(2):
        a = resolve(c.recv(int.from_bytes(size, "big"))); c.sendall(len(a).to_bytes(2, "big") + a)
T, U = socket.SOCK_STREAM, socket.SOCK_DGRAM
tcp(bound(T, 7001), counts); tcp(bound(T, 7002), resets); tcp(bound(T, 7003), lambda c: (print("got", count(c), flush=True), c.close()))
udp(bound(U, 7001), bytes); udp(bound(U, 53, "127.0.0.53"), resolve); tcp(bound(T, 53, "127.0.0.53"), resolves)
print("serving", flush=True)
`

// prober tries each of its arguments, which are a way and an address.
const prober = `import socket, sys
def tcp(a, size=5):
    with socket.create_connection((a, 7001)) as s:
        s.sendall(bytes(size)); s.shutdown(socket.SHUT_WR)
        return int(s.recv(20))
def bulk(a): return tcp(a, 50_000_000)
def many(a): return sum(tcp(a, 1) for _ in range(300))
def closed(a): socket.create_connection((a, 7009))
def reset(a): s = socket.create_connection((a, 7002)); s.send(b"x"); return s.recv(1)
def leave(a): socket.create_connection((a, 7003)).sendall(bytes(3_000_000)); return "sent"
def bind(a): socket.socket().bind((a, 0)); return "bound"
def udp(a, patience=50, size=3000):
    s = socket.socket(socket.AF_INET6 if ":" in a else socket.AF_INET, socket.SOCK_DGRAM)
    s.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1); s.settimeout(patience); s.sendto(bytes(size), (a, 7001))
    return len(s.recv(1 << 16))
def lost(a): return udp(a, 0.2)
def largest(a): return udp(a, size=65507)
def unheard(a):
    s = socket.socket(socket.AF_INET6 if ":" in a else socket.AF_INET, socket.SOCK_DGRAM); s.connect((a, 7009)); s.send(b"x"); s.recv(1)
def absent(a):
    try: tcp(a)
    except OSError as e: return e.errno
for word in sys.argv[1:]:
    way, address = word.split("=")
    try: print(globals()[way](address))
    except OSError as e: print(type(e).__name__)
`

func (n *node) serve() *process {
	n.t.Helper()
	return launch(n.t, n.command(needProgram(n.t, "python3"), "-c", servers)).await("serving")
}

// seeing gives the node's commands a file of the test's in place of one of the machine's.
func (n *node) seeing(path, text string, mode os.FileMode) *node {
	n.t.Helper()
	own := filepath.Join(tempDir(n.t), "file")
	must(n.t, os.WriteFile(own, []byte(text), mode))
	n.wrap = append(n.wrap, needProgram(n.t, "unshare"), "--mount", "sh", "-ec", fmt.Sprintf(`mount --bind %s %s; exec "$@"`, own, path), "seeing")
	return n
}

// unprivileged is ordinary, for a node whose commands need root to get to it.
func (n *node) unprivileged() *node {
	n.ordinary().user = nil
	n.wrap = append(n.wrap, needProgram(n.t, "setpriv"), "--clear-groups", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody))
	return n
}

func TestAGuestReachesOtherMachinesButNotItsHost(t *testing.T) {
	t.Parallel()
	for _, tier := range []string{"system", "user"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			lan := newLAN(t)
			ada, bob, far := lan.node("ada").up("--lend", "never"), lan.node("bob"), lan.node("far")
			for i, n := range []*node{bob, far} {
				n.sh(fmt.Sprintf("ip address add fd09::%d/64 dev eth0 nodad; ip address add 169.254.7.%[1]d/24 dev eth0", i+2)).ok()
			}
			bob.sh("ip route add local 10.77.0.0/16 dev lo").ok()
			bob.serve()
			heard := far.serve()
			bob.seeing("/etc/resolv.conf", "nameserver 127.0.0.53\n", 0o644)
			if tier == "user" {
				bob.unprivileged()
			}
			bob.join(ada)
			equal(t, "the tier", ada.nodes()["bob"].Tier, tier)
			ada.write("client.py", prober)
			try := func(want string, words ...string) {
				t.Helper()
				equal(t, fmt.Sprint(words), strings.Join(strings.Fields(ada.run(append([]string{"python3", "client.py"}, words...)...).ok()), " "), want)
			}
			try("5 5 3000 3000 50000000 300 5", "tcp=10.9.0.3", "tcp=fd09::3", "udp=10.9.0.3", "udp=fd09::3", "bulk=10.9.0.3", "many=10.9.0.3", "tcp=far.example")
			try("ConnectionRefusedError ConnectionResetError bound", "closed=10.9.0.3", "reset=10.9.0.3", "bind=10.9.0.2")
			try("65507 ConnectionRefusedError ConnectionRefusedError 113", "largest=10.9.0.3", "unheard=10.9.0.3", "unheard=fd09::3", "absent=10.9.0.99")
			contains(t, ada.run("--env", "RES_OPTIONS=use-vc", "getent", "ahostsv4", "far.example").ok(), "10.9.0.3")
			try("sent", "leave=10.9.0.3")
			heard.await("got 3000000")

			var barred []string
			for _, address := range []string{"127.0.0.1", "127.0.0.53", "::1", "0.0.0.0", "10.9.0.2", "::ffff:10.9.0.2", "fd09::2", "10.77.1.1", "169.254.7.3"} {
				barred = append(barred, "tcp="+address)
			}
			try(strings.Join(slices.Repeat([]string{"ConnectionRefusedError"}, len(barred)), " "), barred...)
			try("TimeoutError TimeoutError TimeoutError", "lost=10.9.0.255", "lost=fd09::2", "lost=10.77.1.1")
			equal(t, "offline", ada.run("--offline", "python3", "client.py", "tcp=10.9.0.3").ok(), "OSError")
			equal(t, "its own user's task", bob.run("--on", "bob", "python3", "-c", prober, "tcp=127.0.0.1").ok(), "5")

			bob.configure("[lend]\nnetwork = \"host\"\n").up()
			try("5 5", "tcp=127.0.0.1", "tcp=169.254.7.3")
			bob.configure("[lend]\nnetwork = false\n").up()
			ada.run("getent", "hosts", "far.example").fails(2, "had no network, as bob gives guests none", "--not-on bob")
		})
	}
}

func TestAHostWithNoPrivateNetwork(t *testing.T) {
	t.Parallel()
	needRoot(t)
	ada, _ := newPool(t)
	eve := newNode(t, "eve").seeing("/dev/net/tun", "", 0o600).unprivileged().joinAsStranger(ada, "--cpus", "8")
	contains(t, eve.doctor("guests"), "other people's tasks have none", "chmod 666 /dev/net/tun")
	const interfaces = "echo $LULL_NODE $(grep -o '[a-z0-9]*:' /proc/net/dev)"
	equal(t, "what it gives", ada.run("-c", interfaces).ok(), "eve lo:")
	ada.run("false").fails(1, "had no network, as eve can't give guests a private one", "lull doctor")
	job := ada.submit("--retries", "0", "false")
	ada.lull("wait", job).exits(1)
	contains(t, ada.logs("--stderr", job), "had no network")

	newNode(t, "bob").join(ada, "--cpus", "1")
	for range 3 {
		equal(t, "the first choice", ada.run("-c", interfaces).ok(), "bob lo: lull0:")
		ada.sees(&node{name: "bob"}, "available")
	}
}

func TestThePoolsPortIsEnough(t *testing.T) {
	t.Parallel()
	needProgram(t, "nft")
	lan := newLAN(t)
	ada, h1, h2 := lan.node("ada").up("--cpus", "1", "--lend", "always"), lan.node("h1"), lan.node("h2")
	for _, n := range []*node{ada, h1, h2} {
		n.sh(`nft 'add table inet f; add chain inet f in { type filter hook input priority 0; }
			add rule inet f in iif eth0 tcp dport != 7465 tcp flags & (syn | ack) == syn reject'`).ok()
	}
	h1.join(ada)
	h2.unprivileged().configure("[lend]\nnetwork = \"host\"\n").join(ada)

	// Each rank hears from the one before it, by TCP and by UDP.
	ada.write("ring.py", `import os, socket
rank, all, port = int(os.environ["LULL_RANK"]), os.environ["LULL_ADDRESSES"].split(","), 7000
assert [socket.gethostbyname(name) for name in os.environ["LULL_HOSTS"].split(",")] == all and socket.gethostbyname(socket.gethostname()) == all[rank]
datagrams = socket.socket(type=socket.SOCK_DGRAM); datagrams.bind((all[rank], port))
listener, to = socket.create_server((all[rank], port)), (all[(rank + 1) % len(all)], port)
while (out := socket.socket()).connect_ex(to): pass
datagrams.sendto(b"hello", to)
if os.fork() == 0: out.sendall(bytes(20_000_000)); os._exit(0)
out.close()
into, (caller, _) = listener.accept()
print(caller == all[rank - 1], sum(map(len, iter(lambda: into.recv(1 << 20), b""))), datagrams.recv(9).decode(), all[rank])
os.wait()`)
	equal(t, "a ring", ada.sh("lull run --nodes 3 python3 ring.py | sort").ok(),
		"True 20000000 hello 198.19.0.1\nTrue 20000000 hello 198.19.0.2\nTrue 20000000 hello 198.19.0.3")
	// A rank's last words arrive after it has gone.
	ada.write("late.py", `import os, socket, time
first = ("198.19.0.1", 7000)
if os.environ["LULL_RANK"] == "0":
    into = socket.create_server(first).accept()[0]
    time.sleep(1); print(sum(map(len, iter(lambda: into.recv(1 << 20), b""))))
else:
    while (out := socket.socket()).connect_ex(first): pass
    out.sendall(bytes(400_000))`)
	equal(t, "what rank 0 read", ada.run("--nodes", "2", "python3", "late.py").ok(), "400000")
	ada.write("sum.c", allReduce)
	for _, compiler := range []string{"mpicc.openmpi", "mpicc.mpich"} {
		ada.sh(needProgram(t, compiler) + " -o sum sum.c").ok()
		contains(t, ada.sh("echo 40 | lull run --nodes 2 --not-on ada --mpi ./sum read").ok(), "0 42 1 ", "1 42 1 ")
	}
}

func TestAMasterCallsItsWorker(t *testing.T) {
	t.Parallel()
	ada, _ := newLAN(t).pool(1)
	job := ada.submit("--elastic", "1-1", "-c", "echo hello >word; exec "+needProgram(t, "python3")+" -u -m http.server $LULL_PORT >&2")
	ada.awaitLog(job, "Serving")
	worker := decode[[]struct {
		Address string
		Port    int
	}](ada.lull("members", "--json", job))[0]
	equal(t, "its answer", ada.sh(fmt.Sprintf(httpGet, worker.Address, worker.Port, "word")).ok(), "hello")
}

// httpGet takes an address, a port and a file of one line.
const httpGet = "exec 3<>/dev/tcp/%v/%v && printf 'GET /%s HTTP/1.0\\r\\n\\r\\n' >&3 && tail -1 <&3"

func TestAServicesPortIsPrivate(t *testing.T) {
	t.Parallel()
	ada, hosts := newLAN(t).pool(1)
	ada.addService("web", "--always", "-c", "echo $PORT >port; exec "+needProgram(t, "python3")+" -m http.server $PORT")
	ada.start("connect", "web", "--listen", "127.0.0.1:8000").await("8000")
	port := ada.sh(fmt.Sprintf(httpGet, "127.0.0.1", 8000, "port")).ok()
	contains(t, ada.sh(fmt.Sprintf(httpGet, "10.9.0.2", port, "port")).exits(1).stderr, "refused")
	contains(t, hosts[0].sh(fmt.Sprintf(httpGet, "127.0.0.1", port, "port")).exits(1).stderr, "refused")
}

func TestAServicesPortIsGuardedOnItsOwnNode(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	ada := l.node("ada").up("--lend", "always")
	member, outsider := l.node("bob").join(ada, "--lend", "never"), l.node("eve")
	serve := "echo $PORT >port; exec " + needProgram(t, "python3") + " -m http.server $PORT"
	portOf := func(name string, door int, flags ...string) string {
		ada.addService(name, append(flags, "-c", serve)...)
		ada.start("connect", name, "--listen", fmt.Sprint("127.0.0.1:", door)).await(fmt.Sprint(door))
		return ada.sh(fmt.Sprintf(httpGet, "127.0.0.1", door, "port")).ok()
	}
	reaches := func(from *node, address, port string) bool {
		return from.sh("("+fmt.Sprintf(httpGet, address, port, "port")+") 2>/dev/null || true").ok() == port
	}
	addressOf := func(name string) string {
		return decode[struct{ Address string }](member.lull("resolve", "--json", name)).Address
	}

	port := portOf("/mine", 8000, "--allow", "me")
	equal(t, "with --allow, this machine reaches its port", reaches(ada, "127.0.0.1", port), false)
	equal(t, "with --allow, a member reaches its port", reaches(member, "10.9.0.1", port), false)
	equal(t, "with --allow, its address", addressOf("/mine"), "")
	ada.lull("service", "stop", "/mine").exits(0)

	port = portOf("/ours", 8001)
	equal(t, "its address", addressOf("/ours"), "10.9.0.1:"+port)
	equal(t, "a member reaches it there", reaches(member, "10.9.0.1", port), true)
	equal(t, "a machine outside the pool reaches it there", reaches(outsider, "10.9.0.1", port), false)
}

func TestAServiceCallsItsOwnMachine(t *testing.T) {
	t.Parallel()
	ada := newLAN(t).node("ada").up("--lend", "always")
	python := needProgram(t, "python3")
	ada.write("word", "hello")
	serve := func(address, port string) {
		launch(t, ada.command(python, "-u", "-m", "http.server", "-b", address, port)).await("Serving")
	}
	get := func(address string, port int) string {
		return "echo $(" + fmt.Sprintf(httpGet, address, port, "word") + ")"
	}
	serve("127.0.0.1", "8001")
	ada.addService("/caller", "--always", "--allow", "me", "--start-timeout", "5m", "--", "bash", "-c",
		"echo early $("+get("127.0.0.1", 8001)+"); until echo late $("+get("10.9.0.1", 8002)+") | grep hello; do sleep 0.2; done 2>/dev/null; sleep 1000")
	eventually(t, "it has called a server that was there first", func() bool { return strings.Contains(ada.logs("/caller"), "early") })
	contains(t, ada.logs("/caller"), "early hello")
	serve("0.0.0.0", "8002")
	eventually(t, "it has called one that came later", func() bool { return strings.Contains(ada.logs("/caller"), "late hello") })
}
