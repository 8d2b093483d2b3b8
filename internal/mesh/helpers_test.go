package mesh

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// recorder keeps what Events was told.
type recorder struct {
	mu      sync.Mutex
	ads     map[model.NodeID]string
	history []string
	revoked []model.NodeID
	gone    int
}

func (r *recorder) Ad(from model.Peer, ad []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ads[from.ID] = from.Name + ":" + string(ad)
	r.history = append(r.history, string(ad))
}

func (r *recorder) Gone(id model.NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.ads, id)
	r.gone++
}

func (r *recorder) timesGone() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.gone
}

func (r *recorder) Revoked(id model.NodeID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revoked = append(r.revoked, id)
}

func (r *recorder) ReachChanged() {}

// view lists the present ads, as "ada:x bob:y".
func (r *recorder) view() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var ads []string
	for _, ad := range r.ads {
		ads = append(ads, ad)
	}
	slices.Sort(ads)
	return strings.Join(ads, " ")
}

func (r *recorder) sawRevoked(id model.NodeID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.revoked, id)
}

var openSinks atomic.Int32

type testService struct{}

// Register adds Echo, Who, which names the caller, and Sink, which
// answers once at the start and reads to the end.
func (testService) Register(r grpc.ServiceRegistrar) {
	r.RegisterService(&grpc.ServiceDesc{
		ServiceName: "test.Test",
		Methods: []grpc.MethodDesc{{MethodName: "Who",
			Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				return &poolpb.TunnelData{Data: []byte(rpc.Caller(ctx).Name)}, decode(new(poolpb.TunnelData))
			}}, {MethodName: "Echo",
			Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				m := new(poolpb.TunnelData)
				return m, decode(m)
			}}},
		Streams: []grpc.StreamDesc{{StreamName: "Sink", ClientStreams: true, ServerStreams: true,
			Handler: func(_ any, s grpc.ServerStream) error {
				openSinks.Add(1)
				defer openSinks.Add(-1)
				err := s.SendMsg(new(poolpb.TunnelData))
				for err == nil {
					err = s.RecvMsg(new(poolpb.TunnelData))
				}
				if errors.Is(err, io.EOF) {
					return nil
				}
				return err
			}}},
	}, nil)
}

func who(ctx context.Context, conn grpc.ClientConnInterface) (string, error) {
	reply := new(poolpb.TunnelData)
	err := conn.Invoke(ctx, "/test.Test/Who", new(poolpb.TunnelData), reply)
	return string(reply.GetData()), err
}

func sink(t testing.TB, conn grpc.ClientConnInterface) grpc.ClientStream {
	t.Helper()
	s, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Test/Sink")
	check(t, err)
	check(t, s.RecvMsg(new(poolpb.TunnelData)))
	return s
}

type testNode struct {
	*Node
	*recorder
}

func openNode(c Config) (testNode, error) {
	r := &recorder{ads: map[model.NodeID]string{}}
	c.Owner, c.Events, c.Services = c.Name+"-owner", r, testService{}
	if c.Version == "" {
		c.Version = "1.0"
	}
	if os.Getenv("LULL_TEST_LOG") != "" {
		c.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("at", c.Name)
	}
	n, err := Open(c)
	if err == nil {
		n.Publish([]byte("1"))
	}
	return testNode{n, r}, err
}

func open(t testing.TB, c Config) testNode {
	t.Helper()
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	n, err := openNode(c)
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	return n
}

func openWithClockSetBack(t testing.TB, c Config) testNode {
	t.Helper()
	c.firstSerial = 1
	return open(t, c)
}

func start(t testing.TB, c Config) testNode {
	t.Helper()
	n := open(t, c)
	check(t, n.Listen("127.0.0.1:0"))
	return n
}

// dialAnyone connects to another node, whatever its pool.
func (n testNode) dialAnyone(t testing.TB, other testNode, applicant bool) (*rpc.Link, error) {
	d := n.net.Dialer(rpc.Control, nil, func(*rpc.Remote) error { return nil })
	d.Greeting.Applicant = applicant
	return d.Dial(t.Context(), rpc.At([]netip.AddrPort{netip.MustParseAddrPort(other.Addr())}))
}

func (n testNode) id() model.NodeID { return n.Self().ID }

func (n testNode) invite(t testing.TB, o InviteOptions) string {
	t.Helper()
	token, err := n.Invite(o)
	check(t, err)
	return token
}

func (n testNode) admit(t testing.TB, name string) testNode {
	t.Helper()
	joiner := start(t, Config{Name: name})
	check(t, joiner.Join(t.Context(), n.invite(t, InviteOptions{}), ""))
	return joiner
}

// roll lists the members, as "ada bob(dead)".
func roll(members []Member) string {
	var names []string
	for _, m := range members {
		if !m.Alive {
			m.Peer.Name += "(dead)"
		}
		names = append(names, m.Peer.Name)
	}
	return strings.Join(names, " ")
}

func (n testNode) roll() string { return roll(n.Members()) }

func (n testNode) trouble() string { return text(n.Trouble()) }

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// says checks that a message is one line with all of the parts.
func says(t testing.TB, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) || strings.Contains(message, "\n") {
			t.Fatalf("got %q, want one line with %q", message, part)
		}
	}
	t.Log(message)
}

func becomes[T comparable](t testing.TB, get func() T, want T) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if got := get(); got == want {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("got %v, and never %v", got, want)
		}
	}
}

func faults(findings []Finding) string {
	var lines []string
	for _, f := range findings {
		if f.Bad {
			lines = append(lines, f.Text+"; "+f.Remedy)
		}
	}
	return strings.Join(lines, " | ")
}
