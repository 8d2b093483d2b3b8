// Package gossip owns failure detection and group messages: who is alive, by
// memberlist, and encrypted datagrams to all, by multicast where it works.
//
// memberlist knows nodes only by ID. Addresses live here, so they can change
// freely; keys, addresses and streams all come from the package's user.
package gossip

import (
	"context"
	"crypto/cipher"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// beaconEvery is how often a node proves that its multicast is heard.
	beaconEvery = 20 * time.Second
	// searchEvery replaces it while the node is alone.
	searchEvery = 4 * time.Second
	deafAfter   = 50 * time.Second
	// Every member hears every other's, so in a group of more than smallGroup both stretch.
	smallGroup = 10
	// repeatFor is how long beacons repeat a message, which repairs a loss. After
	// that they are empty, since every member pays for every other's.
	repeatFor = 30 * time.Second
	// extraBeacons make up for a first one that came before a switch had
	// learned of the new listener.
	extraBeacons = 3
)

// Handler is the Group's user. It may call the Group, but not Meet or Close.
type Handler interface {
	// Message gives a member's group message, which may be old or repeated.
	Message(from model.NodeID, payload []byte)
	// Note gives what a member sent with Send, which may be old or repeated too.
	Note(from model.NodeID, note []byte)
	// Liveness gives memberlist's verdicts, in order.
	Liveness(id model.NodeID, alive bool)
	// UnknownSender says that a datagram claimed to be from id, at an address, and
	// that one of the two nodes is out of date. It may be a forgery.
	UnknownSender(id model.NodeID, at netip.AddrPort)
	// Stream opens a secure stream, which the other node gives to Accept.
	Stream(ctx context.Context, to model.NodeID) (net.Conn, error)
	// Relay sends a datagram by other means than UDP if it has to, and returns how many copies it sent.
	// The other node gives them to Relayed. It must not call the Group.
	Relay(to model.NodeID, datagram []byte) (copies int)
}

// Group is this node's part in one gossip group.
type Group struct {
	self      model.NodeID
	instance  uint64
	handler   Handler
	log       *slog.Logger
	transport *transport
	list      *memberlist.Memberlist

	sent, received atomic.Int64

	mu         sync.Mutex
	closed     bool
	conn       *net.UDPConn
	bound      netip.AddrPort
	multicast  multicaster
	pool       [4]byte
	cluster    [4]byte // picks the multicast group
	pooled     bool    // the pool has other nodes, if only in other clusters
	aead       cipher.AEAD
	counter    uint64
	peers      map[model.NodeID]*peer
	alive      map[model.NodeID]bool // by memberlist
	latest     []byte                // group message
	published  time.Time
	lastBeacon time.Time
	probes     map[Nonce]chan struct{}
}

type peer struct {
	id       model.NodeID
	instance uint64
	addrs    []netip.AddrPort // as it advertises them
	route    netip.AddrPort   // where it last answered
	hearsUs  bool             // by its own account
	heard    time.Time        // its last multicast here
	spoke    time.Time        // its last datagram of any kind
	asked    int              // extra beacons sent in the hope that it hears

	// The counters of its datagrams, so that a replay can't move the route.
	newestUnicast, newestMulticast uint64
}

// New starts a Group with no socket, key or peer.
func New(self model.NodeID, instance uint64, h Handler, log *slog.Logger) (*Group, error) {
	g := &Group{
		self: self, instance: instance, handler: h, log: log,
		peers: map[model.NodeID]*peer{}, alive: map[model.NodeID]bool{}, probes: map[Nonce]chan struct{}{},
	}
	g.transport = newTransport(g)
	var err error
	g.list, err = memberlist.Create(g.transport.config())
	return g, err
}

// Bind moves the Group to a socket, which the caller closes when done with it.
func (g *Group) Bind(conn *net.UDPConn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.conn, g.bound = conn, unmap(conn.LocalAddr().(*net.UDPAddr).AddrPort())
	go g.read(conn)
}

// SetKey sets the pool and the key of all datagrams from now on.
func (g *Group) SetKey(pool string, key []byte) error {
	aead, err := newCipher(key)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pool, g.aead = poolTag(pool), aead
	return nil
}

// SetCluster picks the multicast group, at the next Tend. A node that is pooled
// with others uses it even with no peer, so that the rest of its cluster finds it.
func (g *Group) SetCluster(pool, cluster string, pooled bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cluster, g.pooled = poolTag(pool+cluster), pooled
}

func (g *Group) alone() bool { return len(g.peers) == 0 && !g.pooled }

// Traffic returns the bytes of all datagrams so far, with their IP and UDP headers.
func (g *Group) Traffic() (sent, received int64) { return g.sent.Load(), g.received.Load() }

// relayedBytes is what a relayed datagram costs beyond itself: framing, TLS, TCP and IP, and half an acknowledgement.
const relayedBytes = 140

// onWire takes no address for a datagram that is relayed.
func onWire(size int, other netip.AddrPort) int64 {
	switch {
	case !other.IsValid():
		return int64(size) + relayedBytes
	case other.Addr().Is4():
		return int64(size) + 20 + 8
	}
	return int64(size) + 40 + 8
}

