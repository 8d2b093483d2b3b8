package relay

import (
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/record"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/pipes/passing"
	"github.com/lullpool/lull/internal/quota"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

const (
	maxCircuits     = 8192
	maxCircuitsEach = 1024 // that one node may ask for: four lanes to each member of a large group
	// applicantTime is how long the circuit of a node that is no member yet lasts.
	applicantTime = 30 * time.Second

	// Under a bound, a circuit sends a fiftieth of a second's worth at a time, so that a small call never waits long behind files.
	leastStep, largestStep = 2 << 10, 256 << 10
	stepsPerSecond         = 50
	// Under a bound of up to slowRate, a socket takes in only an eighth of a second's worth, or else a caller's next call would wait behind the rest.
	slowRate = 2 * model.MiB
)

var (
	errNoSession = errors.New("it has no session with the relay")
	errRefuses   = errors.New("the owner of that node has turned relaying off")
	errBusy      = errors.New("the relay carries as many connections as it can")
)

// terms are those on which this node relays for others.
type terms struct {
	rate      model.Bytes // a second, for all together; 0 for no bound
	refuses   bool
	reluctant bool
}

// SetBound gives the owner's: so many bytes a second, or 0 for any number, unless relaying is off. It applies to open circuits too.
func (s *Service) SetBound(perSecond model.Bytes, off bool) {
	limit := rate.Inf
	if perSecond > 0 {
		limit = rate.Limit(perSecond)
	}
	for _, limiter := range []*rate.Limiter{s.pace, s.datagrams} {
		limiter.SetLimit(limit)
	}
	s.changeTerms(func(t *terms) { t.rate, t.refuses = perSecond, off })
}

// SetReluctant asks those who use this node as their relay to find another, if they can.
func (s *Service) SetReluctant(reluctant bool) {
	s.changeTerms(func(t *terms) { t.reluctant = reluctant })
}

func (s *Service) changeTerms(change func(*terms)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.terms
	change(&s.terms)
	if s.terms == before {
		return
	}
	for _, sessions := range s.accepted {
		for _, c := range sessions {
			c.send(s.termsMessage())
		}
	}
}

func (s *Service) termsMessage() *poolpb.RelayMessage {
	return &poolpb.RelayMessage{Kind: &poolpb.RelayMessage_Terms{Terms: &poolpb.RelayTerms{Refuses: s.terms.refuses, Reluctant: s.terms.reluctant}}}
}

// passCallBack passes a request on, and carries the circuit if it asks for one. It needs mu.
func (s *Service) passCallBack(from *session, to model.NodeID, request *poolpb.CallBack) error {
	if s.terms.refuses {
		return errRefuses
	}
	if len(request.GetNonce()) != len(rpc.Nonce{}) || !from.accepted || s.life == nil {
		return errNoSession
	}
	callee := s.sessionTo(to, request.GetInstance())
	// An outbound-only caller may have no way of its own to a node that this one can call.
	if addrs := record.ParseAddrs(request.GetCalleeAddresses()); callee == nil && !from.foreign && len(addrs) > 0 && len(s.opened) < maxOpened {
		callee = s.sessionWith(record.Relay{ID: to, Name: string(to), Addrs: addrs})
	}
	if callee == nil || callee.foreign && from.foreign {
		return errNoSession
	}
	if addrs := record.ParseAddrs(request.GetAddresses()); len(addrs) > 0 {
		callee.send(callBackMessage(&poolpb.CallBack{Nonce: request.GetNonce(), Addresses: record.Texts(addrs)}))
		return nil
	}
	return s.startCircuit(from.ctx, string(from.relay.ID), callee, rpc.Nonce(request.GetNonce()))
}

// Introduce carries a short circuit from a node that is no member yet to an outbound-only one, which has invited it.
func (s *Service) Introduce(inviter model.NodeID, nonce rpc.Nonce) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	callee := s.sessionTo(inviter, 0)
	switch {
	case s.terms.refuses:
		return errRefuses
	case callee == nil || callee.foreign:
		return errNoSession
	}
	ctx, cancel := context.WithCancel(callee.ctx)
	time.AfterFunc(applicantTime, cancel)
	return s.startCircuit(ctx, "applicants", callee, nonce)
}

func callBackMessage(request *poolpb.CallBack) *poolpb.RelayMessage {
	return &poolpb.RelayMessage{Kind: &poolpb.RelayMessage_CallBack{CallBack: request}}
}

// startCircuit asks the callee to present the nonce here, as the caller does. It needs mu.
func (s *Service) startCircuit(caller context.Context, payer string, callee *session, nonce rpc.Nonce) error {
	if s.open >= min(maxCircuits, quota.OpenFiles()/8) {
		return errBusy
	}
	uncount := s.circuits.Take(payer)
	if uncount == nil {
		return errBusy
	}
	s.open++
	release := s.hold(callee)
	conns, forget := s.net.Server.Expect(nonce)
	callee.send(callBackMessage(&poolpb.CallBack{Nonce: nonce[:], Addresses: record.Texts(s.addrs), AtSender: true}))
	go func() {
		ctx, cancel := context.WithCancel(caller)
		defer cancel()
		defer context.AfterFunc(callee.ctx, cancel)()
		ends, complete := awaitEnds(ctx, conns)
		forget()
		if complete {
			go s.copy(ctx, cancel, ends[0], ends[1])
			s.copy(ctx, cancel, ends[1], ends[0])
		}
		release()
		uncount()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open--
	}()
	return nil
}

// awaitEnds collects a circuit's two sockets, and has them closed when ctx ends.
func awaitEnds(ctx context.Context, conns <-chan *net.TCPConn) (ends [2]*net.TCPConn, complete bool) {
	timeout := time.After(callBackTimeout)
	for i := range ends {
		select {
		case conn := <-conns:
			context.AfterFunc(ctx, func() { conn.Close() })
			ends[i] = conn
		case <-timeout:
			return ends, false
		case <-ctx.Done():
			return ends, false
		}
	}
	return ends, true
}

var buffers = sync.Pool{New: func() any { return new([largestStep]byte) }}

// copy carries one direction of a circuit, and then ends it. It has a buffer only while data flows.
// It doesn't use splice(2), whose pipes would come out of the allowance of the machine's owner.
func (s *Service) copy(ctx context.Context, end func(), to, from *net.TCPConn) {
	defer end()
	for narrowed := false; ; {
		if _, err := passing.Peek(from); err != nil {
			return
		}
		s.mu.Lock()
		terms := s.terms
		s.mu.Unlock()
		step := largestStep
		if terms.rate > 0 {
			step = min(max(int(terms.rate/stepsPerSecond), leastStep), largestStep)
		}
		if slow := 0 < terms.rate && terms.rate <= slowRate; slow != narrowed {
			size := math.MaxInt32 // as much as the kernel allows
			if slow {
				size = int(terms.rate / 8)
			}
			narrowed, _ = slow, from.SetReadBuffer(size) // if the socket is closed, reading it says so
		}
		if terms.refuses || s.copyStep(ctx, to, from, step) != nil {
			return
		}
	}
}

func (s *Service) copyStep(ctx context.Context, to, from *net.TCPConn, step int) error {
	buffer := buffers.Get().(*[largestStep]byte)
	defer buffers.Put(buffer)
	size, err := from.Read(buffer[:step])
	if err != nil {
		return err
	}
	if err := s.pace.WaitN(ctx, size); err != nil {
		return err
	}
	s.passed.Add(int64(size))
	_, err = to.Write(buffer[:size])
	return err
}
