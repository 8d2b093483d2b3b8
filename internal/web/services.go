package web

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

// servicePatience keeps one silent home from holding up the whole list.
const servicePatience = 2 * time.Second

type serviceList struct {
	Services []service `json:"services"`
	Notices  []string  `json:"notices,omitempty"`
}

type service struct {
	describe.Service
	Readable bool              `json:"readable"`          // this user may open its page
	Summary  string            `json:"summary,omitempty"` // this and the next say why it is still starting
	Reasons  []describe.Reason `json:"reasons,omitempty"`
}

func services(ctx context.Context, c *client.Client, _ request) (serviceList, error) {
	names, notices, err := c.List(ctx, "/", nil)
	list := describe.All(describe.Services(names), func(s describe.Service) service { return service{Service: s} })
	ctx, cancel := context.WithTimeout(ctx, servicePatience)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(16)
	for i := range list {
		calls.Go(func() error { list[i].ask(ctx, c); return nil })
	}
	_ = calls.Wait() // none fails
	return serviceList{list, notices}, err
}

// ask makes the call that the service's page would make, since only its home knows who may read it.
func (s *service) ask(ctx context.Context, c *client.Client) {
	reply, err := c.Jobs().Why(ctx, &pb.JobRef{Id: s.Job})
	s.Readable = err == nil
	if s.Readable && s.State == "starting" {
		why := describe.WhyOf(reply)
		s.Summary, s.Reasons = why.Summary, why.Reasons
	}
}
