package client

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Build is one `lull build`.
type Build struct {
	Name, Output string
	Job          spec.Job
	Into         spec.Builds
	Began        time.Time // all its platforms' builds get this time, so none is the older
}

// lenders returns the nodes that lend, and that needs don't rule out by name.
func (c *Client) lenders(ctx context.Context, needs *model.Needs) (hosts []model.Ad, err error) {
	list, err := c.Nodes(ctx, &pb.Empty{})
	var names []string
	for _, info := range list.GetNodes() {
		ad, _ := wire.Node(info)
		names = append(names, ad.Name)
		if ad.Lend != model.LendNever && ad.Refuses(needs, false) != model.NotChosen {
			hosts = append(hosts, ad)
		}
	}
	for _, name := range needs.On {
		if err == nil && !slices.Contains(names, name) {
			err = fmt.Errorf("no node is named %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	return hosts, err
}

// Platforms returns those that the pool has hosts of, and the names of the hosts
// whose platform this node has yet to hear.
func (c *Client) Platforms(ctx context.Context, needs *model.Needs) (platforms, unknown []string, err error) {
	hosts, err := c.lenders(ctx, needs)
	for _, ad := range hosts {
		if ad.Platform == "" {
			unknown = append(unknown, ad.Name)
		} else if spec.IsPlatform(ad.Platform) {
			platforms = append(platforms, ad.Platform)
		}
	}
	slices.Sort(platforms)
	return slices.Compact(platforms), unknown, err
}

// checkUp fails if a run on that platform would wait for a host to come back.
func (c *Client) checkUp(ctx context.Context, needs *model.Needs, platform string) error {
	hosts, err := c.lenders(ctx, needs)
	hosts = slices.DeleteFunc(hosts, func(ad model.Ad) bool { return ad.Platform != platform })
	if err != nil || len(hosts) == 0 || slices.ContainsFunc(hosts, func(ad model.Ad) bool { return !ad.Down }) {
		return err
	}
	return fmt.Errorf("all its hosts are down (%s); run `lull up` there, or choose the others with --platform",
		strings.Join(wire.Each(hosts, func(ad model.Ad) string { return ad.Name }), ", "))
}

// On builds for one platform, and keeps the result. Calls may overlap.
func (b *Build) On(ctx context.Context, c *Client, platform string, run *Piped) error {
	if err := c.checkUp(ctx, &b.Job.Needs, platform); err != nil {
		return err
	}
	dir, err := b.Into.Prepare()
	if err != nil {
		return err
	}
	job := b.Job
	job.ID, job.Needs.Platform = spec.NewID(), platform
	arriving := filepath.Join(dir, ".new-"+string(job.ID))
	defer os.Remove(arriving)
	job.Product = &spec.Product{Path: b.Output, Keep: arriving}
	r, err := job.Request()
	if err != nil {
		return err
	}

	own, err := Dial(c.Dir) // a connection carries one run
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for tick := time.Tick(time.Second); ctx.Err() == nil && !run.started.Load(); <-tick {
			if err := c.checkUp(ctx, &b.Job.Needs, platform); err != nil {
				cancel(err)
			}
		}
	}()
	if code, err := run.Run(ctx, own, r); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	} else if code != 0 {
		return fmt.Errorf("the command ended with code %d", code)
	}
	kept := b.Into.Path(b.Name, platform)
	if err := cmp.Or(os.Chtimes(arriving, b.Began, b.Began), os.MkdirAll(filepath.Dir(kept), 0o700)); err != nil {
		return fmt.Errorf("keep the build: %w", err)
	}
	return os.Rename(arriving, kept)
}
