package wire

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// FromAd encodes a.
func FromAd(a *model.Ad) *pb.Ad {
	return &pb.Ad{
		Platform: a.Platform, Power: float32(a.Power), Lend: string(a.Lend), Lent: fromResources(a.Lent),
		Tier: a.Tier, Labels: a.Labels, Draining: a.Draining,
		Owner: float32(a.Owner), Spare: int64(a.Spare), Claimed: fromResources(a.Claimed),
		Holdings: Each(a.Holdings, func(h model.Holding) *pb.Holding {
			return &pb.Holding{Home: string(h.Home), Resources: fromResources(h.Resources)}
		}),
	}
}

// Ad decodes the ad of that node.
func Ad(node model.NodeID, name string, a *pb.Ad) model.Ad {
	ad := model.Ad{
		Offer: model.Offer{
			Node: node, Name: name, Platform: Text(a.GetPlatform()), Power: amount(float64(a.GetPower())),
			Lend: model.Lend(Text(a.GetLend())), Lent: resources(a.GetLent()), Tier: Text(a.GetTier()), Draining: a.GetDraining(),
		},
		Load: model.Load{Owner: amount(float64(a.GetOwner())), Spare: size(a.GetSpare()), Claimed: resources(a.GetClaimed())},
		Holdings: Each(a.GetHoldings(), func(h *pb.Holding) model.Holding {
			return model.Holding{Home: model.NodeID(h.GetHome()), Resources: resources(h.GetResources())}
		}),
	}
	for key, value := range a.GetLabels() {
		if ad.Labels == nil {
			ad.Labels = map[string]string{}
		}
		ad.Labels[Text(key)] = Text(value)
	}
	return ad
}

func fromResources(r model.Resources) *pb.Resources {
	return &pb.Resources{Cpus: int32(r.CPUs), Memory: int64(r.Memory)}
}

func resources(r *pb.Resources) model.Resources {
	return model.Resources{CPUs: min(max(int(r.GetCpus()), 0), model.MaxCPUs), Memory: size(r.GetMemory())}
}
