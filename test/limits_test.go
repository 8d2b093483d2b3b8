//go:build linux

package test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// survived insists that the node still runs tasks, and never took more memory than that.
func (n *node) survived(most model.Bytes) {
	n.t.Helper()
	equal(n.t, "a task's output", n.run("--only", "echo", "well").ok(), "well")
	peak, err := strconv.Atoi(n.sh(fmt.Sprintf("awk '/VmHWM/ {print $2}' /proc/%d/status", n.pid())).ok())
	must(n.t, err)
	n.t.Logf("%s took %d MiB", n.name, peak>>10)
	if model.Bytes(peak<<10) > most {
		n.t.Errorf("that is more than %s", most)
	}
}

// upWithFiles starts a node that may have that many files open.
func (n *node) upWithFiles(files int) *node {
	n.t.Helper()
	n.wrap = []string{needProgram(n.t, "prlimit"), fmt.Sprint("--nofile=", files)}
	n.up(dedicated...).wrap = nil
	return n
}

func (n *node) dial() *client.Client {
	n.t.Helper()
	c, err := client.Dial(statedir.Dir(n.state))
	must(n.t, err)
	n.t.Cleanup(func() { c.Close() })
	return c
}

// holder keeps as many connections to a node's socket as each line of its input says.
const holder = `import os, socket, sys
held = []
for line in sys.stdin:
    del held[int(line):]
    while len(held) < int(line):
        held.append(socket.socket(socket.AF_UNIX))
        held[-1].connect(sys.argv[1])
        held[-1].send(b"P") # as gRPC begins
        held[-1].recv(1) # the node has counted it
    print("holding", len(held), "now", flush=True)
`

func TestAUserAtItsLimitLocksNobodyOut(t *testing.T) {
	t.Parallel()
	needRoot(t)
	root := newNode(t, "ada").upWithFiles(2048)
	user := newNode(t, "unused").ordinary()
	user.env = []string{"LULL_DIR=" + root.state}
	command := user.command(needProgram(t, "prlimit"), "--nofile=4096", needProgram(t, "python3"), "-c", holder, statedir.Dir(root.state).Socket())
	stdin, err := command.StdinPipe()
	must(t, err)
	holding := launch(t, command)
	hold := func(n int) {
		fmt.Fprintln(stdin, n)
		holding.await(fmt.Sprintln("holding", n, "now"))
	}
	for _, n := range []int{256, 3000} {
		hold(n)
		user.run("true").fails(125, "256 commands", "lull submit", "open files")
		user.lull("jobs").fails(1, "limit for one user")
		user.lull("pause").ok()
		root.lull("resume").ok()
		root.survived(400 * model.MiB)
	}
	hold(255)
	eventually(t, "the user may run one more", func() bool { return user.run("true").code == 0 })
}

func TestLocalCallsAndMessages(t *testing.T) {
	t.Parallel()
	needRoot(t)
	ada := newNode(t, "ada").upWithFiles(2048)
	c, ctx := ada.dial(), t.Context()
	// The calls of one connection are counted in order.
	busy, end := context.WithCancel(ctx)
	open := func() grpc.BidiStreamingClient[pb.RunInput, pb.RunOutput] {
		call, err := c.Work.Run(busy)
		must(t, err)
		return call
	}
	var last grpc.BidiStreamingClient[pb.RunInput, pb.RunOutput]
	for range 256 {
		last = open()
	}
	_, err := open().Recv()
	contains(t, status.Convert(err).Message(), "256 calls open", "limit")
	ada.lull("nodes").fails(1, "256 calls open")
	ada.lull("pause").ok()
	ada.lull("resume").ok()
	must(t, last.Send(&pb.RunInput{}))
	_, err = last.Recv()
	contains(t, status.Convert(err).Message(), "pipes did not reach") // so it was let in
	end()
	eventually(t, "calls are let in again", func() bool { return ada.lull("nodes").code == 0 })

	for size, says := range map[int]string{wire.MaxLocalMessage: "not an authority", wire.MaxLocalMessage + 1: "over 8 MiB, the limit for one message"} {
		_, err = c.ImportAuthority(ctx, &pb.Secret{Text: make([]byte, size-5)}) // less its tag and length
		contains(t, fmt.Sprint(client.Explain(err)), says)
	}
	ada.survived(200 * model.MiB)
}

