package wire

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// FromGrowth encodes g.
func FromGrowth(g model.Growth) *pb.Growth {
	return &pb.Growth{
		Path: []byte(g.Path), Mode: g.Mode, Appends: g.Appends, Begun: g.Begun, Version: g.Version, Size: g.Size, Unsure: g.Unsure, Rest: g.Rest, BackTo: g.BackTo,
	}
}

// Growth decodes g.
func Growth(g *pb.Growth) model.Growth {
	out := model.Growth{
		Path: string(g.GetPath()), Mode: g.GetMode() & 0o777, Appends: g.GetAppends(), Begun: g.GetBegun(), Version: g.GetVersion(),
		Size: int64(size(g.GetSize())), Unsure: min(max(g.GetUnsure(), 0), Chunk), Rest: int64(size(g.GetRest())),
	}
	if g != nil && g.BackTo != nil {
		out.BackTo = new(int64(size(g.GetBackTo())))
	}
	return out
}

// Growths decodes those of one outcome.
func Growths(list []*pb.Growth) []model.Growth {
	return Each(list[:min(len(list), model.MaxOutputFiles)], Growth)
}
