package describe

import (
	"maps"
	"math"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Node is one element of `lull nodes --json`.
type Node struct {
	Name     string  `json:"name"`
	State    string  `json:"state"`
	Reason   string  `json:"reason,omitempty"` // why it takes no guests now
	Cluster  string  `json:"cluster"`
	Part     string  `json:"part"` // of its cluster, which Lull chooses
	Manager  bool    `json:"manager"`
	CPUs     int     `json:"cpus"`
	FreeCPUs float64 `json:"free_cpus"`
	Power    float64 `json:"power"`
	Speed
	Memory     model.Bytes       `json:"memory"`
	FreeMemory model.Bytes       `json:"free_memory"`
	GPUs       int               `json:"gpus"`
	FreeGPUs   int               `json:"free_gpus"`
	OwnerLoad  float64           `json:"owner_load"`
	GuestCPUs  int               `json:"guest_cpus"`
	Exclusive  bool              `json:"exclusive"` // an exclusive task has it
	Kept       bool              `json:"kept"`      // its free CPUs are reserved for a job that waits
	Lend       model.Lend        `json:"lend"`
	Platform   string            `json:"platform"`
	Tier       string            `json:"tier"`
	Labels     map[string]string `json:"labels"`
	Facts      map[string]string `json:"facts"`
	OS         string            `json:"os"`
	OSVersion  string            `json:"os_version"`
	Kernel     string            `json:"kernel"`
	CPU        string            `json:"cpu"`
	Features   []string          `json:"features"`
	Devices    []string          `json:"devices"`
	GPUMemory  model.Bytes       `json:"gpu_memory"`
	Disk       model.Bytes       `json:"disk"`
	Load       [3]float32        `json:"load_averages"`
	RTT        float64           `json:"rtt"` // this and the next are 0 until this node has had traffic with it
	Bandwidth  model.Bytes       `json:"bandwidth"`
	Owner      string            `json:"owner"`
	Trusted    bool              `json:"trusted"` // by the user who asked
	Groups     []string          `json:"groups"`
	Address    string            `json:"address"`
	Relays     []string          `json:"relays"` // through which it is reached, if it can only call out
	Version    string            `json:"version"`
	ID         string            `json:"id"`
	Self       bool              `json:"self"`
	Down       bool              `json:"-"` // or of another protocol
}

// Speed has the parts of a node's power.
type Speed struct {
	ScalarPower     float64     `json:"scalar_power"`
	GFLOPS          float64     `json:"gflops"`
	MemoryBandwidth model.Bytes `json:"memory_bandwidth"`
}

// NodeOf decodes one.
func NodeOf(info *pb.NodeInfo) Node {
	ad, learnt := wire.Node(info)
	p := ad.Profile
	tenths := func(f float64) float64 { return math.Round(10*f) / 10 }
	n := Node{
		Name: ad.Name, State: ad.State(), Cluster: info.GetCluster(), Part: info.GetPart(), Manager: info.GetManager(), CPUs: ad.Lent.CPUs, FreeCPUs: tenths(ad.FreeCPUs()),
		Power: tenths(ad.Power), Memory: ad.Lent.Memory, FreeMemory: ad.FreeMemory(), Reason: ad.Closed.Text, GPUs: ad.Lent.GPUs, FreeGPUs: ad.FreeGPUs(),
		OwnerLoad: tenths(ad.Owner), GuestCPUs: ad.Claimed.CPUs, Exclusive: ad.Claimed.Exclusive > 0, Kept: ad.Reserved, Lend: ad.Lend, Platform: ad.Platform, Tier: ad.Tier,
		Speed:  Speed{tenths(p.Speed.Scalar), tenths(p.Speed.GFLOPS), p.Speed.MemoryBandwidth},
		Labels: map[string]string{}, Owner: info.GetOwner(), Trusted: info.GetTrusted(), Groups: append([]string{}, info.GetGroups()...),
		Address: info.GetAddress(), Relays: append([]string{}, info.GetRelays()...), Version: info.GetVersion(), ID: info.GetId(), Self: info.GetSelf(), Down: ad.Down,
		Facts: map[string]string{}, OS: p.OS, OSVersion: p.OSVersion, Kernel: p.Kernel, CPU: p.CPU, Features: append([]string{}, p.Features...),
		Devices: append([]string{}, p.Devices...), GPUMemory: p.GPUMemory, Disk: ad.Disk, Load: ad.Averages, RTT: learnt.RTT.Seconds(), Bandwidth: learnt.Bandwidth,
	}
	if release := (model.Release{Version: n.Version, Protocol: info.GetProtocol()}); ad.Down && release.Protocol != 0 && release.Protocol != model.Protocol {
		n.State, n.Reason = release.State(), release.Obstacle()
	}
	maps.Copy(n.Labels, ad.Labels)
	maps.Copy(n.Facts, p.Facts)
	return n
}
