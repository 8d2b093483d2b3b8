package node

import (
	"os"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/monitor"
	"github.com/lullpool/lull/internal/resident"
	"github.com/lullpool/lull/internal/sensor"
)

// onDemandIdle is how long a node that is on demand outlasts its work.
const onDemandIdle = 15 * time.Minute

// awaitStop returns when the node is to stop. Meanwhile it bounds the log, gives memory back after work, and ends a
// node on demand that nobody uses, or whose directory was deleted.
func (n *node) awaitStop() {
	const interval = 5 * time.Second
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	n.state.Touch()
	var tidied model.Time // the last use after which memory was given back
	savedAt := sensor.Now()
	for {
		select {
		case <-n.state.Running().Done():
			return
		case <-ticker.C:
		}
		if err := monitor.Rotate(n.dir.Log()); err != nil {
			n.log.Debug("could not start a new log", "error", err)
		}
		if !n.home.Idle() || !n.jobs.Idle() || !n.origin.Idle() || n.host.Claims() > 0 || n.host.Sandbox.Parked() {
			n.state.Touch()
		}
		used := n.state.LastUsed()
		unused := sensor.Now().Sub(used)
		if tidied != used && (unused >= interval || sensor.Now().Sub(savedAt) >= time.Minute) {
			savedAt = sensor.Now()
			n.owner.SaveUsage()
		}
		if unused >= interval && tidied != used {
			tidied = used
			resident.Trim()
		}
		if !n.state.IsUp() {
			if _, err := os.Stat(n.dir.Socket()); err != nil || unused >= onDemandIdle {
				_ = n.admin.StopIfOnDemand() // unless `lull up` has just come
			} else {
				n.admin.Rejoin() // its port may have become free
			}
		}
	}
}