// padded fills a message to a size of some megabytes, with a field that no node knows.
func padded[M proto.Message](m M, size int) M {
	const tagAndLength = 2 + 4
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), make([]byte, size-proto.Size(m)-tagAndLength)))
	return m
}

// caller makes connections to a node with an identity that the test holds.
type caller struct {
	t      testing.TB
	dialer rpc.Dialer
	to     []netip.AddrPort
}

// calls stops a node, and takes its place as a caller of another.
func (n *node) calls(callee *node, guest bool) *caller {
	n.t.Helper()
	n.lull("down").ok()
	identity, err := trust.Open(filepath.Join(n.state, "pool"), model.Peer{})
	must(n.t, err)
	hello := &poolpb.Greeting{Applicant: guest, Instance: 1}
	c := &caller{n.t, rpc.Dialer{Certificate: identity.TLS(), Greeting: hello, Accept: func(*rpc.Remote) error { return nil }}, []netip.AddrPort{netip.MustParseAddrPort(callee.listen)}}
	_, err = c.try()
	refusal, ok := errors.AsType[*rpc.RejectedError](err)
	if !ok {
		n.t.Fatalf("a greeting with no protocol gave %v", err)
	}
	hello.Protocol = refusal.By.Greeting.GetProtocol()
	return c
}

func (c *caller) try() (link *rpc.Link, err error) {
	eventually(c.t, "the node answers", func() bool {
		link, err = c.dialer.Dial(c.t.Context(), rpc.At(c.to))
		failure, failed := errors.AsType[*rpc.DialError](err)
		return !failed || !failure.Silent()
	})
	if err == nil {
		c.t.Cleanup(link.Close)
	}
	return link, err
}

func (c *caller) link() *rpc.Link {
	link, err := c.try()
	must(c.t, err)
	return link
}

func TestStrangersOnThePort(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").upWithFiles(4096)
	// Each begins a handshake, and sends all but the last byte of a large record.
	stalled := append([]byte("\x16\x03\x01\x40\x00"), make([]byte, 1<<14-1)...)
	for range 2000 {
		conn, err := net.Dial("tcp", ada.listen)
		must(t, err)
		defer conn.Close()
		_, _ = conn.Write(stalled) // it may have lost its seat already
	}
	newNode(t, "bob").join(ada)
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", ada.pid()))
	if must(t, err); len(files) > 1024+100 {
		t.Errorf("it has %d files open", len(files))
	}

	guests := newNode(t, "zed").up().calls(ada, true)
	door := poolpb.NewAdmissionClient(guests.link())
	for range 8 {
		reply, err := door.Admit(t.Context(), &poolpb.AdmitRequest{})
		must(t, err)
		contains(t, reply.GetRejection().GetText(), "didn't make this invitation")
	}
	_, err = door.Admit(t.Context(), &poolpb.AdmitRequest{})
	contains(t, fmt.Sprint(err), "may make 8 calls")
	for size, heard := range map[int]bool{80 << 10: true, 96 << 10: false} {
		_, err = poolpb.NewAdmissionClient(guests.link()).Admit(t.Context(), &poolpb.AdmitRequest{Secret: make([]byte, size)})
		equal(t, fmt.Sprint("a guest's ", size, " bytes are heard"), err == nil, heard)
	}
	tries := 4 // so far
	for err = nil; err == nil && tries < 10_000; tries++ {
		var link *rpc.Link
		if link, err = guests.try(); err == nil {
			link.Close()
		}
	}
	contains(t, fmt.Sprint(err), "too many tries to join", "1000", "try again")
	equal(t, "all that the limit allows were let in", tries > 1000, true)
	ada.survived(300 * model.MiB)
}

