package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/alarm"
	"github.com/lullpool/lull/internal/node/link"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// feed measures how many tasks a second one home can hand out and store, when its hosts run nothing.
func feed(p *pool) {
	const hosts, slots, tasks = 8, 4, 200_000
	p.host.lull("up", "--lend", "never")
	for i := range hosts {
		defer p.standIn(fmt.Sprint("stand-in-", i), slots)()
	}
	var rates, costs []float64
	for range *rounds {
		var job string
		before := p.home.cpu()
		took := seconds(func() { job = p.home.lull("submit", "--wait", "--array", fmt.Sprint("1-", tasks), "/bin/true") })
		rates, costs = append(rates, tasks/took), append(costs, (p.home.cpu()-before)/tasks)
		var status struct{ Counts struct{ Succeeded int } }
		check(json.Unmarshal([]byte(p.home.lull("status", "--json", job)), &status))
		if status.Counts.Succeeded != tasks {
			panic(fmt.Sprint(status.Counts.Succeeded, " tasks are stored as succeeded"))
		}
	}
	report("200,000 tasks, on 8 stand-in hosts of 4 slots", "%.0f tasks/s (target: 50,000)", median(rates))
	report("the home's CPU time", "%.1f µs a task; its peak memory is %.0f MiB", 1e6*median(costs), p.home.peak())
}

// standIn is a member of the pool with a host's real core, whose tasks all succeed the moment that they start.
type standIn struct {
	pb.UnimplementedNodeServer
	pool  *mesh.Node
	link  *link.Link
	alarm *alarm.Alarm

	mu   sync.Mutex
	core *host.Host
}

// standIn adds one to the pool, until the function that it returns is called.
func (p *pool) standIn(name string, slots int) (leave func()) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &standIn{core: host.New(1)}
	s.alarm = alarm.New(func() { s.step(host.Tick{}) })
	s.pool = must(mesh.Open(mesh.Config{Dir: filepath.Join(p.root, name), Name: name, Owner: name, Services: s}))
	s.link = link.New(ctx, s.pool, s)
	check(s.pool.Listen("127.0.0.1:0"))
	check(s.pool.Join(ctx, p.home.lull("invite", "--mine"), name))
	self, lent := s.pool.Self(), model.Resources{CPUs: slots, Memory: model.Bytes(slots) * model.GiB}
	s.step(host.Sampled{Wall: time.Now(), Spare: lent.Memory})
	s.step(host.Configured{Offer: model.Offer{
		Node: self.ID, Name: name, Cluster: self.Cluster, Platform: sensor.Platform, Power: 1, Lend: model.LendAlways, Lent: lent,
	}})
	until(name+" has run a task", func() bool {
		return p.home.command(*binary, "submit", "--wait", "--on", name, "/bin/true").Run() == nil
	})
	return func() {
		cancel()
		check(s.pool.Close())
	}
}

func (s *standIn) step(first host.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for events := []host.Event{first}; len(events) > 0; events = events[1:] {
		for _, effect := range s.core.Step(sensor.Now(), events[0]) {
			switch e := effect.(type) {
			case host.Send:
				s.link.Report(&e.Report)
			case host.Publish:
				s.pool.Publish(must(proto.Marshal(wire.FromAd(&e.Ad))))
			case host.Prepare:
				events = append(events, host.Prepared{LeaseID: e.LeaseID})
			case host.Start:
				events = append(events, host.Finished{LeaseID: e.LeaseID, Outcome: model.Outcome{Ran: time.Microsecond}})
			}
		}
	}
	s.alarm.Set(s.core.Wake())
}

func (s *standIn) Register(server grpc.ServiceRegistrar) { pb.RegisterNodeServer(server, s) }
func (s *standIn) Talk(stream pb.Node_TalkServer) error  { return s.link.Talk(stream) }
func (s *standIn) Order(_ model.Peer, order model.Order) { s.step(host.Ordered{Order: order}) }
func (s *standIn) Report(model.Peer, model.Report)       {}
func (s *standIn) Unreachable(model.NodeID)              {}
