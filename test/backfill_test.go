//go:build linux

package test

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestSmallJobsFillTheRoomThatAWideOneWaitsFor(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "bob").join(ada, "--cpus", "2")
	long := ada.submit("--time", "1h", "sleep", "1000")
	ada.awaitRunning(long, 1)
	wide := ada.submit("--cpus", "2", "true")
	ada.awaitWhy(wide, "bob has no room until job "+long+" ends, ")
	contains(t, ada.lull("why", wide).ok(), "at about") // after the day, if that is tomorrow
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

func TestAGangThatWaitsHoldsNoHostIdle(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "bob").join(ada, "--cpus", "2")
	newNode(t, "cy").join(ada, "--cpus", "2")
	long := ada.submit("--on", "bob", "--time", "1h", "sleep", "1000")
	ada.awaitRunning(long, 1)
	gang := ada.submit("--nodes", "2", "--cpus", "2", "true")
	ada.awaitWhy(gang, "should start in about 1h")
	ada.awaitWhy(gang, "bob has no room until job "+long+" ends")
	eventually(t, "cy is listed as kept", func() bool { return ada.nodes()["cy"].Kept })
	ada.run("--on", "cy", "--cpus", "2", "--time", "1m", "true").ok()
	ada.run("--nodes", "2", "--time", "1m", "true").ok()

	tooLong := ada.submit("--on", "cy", "--time", "2h", "true")
	ada.awaitWhy(tooLong, "cy keeps its room for job "+gang)
	ada.lull("cancel", long).ok()
	ada.lull("wait", gang, tooLong).ok()
	if first, second := ada.tasks(gang)[0].Started, ada.tasks(tooLong)[0].Started; second.Before(first) {
		t.Errorf("the gang started at %v, after a later job at %v", first, second)
	}
}

func TestBegin(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	at := time.Now().Add(4 * time.Second).Truncate(time.Second)
	soon, later := ada.submit("--begin", at.Format(time.RFC3339), "-c", "date +%s"), ada.submit("--begin", "+2h", "true")
	ada.write("script", "#!/bin/sh\n#SBATCH --begin=now+1day\ntrue\n")
	script := ada.submit("-f", "script")
	ada.lull("wait", soon).ok()
	if began, _ := strconv.ParseInt(strings.TrimSpace(ada.logs(soon)), 10, 64); began < at.Unix() {
		t.Errorf("it began at %d, before %d", began, at.Unix())
	}
	ada.lull("restart").ok()
	for _, job := range []string{later, script} {
		contains(t, ada.lull("status", job).ok(), "--begin 20")
		contains(t, ada.lull("why", job).ok(), "starts no task before")
	}
	ada.lull("cancel", later).ok()
	ada.lull("retry", later).ok()
	ada.lull("wait", later).ok()
	contains(t, ada.lull("submit", "--begin", "+1h", "--cpus", "64", "true").exits(0).stderr, "no known host can run it")
	ada.lull("submit", "--begin", "soonish", "true").fails(2, "is not a time", "+2h")
}

func TestAMapperReservesAHost(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	ada.write("later.star", "def place(request):\n    return reserve([\"cy\", \"bob\"], after = 3)\n")
	contains(t, ada.lull("place", "--mapper", "later.star", "true").exits(0).stderr, "reserves its hosts from 3s")
	submitted := time.Now()
	job := ada.submit("--mapper", "later.star", "-c", "date +%s%N")
	ada.lull("wait", job).ok()
	if began, _ := strconv.ParseInt(strings.TrimSpace(ada.logs(job)), 10, 64); time.Unix(0, began).Before(submitted.Add(3 * time.Second)) {
		t.Errorf("it began %v after it was submitted", time.Unix(0, began).Sub(submitted))
	}
	contains(t, ada.lull("tasks", job).ok(), "cy")
}