func TestAMemberAtItsLimitsLocksNobodyOut(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	cy := newNode(t, "cy").join(ada)
	bob := newNode(t, "bob").join(ada).calls(ada, false)
	var links []*rpc.Link
	eventually(t, "it has all the connections that it may", func() bool { // its daemon's may not have been let go yet
		for link, err := bob.try(); err == nil && len(links) <= 256; link, err = bob.try() {
			links = append(links, link)
		}
		return len(links) >= 256
	})
	_, err := bob.try()
	equal(t, "connections", len(links), 256)
	contains(t, fmt.Sprint(err), "bob has 256 connections open to ada")

	talk := func(e *pb.Envelope) error {
		call, err := pb.NewNodeClient(links[0]).Talk(t.Context(), grpc.MaxCallSendMsgSize(2*rpc.MaxMessage))
		must(t, err)
		_ = call.Send(e) // the reply says why not
		_, err = call.CloseAndRecv()
		return err
	}
	must(t, talk(padded(&pb.Envelope{}, rpc.MaxMessage)))
	contains(t, fmt.Sprint(talk(padded(&pb.Envelope{}, rpc.MaxMessage+1))), "larger than max")
	contains(t, fmt.Sprint(talk(&pb.Envelope{Reports: slices.Repeat([]*pb.Report{{}}, rpc.MaxMessage/2)})), "over 64 MiB of memory")
	ada.survived(200 * model.MiB)

	// The node takes the calls of one connection in order, so each last one tells of those before.
	const most = 16384
	var probe error
	for i, link := range links[1:9] {
		for range most/8 - i/7 {
			_, err := pb.NewNodeClient(link).Talk(t.Context())
			must(t, err)
		}
		eventually(t, "one more call is let in", func() bool {
			_, probe = pb.NewManagerClient(link).Poll(t.Context(), &pb.Empty{})
			return !strings.Contains(fmt.Sprint(probe), "calls open")
		})
	}
	eventually(t, "it has all the calls that it may", func() bool {
		_, err := pb.NewNodeClient(links[8]).Talk(t.Context())
		must(t, err)
		_, probe = pb.NewManagerClient(links[8]).Poll(t.Context(), &pb.Empty{})
		return probe != nil
	})
	contains(t, fmt.Sprint(probe), "bob has 16384 calls open")
	equal(t, "another member's task", cy.run("--on", "ada", "echo", "ran").ok(), "ran")
	ada.survived(500 * model.MiB)
}

func TestArgumentsAndListsPastTheirLimits(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	// Linux lets a command have a quarter of its stack.
	const words = `ulimit -s 32768; w=$(printf %%01023d 0); exec lull %s true $(yes $w | head -%d)`
	ada.sh(fmt.Sprintf(words, "run", 2000)).ok()
	ada.sh(fmt.Sprintf(words, "submit --hold", 2047)).ok()
	ada.sh(fmt.Sprintf(words, "run", 2048)).fails(125, "the limit is 2 MiB", "in a file")
	ada.sh(fmt.Sprintf(words, "submit", 2048)).fails(1, "the limit is 2 MiB", "in a file")

	item := strings.Repeat("x", int(model.MaxItem))
	ada.write("at", item+"\r\n")
	ada.write("past", "a\n"+item+"x\n")
	equal(t, "the item's length", ada.logs(ada.batch("--each-line", "at", "-c", "printf %s {} | wc -c")), "65536\n")
	ada.lull("submit", "--each-line", "past", "true").fails(1, "line 2", "64 KiB")

	facts := func(n, size int) (flags []string) {
		for i := range n {
			flags = append(flags, "--fact", fmt.Sprintf("f%d=%s", i, item[:size]))
		}
		return append(flags, "true")
	}
	ada.run(facts(64, 512)...).ok()
	ada.run(facts(65, 1)...).fails(125, "64")
	ada.run(facts(1, 513)...).fails(125, "512")

	name := strings.Repeat("/n", 16)
	ada.addService(name, "true")
	ada.lull("service", "add", name+"/n", "true").fails(2, "16 parts")

	comments := strings.Repeat("#", 255) + "\n"
	ada.write(".lullignore", strings.Repeat(comments, 1024))
	ada.run("true").ok()
	ada.write(".lullignore", strings.Repeat(comments, 1024)+"\n")
	ada.run("true").fails(125, ".lullignore", "256 KiB")
	must(t, os.Remove(ada.path(".lullignore")))

	equal(t, "what it says of a full config.toml", strings.Contains(ada.configure(strings.Repeat(comments, 4096)).tryUp().exits(0).stderr, "config.toml"), false)
	contains(t, ada.configure(strings.Repeat(comments, 4096)+"\n").tryUp().stderr, "larger than 1 MiB")
	contains(t, ada.configure("a="+strings.Repeat("[", 1<<20-2)).tryUp().stderr, "nested")
	ada.configure("").survived(200 * model.MiB)
}

