package deliver

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
)

// A file is dated as if the task had written it here, so that make sees a source which was edited
// after its object was built. A host's clock may be wrong, so only the file's age at the task's end counts.

// clockSlack is how far a kernel's file clock may lag behind its exact one.
const clockSlack = int64(20 * time.Millisecond)

// chosen reports whether a task set a time on purpose, as `cp -p`, `tar x` and `touch -d` do.
func chosen(ran model.Period, mtime int64) bool {
	return ran != model.Period{} && (mtime < ran.From-clockSlack || mtime > ran.To+clockSlack)
}

// Dates bounds the times of a task's files, in Unix nanoseconds. 0 is no bound, and Before wins.
type Dates struct {
	After, Before int64
	Edited        string // a file that the task is known to depend on, if they must precede its edit
}

// dating turns one task's times into this machine's, and keeps their order.
type dating struct {
	ran          model.Period
	ended        int64 // ran.To, on this machine's clock
	least, most  int64 // bound the next date: after the inputs, and no later than the delivery
	mtime, dated int64 // the last that it turned
}

func (p *plan) newDating() *dating {
	d := &dating{ran: p.Changes.Ran, ended: time.Now().UnixNano(), most: stamps.take(p.Since, len(p.steps))}
	if !p.Ended.IsZero() {
		d.ended = min(d.ended, p.Ended.UnixNano())
	}
	if p.Dates.Before != 0 {
		d.most = min(d.most, p.Dates.Before-int64(len(p.steps))*stampStep)
	}
	d.least = d.most
	if !p.Since.IsZero() && d.ran != (model.Period{}) {
		d.least = min(max(p.Since.UnixNano(), p.Dates.After), d.most)
	}
	return d
}

// date takes times from the oldest on.
func (d *dating) date(mtime int64) int64 {
	switch {
	case chosen(d.ran, mtime):
		return mtime
	case d.dated == 0 || mtime != d.mtime:
		age := d.ran.To - max(mtime, d.ran.From)
		d.mtime, d.dated = mtime, max(min(d.ended-age, d.most), d.least)
		d.least, d.most = d.dated+stampStep, d.most+stampStep
	}
	return d.dated
}

// dateDirs gives new directories the times that the task chose, once nothing more is written in them.
func (p *plan) dateDirs() {
	for _, e := range p.Changes.Entries {
		if _, changed := p.modes[e.Path]; changed && e.Kind == model.Dir && e.MTime != 0 && chosen(p.Changes.Ran, e.MTime) {
			_ = userfs.At("update", e.Path, func(dir int, name string) error { return setTime(dir, name, e.MTime) }) // its files are delivered all the same
		}
	}
}

func setTime(dir int, name string, stamp int64) error {
	t := unix.NsecToTimespec(stamp)
	return ignoreUnsupported(unix.UtimesNanoAt(dir, name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW))
}

// stampStep separates the times of two files of one delivery, to keep their order.
const stampStep = int64(time.Microsecond)

// stamps hands out times of delivery.
var stamps stampClock

// stampClock follows the file clock, so that a file written here just after a
// delivery is never the older, and never gives one delivery an earlier time than the last.
type stampClock struct {
	mu   sync.Mutex
	next int64
}

// take returns the first of n times, no earlier than since.
func (c *stampClock) take(since time.Time, n int) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := userfs.FileClock()
	first := now
	for _, floor := range []int64{c.next, since.UnixNano()} {
		if floor < now+int64(time.Second) && floor > first { // further ahead, the clock was set back
			first = floor
		}
	}
	c.next = first + int64(n)*stampStep
	return first
}
