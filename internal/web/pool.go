package web

import (
	"context"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

type nodeList struct {
	Nodes   []describe.Node `json:"nodes"`
	Trouble string          `json:"trouble,omitempty"`
}

func nodes(ctx context.Context, c *client.Client, _ request) (nodeList, error) {
	list, err := c.Nodes(ctx, &pb.Empty{})
	return nodeList{describe.All(list.GetNodes(), describe.NodeOf), list.GetTrouble()}, err
}

type usageList struct {
	Usage   []describe.Used `json:"usage"`
	Notices []string        `json:"notices,omitempty"`
}

func usage(ctx context.Context, c *client.Client, r request) (usageList, error) {
	since, err := r.duration("since", 0, model.MaxDuration)
	if err != nil {
		return usageList{}, err
	}
	list, err := c.Usage(ctx, &pb.UsageRequest{Since: int64(since)})
	used, notices := describe.UsageOf(list)
	return usageList{used, notices}, err
}

// machine is this one, as its owner sees it.
type machine struct {
	Policy   describe.Policy  `json:"policy"`
	Guests   []describe.Guest `json:"guests"`
	Lent     []describe.Lent  `json:"lent"`
	Overhead overhead         `json:"overhead"`
}

type overhead struct {
	CPUs         float64     `json:"cpus"`
	CPUBound     float64     `json:"cpu_bound"`
	Network      model.Bytes `json:"network"`
	NetworkBound model.Bytes `json:"network_bound"`
}

func owner(ctx context.Context, c *client.Client, _ request) (machine, error) {
	policy, err := c.Owner.Policy(ctx, &pb.Empty{})
	if err != nil {
		return machine{}, err
	}
	list, err := c.Owner.Guests(ctx, &pb.Empty{})
	m := machine{Policy: describe.PolicyOf(policy), Guests: describe.All(list.GetGuests(), describe.GuestOf), Lent: describe.All(list.GetLent(), describe.LentOf)}
	o := policy.GetOverhead()
	m.Overhead = overhead{wire.Finite(o.GetCpu()), o.GetCpuBound(), model.Bytes(o.GetNetwork()), model.Bytes(o.GetNetworkBound())}
	return m, err
}

func pause(ctx context.Context, c *client.Client, r request) (done, error) {
	length, err := r.duration("for", 0, model.MaxDuration)
	if err == nil {
		_, err = c.Owner.Pause(ctx, &pb.PauseRequest{Duration: int64(length)})
	}
	return done{"paused; no guest is using the CPU"}, err
}

func resume(ctx context.Context, c *client.Client, _ request) (done, error) {
	reply, err := c.Owner.Resume(ctx, &pb.Empty{})
	return done{reply.GetSummary()}, err
}

func evict(ctx context.Context, c *client.Client, r request) (done, error) {
	list, err := c.Owner.Evict(ctx, &pb.EvictRequest{Job: wire.Text(r.get("job"))})
	return done{"evicted " + model.Count(len(list.GetGuests()), "guest")}, err
}
