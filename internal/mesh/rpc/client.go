package rpc

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// warmLinks is how many idle links may stay open.
	warmLinks = 32
	// IdleTrims is how many Trims an idle link outlasts even so.
	IdleTrims = 20
)

// Client keeps one link for each node and lane, dialled at first use.
type Client struct {
	dial func(context.Context, model.NodeID, Lane) (*Link, error)

	mu      sync.Mutex
	slots   map[slotKey]*slot
	retired []*Link // still carrying calls
}

type slotKey struct {
	node model.NodeID
	lane Lane
}

// slot is one dial and its outcome, shared by all who call meanwhile.
type slot struct {
	ready chan struct{}
	link  *Link
	err   error
}

// NewClient returns a Client that gets its links from dial.
func NewClient(dial func(context.Context, model.NodeID, Lane) (*Link, error)) *Client {
	return &Client{dial: dial, slots: map[slotKey]*slot{}}
}

// unreachable is a dial's error with gRPC's code for it.
type unreachable struct{ error }

func (u unreachable) Unwrap() error              { return u.error }
func (u unreachable) GRPCStatus() *status.Status { return status.New(codes.Unavailable, u.Error()) }

// Use runs call with a link to the node, which stays open at least that long
// unless it breaks or is cut.
func (c *Client) Use(ctx context.Context, node model.NodeID, lane Lane, call func(*Link) error) error {
	l, err := c.hold(ctx, slotKey{node, lane})
	if err != nil {
		return err
	}
	defer l.end()
	return call(l)
}

func (c *Client) hold(ctx context.Context, key slotKey) (*Link, error) {
	// A link that is retired as it is made is dialled again, but not for ever.
	for range 4 {
		c.mu.Lock()
		s := c.slots[key]
		if s != nil && s.link != nil {
			if !s.link.broken.Load() {
				s.link.begin()
				c.mu.Unlock()
				return s.link, nil
			}
			s.link.retire()
			s = nil
		}
		if s == nil {
			s = &slot{ready: make(chan struct{})}
			c.slots[key] = s
			go c.fill(key, s)
		}
		c.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		case <-s.ready:
			if s.err != nil {
				return nil, unreachable{s.err}
			}
		}
	}
	return nil, unreachable{errors.New("the connection keeps breaking")}
}

func (c *Client) fill(key slotKey, s *slot) {
	link, err := c.dial(context.Background(), key.node, key.lane)
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(s.ready)
	switch {
	case c.slots[key] != s:
		s.err = err
		if err == nil {
			link.retire()
		}
	case err != nil:
		s.err = err
		delete(c.slots, key)
	default:
		s.link = link
	}
}

// Match picks connections by the node and instance at the other end. The
// instance is zero for a connection that is still being made.
type Match func(node model.NodeID, instance uint64) bool

// All matches every connection.
func All(model.NodeID, uint64) bool { return true }

// To matches every connection with one node.
func To(node model.NodeID) Match {
	return func(n model.NodeID, _ uint64) bool { return n == node }
}

func (r Remote) matches(match Match) bool { return match(r.Peer.ID, r.Greeting.GetInstance()) }

// Retire makes later calls to the matching nodes dial afresh. Open calls go on.
func (c *Client) Retire(match Match) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retired = slices.DeleteFunc(c.retired, func(l *Link) bool { return l.broken.Load() })
	for key, s := range c.slots {
		if s.link == nil && !match(key.node, 0) || s.link != nil && !s.link.Remote.matches(match) {
			continue
		}
		delete(c.slots, key)
		if s.link != nil {
			s.link.retire()
			c.retired = append(c.retired, s.link)
		}
	}
}

// Cut is Retire, but it ends open calls too.
func (c *Client) Cut(match Match) {
	c.Retire(match)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.retired {
		if l.Remote.matches(match) {
			l.conn.Close()
			go l.Close()
		}
	}
}

// Trim closes links that have been idle since the last Trim, if there are many, and else after
// IdleTrims. Upkeep's stay, since they are used in turn and a handshake costs more than their calls.
func (c *Client) Trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, s := range c.slots {
		if s.link == nil {
			continue
		}
		idle := s.link.idleLooks()
		if s.link.broken.Load() || idle > 0 && len(c.slots) > warmLinks || idle >= IdleTrims && key.lane != Upkeep {
			s.link.retire()
			delete(c.slots, key)
		}
	}
}

// Conn returns a lasting handle for calls to a node.
func (c *Client) Conn(node model.NodeID, lane Lane) grpc.ClientConnInterface {
	return handle{c, node, lane}
}

type handle struct {
	client *Client
	node   model.NodeID
	lane   Lane
}

func (h handle) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	return h.client.Use(ctx, h.node, h.lane, func(l *Link) error {
		return l.Invoke(ctx, method, args, reply, opts...)
	})
}

func (h handle) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = h.client.Use(ctx, h.node, h.lane, func(l *Link) error {
		stream, err = l.NewStream(ctx, desc, method, opts...)
		return err
	})
	return stream, err
}
