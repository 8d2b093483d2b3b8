package owner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/node/host"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Policy says in plain words what holds now, and why.
func (s *Service) Policy(context.Context, *pb.Empty) (*pb.PolicyReply, error) {
	reply := &pb.PolicyReply{Overhead: s.Manager.Spending()}
	if err := s.Err(); err != nil {
		reply.Trouble = wire.Text(err.Error())
	}
	config, flags := s.config.Load(), s.Flags()
	terms, ad, verdict := s.Host.Standing()
	reply.State = ad.State()
	switch left := max(ad.LeftByOwner(), 0); {
	case ad.Lend == model.LendNever && verdict.Reason != model.Paused:
		reply.Summary = "lends nothing: " + s.whyNever(&terms, config.good)
	case verdict.Reason != model.Accepted:
		reply.Summary = "lends nothing now: " + verdict.Detail
	case ad.OwnOnly && s.State.Rejoined():
		reply.Summary = "runs only its own users' tasks until `lull up`"
	case ad.Draining:
		reply.Summary = "takes no new tasks: it is shutting down"
	case left < ad.Lent.CPUs:
		reply.Summary = fmt.Sprintf("lends %d of its %s now: its owner is using the rest", left, model.Count(ad.Lent.CPUs, "CPU"))
	default:
		reply.Summary = fmt.Sprintf("lends %s now, and guests hold %d", model.Count(ad.Lent.CPUs, "CPU"), ad.Claimed.CPUs)
	}
	reply.Summary = wire.Text(ad.Name + " " + reply.Summary)
	say := func(topic, format string, args ...any) {
		reply.Rules = append(reply.Rules, &pb.Rule{Topic: topic, Text: wire.Text(fmt.Sprintf(format, args...))})
	}
	if config.good {
		sayWhen(say, &terms, flags.Lend.Or(config.Lend.Mode.Value, model.LendSpare))
	}
	sayWhom(say, &terms, &config.Lend)
	sayWhat(say, &terms, &config.Lend)
	say("send", "your own work %s", map[policy.Send]string{
		policy.SendBetter: "leaves when another host is clearly better", policy.SendBusy: "leaves only when this machine has no room",
		policy.SendAlways: "always leaves this machine", policy.SendNever: "stays on this machine",
	}[cmp.Or(config.Jobs.Send.Value, policy.SendBetter)])
	return reply, nil
}

func (s *Service) whyNever(terms *host.Terms, hasConfig bool) string {
	switch {
	case s.Sandbox.Info().Tier == sandbox.None:
		return "it has no sandbox; see `lull doctor`"
	case !hasConfig:
		return "its config.toml is wrong"
	case terms.Offer.Lent.CPUs == 0:
		return "keep_cpus keeps every CPU"
	case terms.Offer.Lent.Memory == 0:
		return "keep_memory keeps all the memory"
	}
	return "its mode is never"
}

// sayer adds a line to the policy's text.
type sayer func(topic, format string, args ...any)

func sayWhen(say sayer, terms *host.Terms, mode model.Lend) {
	p := &terms.Policy
	say("mode", "%s: %s", mode, map[model.Lend]string{
		model.LendSpare:  "guests get what you aren't using",
		model.LendIdle:   "guests get what you aren't using, after " + model.Brief(p.IdleAfter) + " with no input",
		model.LendAlways: "a dedicated machine, limited only by its claims",
		model.LendNever:  "no task runs here",
	}[mode])
	if open, until := p.Hours.At(time.Now()); len(p.Hours) == 0 {
		say("hours", "any time")
	} else if open && !until.IsZero() {
		say("hours", "%s; they end %s", p.Hours, policy.At(until, time.Now()))
	} else {
		say("hours", "%s", p.Hours)
	}
	if len(p.YieldTo) > 0 {
		say("yield to", "no guest runs beside %s", strings.Join(p.YieldTo, " or "))
	}
	if _, battery, _ := p.Needs(mode); battery {
		say("battery", "no guest runs on the battery")
	}
	say("reclaim", "guests are frozen when you need their place, and evicted after %s, with %s for a checkpoint; the lowest priority goes first, then the least work lost",
		model.Brief(p.EvictAfter), model.Brief(p.Grace))
}

