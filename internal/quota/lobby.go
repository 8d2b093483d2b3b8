package quota

import (
	"io"
	"slices"
	"sync"
)

// Lobby holds connections that have no right to stay. It never turns a new one
// away, since then idle ones could keep everybody out. When it is full it
// closes the oldest of the caller that has the most.
type Lobby[K comparable] struct {
	Seats int

	mu      sync.Mutex
	waiting []*seat[K] // the oldest first
	counts  map[K]int
}

type seat[K comparable] struct {
	caller K
	conn   io.Closer
}

// Enter seats a connection until leave is called.
func (l *Lobby[K]) Enter(caller K, conn io.Closer) (leave func()) {
	mine := &seat[K]{caller, conn}
	if out := l.seat(mine); out != nil {
		out.conn.Close()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.remove(mine)
	}
}

func (l *Lobby[K]) seat(s *seat[K]) (out *seat[K]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts == nil {
		l.counts = map[K]int{}
	}
	l.waiting = append(l.waiting, s)
	l.counts[s.caller]++
	if len(l.waiting) > l.Seats {
		out = slices.MaxFunc(l.waiting, func(a, b *seat[K]) int { return l.counts[a.caller] - l.counts[b.caller] }) // the first of them
		l.remove(out)
	}
	return out
}

func (l *Lobby[K]) remove(s *seat[K]) {
	if i := slices.Index(l.waiting, s); i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
		if l.counts[s.caller]--; l.counts[s.caller] == 0 {
			delete(l.counts, s.caller)
		}
	}
}
