//go:build linux

package test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// recorder is a mock node that lends, runs nothing, and keeps all that it is sent, in any call.
type recorder struct {
	ad *pb.Ad

	mu    sync.Mutex
	heard map[string][]string // encoded messages, by method
}

func (r *recorder) Ad(_ model.Peer, ad []byte) { r.keep("ad", ad) }
func (*recorder) Gone(model.NodeID)            {}
func (*recorder) ReachChanged()                {}
func (*recorder) Revoked(model.NodeID)         {}

func addRecorder(t *testing.T, inviter *node, name string, invitation ...string) *recorder {
	r := &recorder{heard: map[string][]string{}, ad: &pb.Ad{
		Platform: sensor.Platform, Lend: "always", Power: 1000, Standing: uint32(manager.Strained),
		Lent: &pb.Resources{Cpus: 64, Memory: 1 << 40}, Spare: 1 << 40, Disk: 1 << 40,
	}}
	member, err := mesh.Open(mesh.Config{
		Dir: tempDir(t), Name: name, Owner: name, Log: slog.New(slog.DiscardHandler), Events: r, Services: r, Datagrams: r,
	})
	must(t, err)
	t.Cleanup(func() { member.Close() })
	must(t, member.Listen("127.0.0.1:0"))
	must(t, member.Join(context.Background(), inviter.lull(append([]string{"invite"}, invitation...)...).ok(), name))
	ad, err := proto.Marshal(r.ad)
	must(t, err)
	member.Publish(ad)
	return r
}

// Register serves every method that the .proto files have, but for those of membership.
func (r *recorder) Register(server grpc.ServiceRegistrar) {
	for file := range protoregistry.GlobalFiles.RangeFiles {
		if file.Package() != "lull.v1" || slices.Contains([]string{"pool.proto", "federation.proto", "relay.proto"}, file.Path()) {
			continue
		}
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			desc := &grpc.ServiceDesc{ServiceName: string(service.FullName()), HandlerType: (*any)(nil)}
			for k := range service.Methods().Len() {
				method := service.Methods().Get(k)
				desc.Streams = append(desc.Streams, grpc.StreamDesc{
					StreamName: string(method.Name()), ClientStreams: true, ServerStreams: true,
					Handler: func(_ any, stream grpc.ServerStream) error { return r.serve(method, stream) },
				})
			}
			server.RegisterService(desc, r)
		}
	}
}

func (r *recorder) serve(method protoreflect.MethodDescriptor, stream grpc.ServerStream) error {
	input, err := protoregistry.GlobalTypes.FindMessageByName(method.Input().FullName())
	if err != nil {
		return err
	}
	for {
		message := input.New().Interface()
		if err := stream.RecvMsg(message); err != nil {
			return err
		}
		data, _ := proto.Marshal(message) // it has just been decoded
		r.keep(string(method.Name()), data)
		switch {
		case method.Name() == "Probe":
			return stream.SendMsg(&pb.HostProbe{Ad: r.ad})
		case method.Parent().Name() == "Manager": // or it would be left alone, as one that is silent
			return stream.SendMsg(&pb.Empty{})
		case !method.IsStreamingClient():
			return status.Error(codes.Unimplemented, "it only listens")
		}
	}
}

func (r *recorder) keep(method string, data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard[method] = append(r.heard[method], string(data))
}

func (r *recorder) calls(method string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.heard[method])
}

// learnt returns the methods that brought some text.
func (r *recorder) learnt(text string) (methods []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for method, messages := range r.heard {
		if slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, text) }) {
			methods = append(methods, method)
		}
	}
	slices.Sort(methods)
	return methods
}

// calledBy repeats an action until it has led to that call. One may time out on a busy machine.
func (r *recorder) calledBy(t *testing.T, method, what string, action func()) {
	t.Helper()
	before := r.calls(method)
	eventually(t, what+" leads to "+method, func() bool {
		action()
		return r.calls(method) > before
	})
}

