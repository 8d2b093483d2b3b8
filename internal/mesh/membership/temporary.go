package membership

import (
	"context"
	"time"

	"github.com/lullpool/lull/internal/mesh/rpc"
)

// Dismiss revokes a member that has gone without leaving. If it was temporary, the pool forgets that in time.
func (t *Table) Dismiss(ctx context.Context, name string) error {
	return t.revoke(ctx, name, t.store.Dismiss)
}

// CutOffEnded has the pool forget the temporary members that ended long before now, if this node holds the authority.
func (t *Table) CutOffEnded(ctx context.Context, now time.Time) error {
	if !t.store.HoldsAuthority() || t.net.ShutOut() != nil {
		return nil
	}
	var gone, running []int64
	t.mu.Lock()
	for _, m := range t.everyone {
		if m.Ends != 0 && m.alive {
			running = append(running, m.Ends)
		} else if m.Ends != 0 {
			gone = append(gone, m.Ends)
		}
	}
	t.mu.Unlock()
	signed, err := t.store.CutOff(now, gone, running)
	if signed {
		t.SpreadTrust(ctx)
	}
	return err
}

// forgetEnded drops the members that a new cutoff covers. learnRecord won't take them again.
func (t *Table) forgetEnded() {
	cutoff := t.store.Cutoff()
	if cutoff == t.cutoff {
		return
	}
	t.cutoff = cutoff
	for id, m := range t.everyone {
		if !m.EndedBy(cutoff) {
			continue
		}
		if m.belongs() {
			t.refresh(m) // it counts as revoked now
		}
		delete(t.members, id)
		delete(t.far, id)
		t.unsaved = true
	}
	// A caller need not be in the table.
	t.net.Server.CutIf(func(r rpc.Remote) bool {
		caller, err := t.store.Root().Verify(r.Chain[0].Raw)
		return err == nil && !r.Greeting.GetApplicant() && caller.EndedBy(cutoff)
	})
	t.wakeWaiters()
}
