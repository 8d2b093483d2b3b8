package condor

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// event returns one event of a job's log, in the form that condor_wait and people's scripts read.
func (t *Task) event(number int, at time.Time, text string) string {
	return fmt.Sprintf("%03d (%03d.%03d.000) %s %s\n...\n", number, t.Cluster, t.Process, at.Format(time.DateTime), text)
}

// Events returns those of a task that has ended. A status below 0 is a signal's number.
func (t *Task) Events(host string, began, ended time.Time, status int) string {
	var end strings.Builder
	if status >= 0 {
		fmt.Fprintf(&end, "Job terminated.\n\t(1) Normal termination (return value %d)", status)
	} else {
		fmt.Fprintf(&end, "Job terminated.\n\t(0) Abnormal termination (signal %d)\n\t(0) No core file", -status)
	}
	for _, usage := range []string{"Run Remote", "Run Local", "Total Remote", "Total Local"} { // readers insist on these; `lull tasks` has the figures
		fmt.Fprintf(&end, "\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  %s Usage", usage)
	}
	return t.started(host, began) + t.event(5, ended, end.String())
}

// HeldEvents returns those of a task that HTCondor would have held, for a reason of one line.
func (t *Task) HeldEvents(host string, began, ended time.Time, reason string) string {
	return t.started(host, began) + t.event(12, ended, "Job was held.\n\t"+reason+"\n\tCode 0 Subcode 0")
}

func (t *Task) started(host string, at time.Time) string {
	return t.event(0, at, "Job submitted from host: <lull>") + t.event(1, at, "Job executing on host: <"+host+">")
}

// maxCopiedLog bounds a log that each task returns whole.
const maxCopiedLog = 256 * model.KiB

// shareLogs notes the logs that a group writes. Its tasks return only their own parts of a long one.
func (g *group) shareLogs(setting func(flag, value string)) {
	const eventsSize = 512
	c := g.cluster
	live := slices.ContainsFunc(g.settings, func(s jobfile.Setting) bool { return s.Flag == "live" })
	for _, path := range slices.Sorted(maps.Keys(g.logs)) {
		writers := g.logs[path]
		if c.logs[Join(c.Dir, path)] += writers; writers == 1 {
			continue
		}
		var size model.Bytes
		if info, err := os.Stat(Join(c.Dir, path)); err == nil {
			size = model.Bytes(info.Size())
		}
		if live { // its tasks see the log as it grows
			size += model.Bytes(writers * eventsSize)
		}
		if size > maxCopiedLog {
			setting("append", path)
			c.warn(place{}, fmt.Sprintf("the log %s is long, so only tasks that succeed add to it; `lull tasks` lists all", path))
		}
	}
}

// BeginLogs gives each log that several tasks write a first event, since only what tasks add to a text that they were given is merged.
func (f *File) BeginLogs() error {
	heading := (&Task{Cluster: f.Jobs[0].ID}).event(8, time.Now(), "Submitted to Lull, which adds each job's events when it ends")
	for path, writers := range f.logs {
		if info, err := os.Stat(path); writers == 1 || err == nil && info.Size() > 0 {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(heading), 0o666)); err != nil {
			return fmt.Errorf("begin the job's log: %w; name a log that you can write, or none", err)
		}
	}
	return nil
}
