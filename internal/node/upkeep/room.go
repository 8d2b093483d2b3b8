package upkeep

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/monitor"
)

const (
	day         = 24 * time.Hour
	defaultKeep = 30 * day
	// undeliveredKeep is how much longer a job stays if its outputs were never delivered.
	undeliveredKeep = 90 * day
)

// expire removes old jobs, soon after the start and then hourly.
func (s *Service) expire(ctx context.Context) {
	for pause := 5 * time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		keep := cmp.Or(s.Owner.Config().Jobs.Keep.Value, defaultKeep)
		s.Origin.Forwarder.Expire(ctx, keep)
		if err := s.Jobs.Expire(keep, keep+undeliveredKeep); err != nil {
			s.Log.Warn("could not remove an old job", "error", err)
		}
		pause = min(max(keep, time.Second), time.Hour)
	}
}

// MakeRoom frees that many bytes: first from what guests have left, and then from the copies of delivered files.
func (s *Service) MakeRoom(short int64) {
	if short = s.Host.Shed(short); short > 0 {
		s.Jobs.Contents.GiveWay(short, short)
	}
}

// DiagnoseDisk says what takes room in the directory.
func (s *Service) DiagnoseDisk(d *monitor.Diagnosis) {
	left, most := s.Host.Leftovers()
	text := fmt.Sprintf("guests have left %s of at most %s, and jobs' files take %s", left, most, model.Bytes(s.Jobs.Contents.Stats().Bytes))
	if free, reserve, err := cas.Space(string(s.Dir)); err == nil && free < reserve {
		d.Problem("disk", fmt.Sprintf("only %s is free; %s", model.Bytes(free), text), "free some of that disk, or remove old jobs with `lull rm`")
	} else {
		d.Note("disk", text)
	}
	if damaged := s.Cache.Stats().Damaged + s.Jobs.Contents.Stats().Damaged; damaged > 0 {
		d.Add("disk", fmt.Sprintf("since the start, %s turned out to be damaged or missing", model.Count(damaged, "stored file")), "if nobody has changed them, check the disk", false)
	}
}
