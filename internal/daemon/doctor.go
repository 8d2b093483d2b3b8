package daemon

import (
	"context"
	"fmt"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func (a admin) Doctor(ctx context.Context, _ *pb.Empty) (*pb.Diagnosis, error) {
	var d pb.Diagnosis
	say := func(topic, text, remedy string, bad bool) {
		d.Checks = append(d.Checks, &pb.Check{Topic: topic, Text: wire.Text(text), Remedy: wire.Text(remedy), Bad: bad})
	}
	say("daemon", fmt.Sprintf("Lull %s, with its state in %s", a.version, a.dir), "", false)
	if err := a.badConfig(); err != nil {
		say("config", err.Error(), "", true)
	}
	info := a.sandbox.Info()
	say("sandbox", fmt.Sprintf("%s tier: %s", info.Tier, info.Detail), info.Advice, !info.Isolated && info.Tier != sandbox.None)

	ad, use := a.host.Ad(), a.host.Use()
	say("lending", fmt.Sprintf("%s: %s of power %.0f, and %s; %s now, with %s claimed",
		ad.Lend, model.Count(ad.Lent.CPUs, "CPU"), ad.Power, ad.Lent.Memory, ad.State(), model.Count(ad.Claimed.CPUs, "CPU")), "", false)
	say("load", fmt.Sprintf("others than Lull use %.1f of %s; %s of memory is free",
		max(use.Owner, 0), model.Count(a.meter.Cores, "core"), use.Spare), "", false)
	cache := a.cache.Stats()
	say("files", fmt.Sprintf("the cache holds %s of at most %s; since the start %d bytes were received and %d hashed",
		model.Bytes(cache.Bytes), model.Bytes(cache.Limit), cache.Received, a.capturer.Hashed()), "", false)

	for _, f := range a.pool.Diagnose(ctx) {
		say(f.Topic, f.Text, f.Remedy, f.Bad)
	}
	return &d, nil
}