func TestDirectoriesPastTheirLimits(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	deepest := strings.Repeat("d/", 255-strings.Count(ada.work, "/"))
	ada.write(deepest+"in", "deep")
	ada.run("cp", deepest+"in", deepest+"out").ok()
	equal(t, "what came back", ada.read(deepest+"out"), "deep")
	ada.run("mkdir", "-p", deepest+"d/d").fails(125, "more than 256 directories deep", "archive")
	ada.write(deepest+"d/in", "too deep")
	contains(t, ada.lull("submit", "true").exits(0).stderr, "nested too deeply")
	ada.run("-c", "cat "+deepest+"d/*").fails(125, "more than 256 directories deep")

	ada = ada.in(t)
	ada.run("mkdir", "-p", strings.Repeat(strings.Repeat("n", 200)+"/", 21)).fails(125, "too long", "archive")
	equal(t, "files", ada.list(), "")
	ada.survived(200 * model.MiB)
}

// The node expands a shell line to find the files that it names, even those of commands that never run.
func TestShellLinesThatSwell(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	for _, dir := range []string{"a", "b", "c"} {
		ada.write(dir+"/f", "")
	}
	for _, line := range []string{
		strings.Repeat("( ", 60_000), "$((" + strings.Repeat("(", 120_000), strings.Repeat(":|", 20_000) + ":",
		"a=xx; " + strings.Repeat("a=$a$a; ", 40), "a=" + strings.Repeat("x", 60_000) + "; : " + strings.Repeat("$a", 30_000),
		": {1..999999999}" + strings.Repeat("x", 100_000), ": " + strings.Repeat("{a,b}", 20_000), ": " + strings.Repeat("{,,,,,,,}{,,,,,,,}{,,,,,,,}{,,,,,,,}{,,,} ", 2000),
		": " + strings.Repeat("*/../", 40) + "*", strings.Repeat("env ", 30_000) + "true",
	} {
		contains(t, ada.run("-c", "exit\n"+line).exits(0).stderr, "too long or too deeply nested", "--in")
	}
	ada.survived(300 * model.MiB)
}

func TestAServiceTakesAThousandConnections(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	ada.write("greet", `#!/usr/bin/env python3
import os, resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
server, held = socket.create_server((os.environ["HOST"], int(os.environ["PORT"])), backlog=1000), []
while True:
    held.append(server.accept()[0])
    held[-1].send(b"!")
`)
	needProgram(t, "python3")
	ada.addService("/greet", "./greet")
	d := ada.connect("/greet")
	for range model.MaxConnections {
		if _, err := d.dial().Read(make([]byte, 1)); err != nil {
			t.Fatalf("%v: %s", err, &d.stderr)
		}
	}
	contains(t, d.ask(""), "failed")
	d.await("1000 connections, which is the limit")
	ada.survived(400 * model.MiB)
}
