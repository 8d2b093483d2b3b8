package describe

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Service is one element of `lull service ls --json`.
type Service struct {
	Name        string            `json:"name"`
	State       string            `json:"state"`
	Node        string            `json:"node"` // empty while it is asleep
	Home        string            `json:"home"`
	User        string            `json:"user"`
	Job         string            `json:"job"`
	Connections int               `json:"connections"`
	Granted     *Share            `json:"granted"`
	Wanted      *Share            `json:"wanted"`
	Allowed     bool              `json:"allowed"`
	Facts       map[string]string `json:"facts"`
	Note        string            `json:"note,omitempty"`
}

// Share is a part of a host.
type Share struct {
	CPUs   int         `json:"cpus"`
	Memory model.Bytes `json:"memory"`
	GPUs   int         `json:"gpus"`
}

func shareOf(encoded *pb.Resources) *Share {
	if encoded == nil {
		return nil
	}
	r := wire.Resources(encoded)
	return &Share{r.CPUs, r.Memory, r.GPUs}
}

// ServiceOf decodes one.
func ServiceOf(n *pb.Named) Service {
	s := Service{
		Name: wire.Text(n.GetName()), State: wire.Text(n.GetState()), Node: wire.Text(n.GetNode()), Home: wire.Text(n.GetHome()), User: wire.Text(n.GetUser()),
		Job: wire.Text(n.GetJob()), Connections: int(n.GetConnections()), Granted: shareOf(n.GetGranted()), Wanted: shareOf(n.GetWanted()),
		Allowed: n.GetAllowed(), Facts: wire.Texts(n.GetFacts()), Note: wire.Text(n.GetNote()),
	}
	if s.Facts == nil {
		s.Facts = map[string]string{}
	}
	return s
}

// Services decodes those of the names that are services.
func Services(names []*pb.Named) []Service {
	return All(slices.DeleteFunc(names, func(n *pb.Named) bool { return !n.GetService() }), ServiceOf)
}
