package delivery

import (
	"context"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// savePatience is how long a home's question waits for deliveries to reach the disk.
const savePatience = 3 * time.Second

// Receipts returns, for each job on a home, the last result that is delivered and
// would still be after a crash. Results that have been delivered since are first saved.
func (t *Tracker) Receipts(ctx context.Context, home model.NodeID) map[string]uint64 {
	ctx, cancel := context.WithTimeout(ctx, savePatience)
	defer cancel()
	wanted := map[*Job]uint64{}
	t.mu.Lock()
	for _, j := range t.jobs {
		if j.Home() != home || j.sub.progress.Skipped {
			continue
		}
		wanted[j] = j.sub.progress.Cursor
		if wanted[j] > j.saved.Load() {
			j.saveDue.Store(true)
			j.kick()
		}
	}
	t.mu.Unlock()
	through := map[string]uint64{}
	for j, cursor := range wanted {
		for j.saved.Load() < cursor && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		if saved := min(j.saved.Load(), cursor); saved > 0 {
			through[string(j.ID)] = saved
		}
	}
	return through
}
