//go:build linux

package test

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// soakWitnessAddress is where the witness listens in every node's network. No fault touches it.
const soakWitnessAddress = "127.0.0.1:7000"

// soakWitness hears from every attempt, on a connection of its own. Each line bears the time at which
// it was said, so it proves that the attempt ran then, however late it is read.
type soakWitness struct {
	t     testing.TB
	began time.Time

	mu       sync.Mutex
	attempts []*soakAttempt
	present  map[*soakAttempt]bool // still connected
}

func (w *soakWitness) watch(n *node) {
	var listener net.Listener
	must(w.t, inNetworkOf(n, func() (err error) {
		listener, err = net.Listen("tcp", soakWitnessAddress)
		return err
	}))
	w.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go w.hear(conn, &soakAttempt{node: n.name})
		}
	}()
}

func (w *soakWitness) hear(conn net.Conn, a *soakAttempt) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if err := w.record(a, lines.Text()); err != nil {
			w.t.Errorf("the witness on %s heard %q: %v", a.node, lines.Text(), err)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.present, a)
}

func (w *soakWitness) record(a *soakAttempt, line string) (err error) {
	var micros int64
	var word string
	rest := strings.NewReader(line)
	if _, err := fmt.Fscan(rest, &micros, &word); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	a.signs = append(a.signs, time.UnixMicro(micros).Sub(w.began))
	switch word {
	case "start":
		_, err = fmt.Fscan(rest, &a.id, &a.job, &a.task, &a.resumed.writer, &a.resumed.count)
		a.writing, a.wrote = a.resumed.count, a.resumed.count
		w.attempts, w.present[a] = append(w.attempts, a), true
	case "writing":
		_, err = fmt.Fscan(rest, &a.writing)
	case "wrote":
		_, err = fmt.Fscan(rest, &a.wrote)
	case "done":
		a.done = true
	}
	return err
}

// hosts reports whether a node has an attempt now: of that job, unless it is "".
func (w *soakWitness) hosts(node, job string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for a := range w.present {
		if a.node == node && (job == "" || a.job == job) {
			return true
		}
	}
	return false
}

// testify completes a history, once every attempt has hung up.
func (w *soakWitness) testify(h *soakHistory) *soakHistory {
	eventually(w.t, "every attempt has ended", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		h.attempts = slices.Clone(w.attempts)
		return len(w.present) == 0
	})
	slices.SortFunc(h.attempts, func(a, b *soakAttempt) int { return cmp.Compare(a.signs[0], b.signs[0]) })
	return h
}