func TestHostsLearnOnlyTheSizeOfJobsThatMayNotRunThere(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").configure("[class.canary-class]\ncpus = 1\n").up("--lend", "never", "--cluster", "/lab")
	pia := newNode(t, "pia").up("--lend", "never")
	near, far := addRecorder(t, ada, "near"), addRecorder(t, ada, "far", "--cluster", "/annex")
	bob := newNode(t, "bob").join(ada) // last, so that it knows of the other cluster when it comes to manage
	peer := addRecorder(t, pia, "peer", "--cluster", "/annex")
	ally(pia, ada, "--lend")
	ada.sees(&node{name: "near"}, "available")
	bob.sees(&node{name: "near"}, "available")

	ada.env = append(ada.env, "PLAIN=canary-variable")
	ada.write("canary-program", "#!/bin/sh\n")
	ada.write("canary.sbatch", "#!/bin/sh\n#SBATCH -J canary-script\ntrue canary-line\n")
	ada.write("items", "canary-item\n")
	ada.sh("chmod +x canary-program").ok()
	facts := []string{"--fact", "who=canary-fact", "--class", "canary-class"}
	command := []string{"--env", "API_KEY=canary-secret", "--out", "../canary-out", "--", "./canary-program", "canary-argument"}
	lull := func(words ...[]string) result { return ada.lull(slices.Concat(words...)...) }
	words := strings.Fields
	asking := words("--mapper querying")
	var ids []string

	for _, rule := range [][]string{
		{"--on", "bob"}, {"--not-on", "near"}, {"--require", "host.cpus < 50"}, {"--require", "host.name == 'bob' && job.facts.who == 'canary-fact'"},
	} {
		for _, asked := range []struct {
			*recorder
			method string
		}{{near, "Probe"}, {far, "Search"}} {
			asked.calledBy(t, asked.method, "place", func() { lull(words("place --name canary-name"), rule, facts, command) })
		}
		near.calledBy(t, "Probe", "a run", func() { lull(words("run"), asking, rule, facts, command).ok() })
		near.calledBy(t, "Probe", "a grant", func() {
			if r := lull(words("grant --nodes 1"), rule, facts); r.code == 0 {
				ada.write("grant.json", r.stdout)
				lull(words("spawn grant.json"), command).ok()
			}
		})
	}
	onBob := words("--on bob")
	for _, home := range []string{"ada", "bob"} {
		submit := slices.Concat(words("submit --wait --home "+home), asking, onBob, facts)
		near.calledBy(t, "Probe", "a batch at "+home, func() {
			ids = append(ids, lull(submit, words("--name canary-name --each-line items --checkpoint canary-state"), command).ok())
		})
		lull(submit, words("-f canary.sbatch")).ok() // its ID is a number, which is looked up first in case it is taken
		held := lull(words("submit --hold --home "+home), onBob, facts, command).ok()
		near.calledBy(t, "Probe", "place --job", func() { ada.lull("place", "--job", held) })
		ada.lull("cancel", held).ok()
		ids = append(ids, held)
	}
	lull(words("run"), asking, words("--together-with "+ids[0]), facts, command).ok()
	peer.calledBy(t, "Search", "place --peers", func() { lull(words("place --peers all --not-on near"), facts, command) })
	before := near.calls("Probe")
	lull(words("service add /lab/wiki --always"), asking, onBob, command).ok()
	eventually(t, "the service's mapper asks", func() bool { return near.calls("Probe") > before })
	ada.lull("resolve", "/")
	ada.lull("resolve", "/jobs")

	for name, r := range map[string]*recorder{"near": near, "far": far, "peer": peer} {
		for _, text := range append(ids, "canary", ada.home) {
			if methods := r.learnt(text); len(methods) > 0 {
				t.Errorf("%s learnt %q from %s", name, text, methods)
			}
		}
	}

	// A host that may run a job is asked about it, and gets the environment only with a claim.
	eventually(t, "it is asked", func() bool {
		lull(words("place --on near"), command)
		return len(near.learnt("canary-program")) > 0
	})
	job := lull(words("submit --on near"), command).ok()
	eventually(t, "it is asked for a claim", func() bool { return len(near.learnt("canary-secret")) > 0 })
	equal(t, "the calls with the environment", fmt.Sprint(near.learnt("canary-secret"), near.learnt("canary-variable")), "[Talk] [Talk]")
	ada.lull("cancel", job).ok()
}

// Managers can't apply a rule about a job's facts, so the nearest cluster seems to have room.
func TestSearchesGetPastHostsThatRefuseByAFact(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up("--lend", "never", "--cluster", "/uni/cs")
	newNode(t, "bio").configure("[lend]\naccept = \"job.facts.kind == 'bio'\"\n").joinCluster(ada, "/uni/bio")
	newNode(t, "city").configure("[lend]\naccept = \"job.facts.kind != 'junk'\"\n").joinCluster(ada, "/city")
	ada.seesAll(3)
	equal(t, "past a rule", ada.where("--fact", "kind=art"), "city")
	equal(t, "past a requirement", ada.where("--fact", "kind=bio", "--fact", "at=city", "--require", "host.name == job.facts.at"), "city")
	contains(t, ada.run("--fact", "kind=junk", "true").exits(125).stderr, "no host can run this", "does not accept this job")
}

func TestWithheldVariablesAreListed(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.env = []string{"SORT_KEY=date", "MAX_TOKEN=512", "SECOND_PASS=1", "DB_PASSWORD=hush", "DB=postgres://ada:" + "hush@db/lab", "DISPLAY=hush"}
	const line = "withheld as possible secrets: DB, DB_PASSWORD; --env NAME sends one"
	r := ada.run("-c", "echo $SORT_KEY $MAX_TOKEN $SECOND_PASS $DB_PASSWORD $DB")
	equal(t, "what the task got", r.ok(), "date 512 1")
	equal(t, "notices of a success", r.stderr, "")
	equal(t, "notices of a failure", strings.TrimSpace(ada.run("false").exits(1).stderr), "lull: "+line)
	ada.run("--env", "DB", "false").fails(1, "secrets: DB_PASSWORD;")
	verbose := ada.run("-v", "false").exits(1).stderr
	contains(t, verbose, line, "login: DISPLAY")
	equal(t, "lists with -v", strings.Count(verbose, line), 1)
	equal(t, "values in them", strings.Contains(verbose, "hush"), false)
	contains(t, ada.lull("submit", "-v", "true").exits(0).stderr, line)

	good, bad := ada.submit("true"), ada.submit("--home", "bob", "false")
	ada.env = nil // what counts is the environment that it was submitted in
	contains(t, ada.lull("wait", bad).exits(1).stderr, line)
	equal(t, "notices of a batch's success", ada.lull("wait", good).exits(0).stderr, "")
}

func (r *recorder) Datagram(_ model.NodeID, note []byte) { r.keep("note", note) }
