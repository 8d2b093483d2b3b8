package admin

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	usageCalls    = 64 // at once
	usagePatience = 5 * time.Second
)

// Usage implements pb.AdminServer. Each host keeps its own ledger, so all are asked.
func (s *Service) Usage(ctx context.Context, r *pb.UsageRequest) (*pb.UsageList, error) {
	nodes := s.allNodes(ctx)
	all := &pb.UsageList{Trouble: nodes.GetTrouble()}
	var mu sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(usageCalls)
	for _, node := range nodes.GetNodes() {
		calls.Go(func() error {
			var list *pb.UsageList
			if !node.GetDown() {
				ctx, cancel := context.WithTimeout(ctx, usagePatience)
				defer cancel()
				list, _ = pb.NewNodeClient(s.Pool.Conn(model.NodeID(node.GetId()), rpc.Control)).Ledger(ctx, r) // it is named below
			}
			mu.Lock()
			defer mu.Unlock()
			if list == nil {
				all.Missing = append(all.Missing, node.GetName())
			}
			for _, used := range list.GetUsed() {
				used.Host = node.GetName()
				all.Used = append(all.Used, used)
			}
			return nil
		})
	}
	return all, calls.Wait()
}
