package node

import (
	"context"

	"github.com/lullpool/lull/internal/node/monitor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// metrics gathers every part's figures, for `lull metrics` and for scrapers.
type metrics struct {
	pb.UnimplementedMonitorServer
	*node
}

func (n metrics) Metrics(context.Context, *pb.Empty) (*pb.Text, error) {
	return &pb.Text{Data: n.Gather()}, nil
}

// Gather names no user and no job, since anyone may read it.
func (n metrics) Gather() []byte {
	var p monitor.Page
	p.Gauges("lull_build_info", "version", "The daemon's version.").With(n.version, 1)
	p.Gauges("lull_node_info", "node", "The node's name.").With(n.pool.Self().Name, 1)
	up, down := 0.0, 0.0
	for _, m := range n.pool.Members() {
		if m.Alive {
			up++
		} else {
			down++
		}
	}
	p.Gauges("lull_cluster_nodes", "state", "Members of this node's cluster, as it sees them.").With("up", up).With("down", down)
	p.Gauge("lull_config_failing", "1 while config.toml has a mistake.", map[bool]float64{true: 1}[n.owner.Err() != nil])
	n.host.Measure(&p)
	n.jobs.Measure(&p)
	p.Gauge("lull_home_runs", "Attached runs that were started here and have not ended.", float64(n.origin.Runs()))
	n.manager.Measure(&p)
	cache := n.cache.Stats()
	p.Gauges("lull_cache_bytes", "kind", "The cache of files, and its limit.").With("used", float64(cache.Bytes)).With("limit", float64(cache.Limit))
	p.Counter("lull_cache_received_bytes_total", "Files fetched into the cache.", float64(cache.Received))
	p.Counter("lull_cache_sent_bytes_total", "Files sent to other nodes.", float64(n.sent.Load()))
	relayed := n.pool.Relays().Load()
	p.Gauge("lull_relay_connections", "Connections that this node carries for others.", float64(relayed.Circuits))
	p.Counter("lull_relay_bytes_total", "What it has passed on for them.", float64(relayed.Passed))
	p.Process(n.started)
	return p.Bytes()
}