// SetPeer says which instance of a node to listen to, and where it may be.
func (g *Group) SetPeer(id model.NodeID, instance uint64, addrs []netip.AddrPort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.peers[id]
	if p == nil {
		p = &peer{id: id}
		g.peers[id] = p
	}
	if p.instance != instance {
		*p = peer{id: id, instance: instance}
	}
	if !slices.Equal(p.addrs, addrs) {
		p.addrs, p.route = addrs, netip.AddrPort{}
	}
}

// SetRoute says where a peer was just reached.
func (g *Group) SetRoute(id model.NodeID, at netip.AddrPort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.peers[id]; p != nil {
		p.route = at
	}
}

// RemovePeer stops all talk with a node; memberlist then finds it dead.
func (g *Group) RemovePeer(id model.NodeID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.peers, id)
}

// Path returns where a peer last answered, and whether it hears our multicast.
func (g *Group) Path(id model.NodeID) (route netip.AddrPort, multicast bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.peers[id]; p != nil {
		return p.route, p.hearsUs && g.multicast.conn != nil
	}
	return route, false
}

// LastHeard returns when the last datagram came from a peer's known instance.
func (g *Group) LastHeard(id model.NodeID) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.peers[id]; p != nil {
		return p.spoke
	}
	return time.Time{}
}

// Alive returns memberlist's present verdict on a node.
func (g *Group) Alive(id model.NodeID) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.alive[id]
}

// RoundTrip times a datagram to a peer and its answer, which it awaits for half a second.
func (g *Group) RoundTrip(id model.NodeID) (time.Duration, error) {
	began := time.Now() // memberlist starts its own clock after sending, and can come out below zero
	_, err := g.list.Ping(string(id), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(nominalAddr)))
	return time.Since(began), err
}

// Meet exchanges memberlist's state with a peer, which also heals a partition.
func (g *Group) Meet(id model.NodeID) error {
	// The first exchange tells each side that the other thought it dead, and
	// the second carries the denials.
	for range 2 {
		if _, err := g.list.Join([]string{string(id) + "/" + nominalAddr}); err != nil {
			return err
		}
	}
	return nil
}

// Accept takes a stream that a member opened with Handler.Stream.
func (g *Group) Accept(conn net.Conn) {
	select {
	case g.transport.streams <- conn:
	case <-g.transport.done:
		conn.Close()
	}
}

// Publish sends a group message of up to MaxMessage bytes to all live members.
func (g *Group) Publish(payload []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.latest, g.published = payload, time.Now()
	g.beacon()
	for id, p := range g.peers {
		if g.alive[id] && (!p.hearsUs || g.multicast.conn == nil) {
			g.unicast(p, kindMessage, payload)
		}
	}
}

// Tell repeats the latest group message to one peer.
func (g *Group) Tell(id model.NodeID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p := g.peers[id]; p != nil {
		g.unicast(p, kindMessage, g.latest)
	}
}

// Beacon lets all that hear this node's multicast know so, now.
func (g *Group) Beacon() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.beacon()
}

// Tend does the Group's chores, given the machine's present interfaces. Call
// it every few seconds, and when the first peer is set.
func (g *Group) Tend(interfaces []Interface) {
	g.mu.Lock()
	defer g.mu.Unlock()
	every, ask, stretch := searchEvery, false, time.Duration(1+len(g.peers)/smallGroup)
	if len(g.peers) == 0 {
		every = beaconEvery // nobody is missing
	}
	for id, p := range g.peers {
		if g.alive[id] {
			every = beaconEvery
			if time.Since(g.published) > repeatFor {
				every *= stretch
			}
			if !p.hearsUs && p.asked < extraBeacons {
				p.asked++
				ask = true
			}
		}
		if !p.heard.IsZero() && time.Since(p.heard) > deafAfter*stretch {
			p.heard = time.Time{}
			g.unicast(p, kindMessage, nil)
		}
	}
	if g.tuneMulticast(interfaces) || ask || time.Since(g.lastBeacon) >= every {
		g.beacon()
	}
}

// Close stops the Group without a word to the others.
func (g *Group) Close() {
	g.mu.Lock()
	g.closed = true
	g.multicast.close()
	g.mu.Unlock()
	_ = g.list.Shutdown() // it has no error to give
}

func (g *Group) seal(k kind, hearsYou bool, payload []byte) []byte {
	g.counter++
	return seal(g.aead, header{k, hearsYou, g.pool, g.self, g.instance, g.counter, g.bound.Port()}, payload)
}

// unicast, like any datagram, may be lost; a failure to send is one way.
func (g *Group) unicast(p *peer, k kind, payload []byte) {
	if g.closed || g.conn == nil || g.aead == nil {
		return
	}
	datagram := g.seal(k, !p.heard.IsZero(), payload)
	if copies := g.handler.Relay(p.id, datagram); copies > 0 {
		g.sent.Add(int64(copies) * onWire(len(datagram), netip.AddrPort{}))
		return
	}
	targets := p.addrs
	if p.route.IsValid() {
		targets = []netip.AddrPort{p.route}
	}
	for _, to := range targets {
		g.send(g.conn, datagram, to)
	}
}

// send never waits long: a full buffer, as when ARP gets no answer, is a loss.
func (g *Group) send(conn *net.UDPConn, datagram []byte, to netip.AddrPort) {
	_ = conn.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := conn.WriteToUDPAddrPort(datagram, to); err == nil {
		g.sent.Add(onWire(len(datagram), to))
	}
}
