package web

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	columns      = 120
	maxSpans     = 2000
	timelineJobs = 40 // fewer than a home keeps digests of
	homePatience = 5 * time.Second
)

// timeline is when the tasks of some jobs ran, host by host.
type timeline struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Lanes    []*lane   `json:"lanes"`
	Detailed bool      `json:"detailed"` // the lanes have spans
	Unread   uint32    `json:"unread"`   // results that are not in it yet
	Notices  []string  `json:"notices,omitempty"`
}

type lane struct {
	Host     string    `json:"host"`
	Busy     []float64 `json:"busy"`               // the mean number of running tasks in each column
	Failures []uint32  `json:"failures,omitempty"` // columns
	Spans    []span    `json:"spans,omitempty"`
}

type span struct {
	Job     string    `json:"job"`
	Name    string    `json:"name,omitempty"`
	Task    int64     `json:"task"`
	State   string    `json:"state"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
}

// part is what one job's home has said.
type part struct {
	job, name string
	lanes     *pb.Lanes
	err       error
}

func (p *part) fetch(ctx context.Context, c *client.Client, from, to int64) {
	p.lanes, p.err = c.Jobs().Timeline(ctx, &pb.TimelineRequest{Job: &pb.JobRef{Id: p.job}, From: from, To: to, Columns: columns})
}

func jobTimeline(ctx context.Context, c *client.Client, r request) (timeline, error) {
	p := part{job: r.job().GetId()}
	p.fetch(ctx, c, 0, 0)
	if p.err != nil {
		return timeline{}, p.err
	}
	return merge(describe.Moment(p.lanes.GetFrom()), describe.Moment(p.lanes.GetTo()), []part{p}), nil
}

func recentTimeline(ctx context.Context, c *client.Client, r request) (timeline, error) {
	length, err := r.duration("last", 15*time.Minute, 31*24*time.Hour)
	if err != nil {
		return timeline{}, err
	}
	kind, err := r.kind()
	if err != nil {
		return timeline{}, err
	}
	all, err := newestFirst(ctx, c)
	if err != nil {
		return timeline{}, err
	}
	to := time.Now().Truncate(length / columns).Add(length / columns) // so that columns keep their contents as they move
	from := to.Add(-length)
	all = slices.DeleteFunc(all, func(s *pb.JobStatus) bool {
		return kindOf(s) != kind || s.GetStarted() == 0 || s.GetEnded() != 0 && s.GetEnded() < from.UnixNano()
	})
	lastActive := func(s *pb.JobStatus) int64 { return cmp.Or(s.GetEnded(), math.MaxInt64) }
	slices.SortStableFunc(all, func(a, b *pb.JobStatus) int { return cmp.Compare(lastActive(b), lastActive(a)) })

	ctx, cancel := context.WithTimeout(ctx, homePatience)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(8)
	parts := make([]part, min(len(all), timelineJobs))
	for i := range parts {
		parts[i] = part{job: all[i].GetId(), name: all[i].GetName()}
		calls.Go(func() error { parts[i].fetch(ctx, c, from.UnixNano(), to.UnixNano()); return nil })
	}
	_ = calls.Wait() // each part has its own error
	t := merge(from, to, parts)
	if len(all) > len(parts) {
		t.Notices = append(t.Notices, fmt.Sprintf("this shows the latest %d of the %d jobs that ran in that time", len(parts), len(all)))
	}
	return t, nil
}

func merge(from, to time.Time, parts []part) timeline {
	t := timeline{From: from, To: to, Lanes: []*lane{}, Detailed: true}
	hosts, spans := map[string]*lane{}, 0
	for _, p := range parts {
		if p.err != nil {
			t.Notices = append(t.Notices, fmt.Sprintf("job %s is not shown: %s", p.job, client.Explain(p.err)))
			continue
		}
		t.Unread += p.lanes.GetUnread()
		t.Detailed = t.Detailed && p.lanes.GetDetailed()
		for _, given := range p.lanes.GetLanes() {
			host := wire.Text(given.GetHost())
			if hosts[host] == nil {
				hosts[host] = &lane{Host: host, Busy: make([]float64, columns)}
				t.Lanes = append(t.Lanes, hosts[host])
			}
			hosts[host].add(&p, given)
			spans += len(given.GetSpans())
		}
	}
	t.Detailed = t.Detailed && spans <= maxSpans
	slices.SortFunc(t.Lanes, func(a, b *lane) int { return cmp.Compare(a.Host, b.Host) })
	for _, l := range t.Lanes {
		l.finish(t.Detailed)
	}
	return t
}

func (l *lane) add(p *part, given *pb.Lane) {
	for i, busy := range given.GetBusy()[:min(len(given.GetBusy()), columns)] {
		l.Busy[i] += wire.Finite(float64(busy))
	}
	l.Failures = append(l.Failures, given.GetFailures()...)
	for _, s := range given.GetSpans() {
		state := model.State(min(s.GetState(), uint32(model.Cancelled)))
		l.Spans = append(l.Spans, span{p.job, p.name, s.GetIndex(), state.String(), describe.Moment(s.GetStarted()), describe.Moment(s.GetEnded())})
	}
}

func (l *lane) finish(detailed bool) {
	for i, busy := range l.Busy {
		l.Busy[i] = math.Round(100*busy) / 100
		if busy > 0 {
			l.Busy[i] = max(l.Busy[i], 0.01) // a short task still leaves a trace
		}
	}
	slices.Sort(l.Failures)
	l.Failures = slices.Compact(l.Failures)
	slices.SortFunc(l.Spans, func(a, b span) int { return a.Started.Compare(b.Started) })
	if !detailed {
		l.Spans = nil
	}
}
