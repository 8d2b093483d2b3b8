package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func pairs(table map[string]string) string {
	return strings.Join(wire.Each(slices.Sorted(maps.Keys(table)), func(key string) string { return key + "=" + table[key] }), " ")
}

func nodeRow(n describe.Node) []string {
	name := n.Name
	if n.Self {
		name += " *"
	}
	if len(n.Relays) > 0 {
		n.Address = "via " + strings.Join(n.Relays, ",")
	}
	if n.Down {
		return []string{name, n.State, "-", "-", "-", "-", "-", "-", n.Owner, n.Address}
	}
	if n.Lend == model.LendNever {
		return []string{name, "not lending", "-", strconv.Itoa(int(n.Power)), "-", "-", string(n.Lend), n.Platform, n.Owner, n.Address, pairs(n.Labels)}
	}
	if n.Exclusive {
		n.State += ", exclusive"
	} else if n.Kept {
		n.State += ", kept"
	}
	return []string{
		name, n.State, fmt.Sprintf("%g/%d", n.FreeCPUs, n.CPUs), strconv.Itoa(int(n.Power)), n.FreeMemory.String(), fmt.Sprintf("%d/%d", n.FreeGPUs, n.GPUs),
		string(n.Lend), n.Platform, n.Owner, n.Address, pairs(n.Labels),
	}
}

func nodeRowWithCluster(n describe.Node) []string {
	if n.Manager {
		n.Cluster += " (manager)"
	}
	return slices.Insert(nodeRow(n), 1, n.Cluster)
}

func nodesCommand() *cobra.Command {
	return listing(&cobra.Command{Use: "nodes", Short: "List the pool's nodes", Example: `  lull nodes
  lull nodes --watch
  lull nodes --json | jq -r '.[] | select(.state == "available") | .name'`}, client.Dial, listNodes)
}

func listNodes(ctx context.Context, c *client.Client) (table[describe.Node], error) {
	const columns = "STATE\tFREE CPUS\tPOWER\tFREE MEMORY\tFREE GPUS\tLEND\tPLATFORM\tOWNER\tADDRESS\tLABELS"
	list, err := c.Nodes(ctx, &pb.Empty{})
	t := table[describe.Node]{header: "NAME\t" + columns, items: wire.Each(list.GetNodes(), describe.NodeOf), row: nodeRow}
	if list.GetTrouble() != "" {
		t.notices = []string{list.GetTrouble()}
	} else if list.GetOnDemandMember() {
		t.notices = []string{"this node runs only its own users' tasks until `lull up`"}
	}
	if slices.ContainsFunc(t.items, func(n describe.Node) bool { return n.Cluster != t.items[0].Cluster }) {
		t.header, t.row = "NAME\tCLUSTER\t"+columns, nodeRowWithCluster
	}
	return t, err
}