func sayWhom(say sayer, terms *host.Terms, lend *settings.Lend) {
	if p := &terms.Policy; len(p.Rules()) == 0 {
		say("accept", "everyone in the pool")
	} else if p.Accept != nil {
		say("accept", "jobs for which %s", p.Accept)
	}
	for _, c := range terms.Policy.Clusters {
		say("accept", "by the rule of cluster %s, only jobs for which %s", c.By, c.Accept)
	}
	sayPeers(say, &terms.Policy)
	if p := &terms.Policy; p.Priority == nil {
		say("priority", "none: whoever has had least lately goes first")
	} else {
		say("priority", "%s; the higher displaces the lower, and among equals whoever has had least lately goes first", p.Priority)
	}
	if users := strings.Join(wire.Each(lend.RealUsers, func(u settings.RealUser) string { return u.Value.String() }), ", "); len(terms.RealUsers) > 0 {
		say("real users", "%s run under their own uids", users)
	} else if users != "" {
		say("real users", "none: only the system tier can run %s under their own uids", users)
	}
}

func sayWhat(say sayer, terms *host.Terms, lend *settings.Lend) {
	amounts := func(r model.Resources) string {
		text := fmt.Sprintf("%s and %s", model.Count(r.CPUs, "CPU"), r.Memory)
		if r.GPUs > 0 {
			text = model.Count(r.GPUs, "GPU") + ", " + text
		}
		return text
	}
	say("lent", "at most %s", amounts(terms.Offer.Lent))
	if kept := (model.Resources{CPUs: lend.KeepCPUs.Value, Memory: lend.KeepMemory.Value, GPUs: lend.KeepGPUs.Value}); kept != (model.Resources{}) {
		say("kept", "%s", amounts(kept))
	}
	say("network", "%s", networkText(&terms.Offer))
	if len(lend.Devices) > 0 {
		say("devices", "%s", strings.Join(wire.Each(lend.Devices, func(d settings.Device) string { return d.Value }), ", "))
	}
	say("mounts", "%s", cmp.Or(strings.Join(wire.Each(terms.Mounts, func(m model.Mount) string {
		if m.Writable {
			return m.Path + " (writable)"
		}
		return m.Path
	}), ", "), "none"))
	text := fmt.Sprintf("a cache of at most %s", cmp.Or(lend.CacheSize.Value, defaultCache))
	if terms.KeepDisk > 0 {
		text += fmt.Sprintf("; what guests leave takes at most %s, and goes when less than that is free", terms.KeepDisk)
	}
	if terms.Scratch > 0 {
		text += fmt.Sprintf("; a task may write %s", terms.Scratch)
	}
	if terms.TransferRate > 0 {
		text += fmt.Sprintf("; transfers of at most %s a second", terms.TransferRate)
	}
	say("files", "%s", text)
	switch rate := lend.RelayRate; {
	case rate.Off:
		say("relaying", "none")
	case rate.Unlimited:
		say("relaying", "at any rate, for members that can only call out")
	default:
		say("relaying", "at most %s a second, for members that can only call out", rate.Bound())
	}
	bounds := lend.Bounds()
	say("overhead", "membership, ads and a manager's work may use %g cores and %s a second", bounds.CPU, bounds.Network)
}

func sayPeers(say sayer, p *policy.Policy) {
	var lines []string
	for _, l := range p.Peers {
		text := "jobs of the pool " + l.Name
		if l.Accept != nil {
			text += " for which " + l.Accept.String()
		}
		if l.CPUs > 0 {
			text += ", on at most " + model.Count(l.CPUs, "CPU")
		}
		if l.Time > 0 {
			text += ", with a --time of at most " + model.Brief(l.Time)
		}
		lines = append(lines, text)
	}
	for _, line := range slices.Sorted(slices.Values(lines)) {
		say("peers", "%s", line)
	}
}

func networkText(offer *model.Offer) string {
	switch {
	case offer.Network == model.NoNetwork:
		return "guests have no network"
	case offer.Network == model.HostNetwork:
		return "guests have this machine's network, its loopback included"
	case offer.NoPrivate:
		return "there is no private network to give, so other people's tasks have none, and other hosts are preferred"
	}
	return "guests have a private network, which leads to other machines but not to this one"
}
