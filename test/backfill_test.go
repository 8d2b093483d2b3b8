//go:build linux

package test

import "testing"

func TestSmallJobsFillTheRoomThatAWideOneWaitsFor(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "bob").join(ada, "--cpus", "2")
	long := ada.submit("--time", "1h", "sleep", "1000")
	ada.awaitRunning(long, 1)
	wide := ada.submit("--cpus", "2", "true")
	ada.awaitWhy(wide, "bob has no room until job "+long+" ends, at about")
	ada.batch("--array", "1-6", "--time", "20s", "true")
	ada.run("--time", "20s", "true").ok()

	// It can't be evicted, and nothing says that it would end in time.
	once := ada.submit("--once", "true")
	ada.awaitWhy(once, "bob keeps its room for job "+wide)

	filler := ada.submit("-c", "trap '' TERM; echo try >&2; sleep 1000")
	ada.awaitLog(filler, "try")
	ada.lull("cancel", long).ok()
	ada.lull("wait", wide, once).ok()
	eventually(t, "the filler has started again", func() bool { return ada.tasks(filler)[0].Attempts == 2 })
	ada.lull("cancel", filler).ok()
}
