package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lullpool/lull/internal/intake"
	"github.com/lullpool/lull/internal/pipes/passing"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

const (
	maxHeaders  = 64 << 10
	maxStreams  = 4096
	localBuffer = 128 << 10
	// gRPC's server pings idle connections too, and each ping wakes both
	// nodes. So it seldom does, and the kernel's keepalives find dead callers.
	serverPingAfter = 2 * time.Minute
	unackedFor      = 14 * time.Second // gRPC makes it TCP_USER_TIMEOUT too
)

// Server answers calls from members, from applicants, and from this
// node itself.
type Server struct {
	gate   Gate
	meter  *Meter
	limits *limits
	grpc   intake.Server
	local  [Relays]*grpc.ClientConn // by Lane

	Rendezvous
	calledBack *handedListener

	mu    sync.Mutex
	conns map[*secureConn]Remote
}

// NewServer starts serving what register adds, at first only in-process.
// The meter counts the connections of the Upkeep lane.
func NewServer(gate Gate, meter *Meter, register func(grpc.ServiceRegistrar)) (*Server, error) {
	s := &Server{gate: gate, meter: meter, limits: newLimits(), conns: map[*secureConn]Remote{}}
	s.grpc = intake.NewServer(
		grpc.Creds(serverCredentials{s}),
		grpc.InTapHandle(s.screen),
		grpc.ConnectionTimeout(2*dialTimeout),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.MaxSendMsgSize(MaxMessage),
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.WriteBufferSize(writeBuffer),
		grpc.NumStreamWorkers(4), // their stacks are already grown
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: serverPingAfter, Timeout: unackedFor}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	register(s.grpc)
	inProcess := bufconn.Listen(localBuffer)
	s.Serve(inProcess)
	s.calledBack = newHandedListener()
	s.Serve(s.calledBack)
	for lane := range s.local {
		var err error
		s.local[lane], err = newClient(func(ctx context.Context, _ string) (net.Conn, error) { return inProcess.DialContext(ctx) })
		if err != nil {
			s.grpc.Stop()
			return nil, err
		}
	}
	return s, nil
}

// Serve answers on l in the background, until l or the Server is closed.
func (s *Server) Serve(l net.Listener) {
	go func() { _ = s.grpc.Serve(l) }()
}

// ServeConn answers on a connection that this node opened, as if the other end had.
func (s *Server) ServeConn(conn net.Conn) { s.calledBack.hand(conn) }

// Local returns a handle for calls to this node that use no socket.
func (s *Server) Local(lane Lane) grpc.ClientConnInterface { return s.local[lane] }

// Cut ends the connections and calls of the matching callers.
func (s *Server) Cut(match Match) { s.CutIf(func(r Remote) bool { return r.matches(match) }) }

// CutIf is Cut for the callers that unwanted picks.
func (s *Server) CutIf(unwanted func(Remote) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn, r := range s.conns {
		if unwanted(r) {
			conn.socket.Close()
		}
	}
}

// Close ends all calls.
func (s *Server) Close() {
	for _, c := range s.local {
		c.Close()
	}
	s.grpc.Stop()
}

// screen keeps applicants to the Admission service, and others to what the Gate permits, and both to their limits.
func (s *Server) screen(ctx context.Context, call *tap.Info) (context.Context, error) {
	from := RemoteOf(ctx)
	toAdmission := strings.HasPrefix(call.FullMethodName, "/"+poolpb.Admission_ServiceDesc.ServiceName+"/")
	if from.Peer.ID == "" || from.Greeting.GetApplicant() && !toAdmission || !s.gate.Permits(from.Peer, call.FullMethodName) {
		return nil, status.Error(codes.PermissionDenied, "only members of the pool may make this call")
	}
	p, _ := peer.FromContext(ctx) // RemoteOf has found it
	caller, remote := p.AuthInfo.(remoteAuth)
	if !remote {
		return ctx, nil
	}
	if err := s.limits.admitCall(ctx, caller); err != nil {
		return nil, err
	}
	return caller.intake.Admit(ctx, call.FullMethodName), nil
}

func (s *Server) handshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secure := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
	if raw.LocalAddr().Network() == "bufconn" {
		return raw, localAuth{secure, s.gate}, nil
	}
	from := source(raw.RemoteAddr())
	stopCounting := s.limits.unauthenticated.Enter(from, raw)
	if first, err := passing.Peek(raw); err == nil && first == presentMark {
		defer stopCounting()
		return nil, nil, s.receive(raw)
	}
	metered := newMeteredConn(raw, new(Meter))
	conn := newSecureConn(metered, tls.Server, s.gate.Certificate())
	conn.socket.rationed = &io.LimitedReader{R: metered, N: unauthenticatedBytes}
	r, err := readGreeting(conn.Conn)
	if err != nil {
		stopCounting()
		return nil, nil, err
	}
	limitUnsent(raw)
	keepAlive(raw, r.Greeting.GetUpkeep())
	var release func()
	answer := s.gate.Greeting()
	answer.SeenAt = r.Addr.Addr().WithZone("").String()
	if r.Peer, answer.Rejection = s.gate.Vet(r.Chain, r.Greeting); answer.Rejection == nil {
		release, answer.Rejection = s.limits.admitConn(s.gate.Self().Name, r, from)
	}
	conn.onClose = func() {
		stopCounting()
		if release != nil {
			release()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	}
	if answer.Rejection == nil {
		s.mu.Lock()
		s.conns[conn] = r
		s.mu.Unlock()
		// A revocation since the first look had no connection to cut.
		_, answer.Rejection = s.gate.Vet(r.Chain, r.Greeting)
	}
	var meter *Meter
	if answer.Rejection == nil && !r.Greeting.GetApplicant() {
		stopCounting()
		conn.socket.rationed = nil
		s.gate.Welcome(r)
		if r.Greeting.GetUpkeep() { // an outsider must not use up the owner's bound
			meter = s.meter
		}
	}
	metered.countOn(meter)
	err = writeGreeting(conn, answer)
	if answer.Rejection != nil {
		err = errors.New(answer.Rejection.GetText())
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	payer, _ := account(r.Peer)
	if r.Greeting.GetApplicant() {
		payer = "unauthenticated"                             // anyone can be any number of them
		time.AfterFunc(applicantTime, func() { raw.Close() }) // holds nothing but the socket
	}
	budgeted := intake.Node.Remote(conn, payer)
	return budgeted, remoteAuth{secure, r, new(atomic.Int32), budgeted}, nil
}

// serverCredentials puts Server.handshake in the form that gRPC wants.
type serverCredentials struct{ server *Server }

func (c serverCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return c.server.handshake(raw)
}

func (serverCredentials) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.ErrUnsupported
}

func (serverCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (c serverCredentials) Clone() credentials.TransportCredentials { return c }
func (serverCredentials) OverrideServerName(string) error           { return nil }
