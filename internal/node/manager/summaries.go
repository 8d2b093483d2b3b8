package manager

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	purpose    = "cluster summary"
	maxSummary = 32 << 10
)

// signedSummary is the Wire of a summary.
type signedSummary struct {
	signed  *pb.SignedSummary
	records [][]byte // of its Ranking
}

func signedForm(summary *coremanager.Summary) signedSummary {
	form, _ := summary.Wire.(signedSummary)
	return form
}

// sign returns the cluster's summary as other nodes will read it, or nil.
func (s *Service) sign(summary *coremanager.Summary) any {
	_, part := model.SplitPath(summary.Cluster)
	body, err := proto.Marshal(&pb.ClusterSummary{
		Part: part, Members: uint32(summary.Members),
		Version: summary.Version, Withdrawn: summary.Withdrawn, Dissolved: summary.Dissolved, Deputies: wire.Each(summary.Ranking[1:], s.pool.Record),
		Kinds: wire.Each(summary.Kinds, func(k coremanager.Kind) *pb.HostKind {
			return &pb.HostKind{Platform: k.Platform, Most: wire.FromResources(k.Most), Rules: k.Rules, AfterHours: k.AfterHours}
		}),
	})
	if err == nil {
		summary, err = s.verify(&pb.SignedSummary{Record: s.pool.Record(s.pool.Self().ID), Summary: body, Signature: s.pool.Attest(purpose, body)})
	}
	if err != nil {
		s.log.Debug("could not sum up the cluster", "error", err)
		return nil
	}
	return summary
}

// verify decodes a summary. It is of the cluster that its signer's certificate names, or a part of that.
func (s *Service) verify(signed *pb.SignedSummary) (*coremanager.Summary, error) {
	size := proto.Size(signed)
	if size > maxSummary {
		return nil, errors.New("a summary is too large")
	}
	var body pb.ClusterSummary
	signer, err := s.pool.Attested(signed.GetRecord(), purpose, signed.GetSummary(), signed.GetSignature())
	if err == nil {
		err = proto.Unmarshal(signed.GetSummary(), &body)
	}
	if err != nil {
		return nil, err
	} else if signer.Pool != s.pool.Self().Pool {
		return nil, mesh.ErrOtherCluster
	} else if !parts.IsLabel(body.GetPart()) {
		return nil, errors.New("a summary names no valid part")
	}
	signer.Part = body.GetPart()
	summary := &coremanager.Summary{
		Cluster: signer.Path(), Members: int(min(body.GetMembers(), maxMembers)), Version: body.GetVersion(), Withdrawn: body.GetWithdrawn(), Dissolved: body.GetDissolved(),
		Ranking: []model.NodeID{signer.ID}, Size: size,
	}
	records := [][]byte{signed.GetRecord()}
	for _, record := range body.GetDeputies()[:min(len(body.GetDeputies()), 2)] {
		if m, err := s.pool.Identify(record); err == nil && m.Peer.Cluster == signer.Cluster {
			summary.Ranking, records = append(summary.Ranking, m.Peer.ID), append(records, record)
		}
	}
	for _, k := range body.GetKinds()[:min(len(body.GetKinds()), coremanager.MaxKinds)] {
		summary.Kinds = append(summary.Kinds, coremanager.Kind{
			Platform: wire.Text(k.GetPlatform()), Most: wire.Resources(k.GetMost()), Rules: rules(k.GetRules()), AfterHours: k.GetAfterHours()})
	}
	summary.Wire = signedSummary{signed, records}
	return summary, nil
}

func (s *Service) spread() {
	if read(s, (*coremanager.Node).Spreads) { // or the digest is not worth working out
		s.step(coremanager.Spread{Trust: s.pool.TrustDigest()})
	}
}

func encodeSwap(swap coremanager.Swap, path string) *pb.SwapRequest {
	r := &pb.SwapRequest{Path: path, Digest: swap.Digest, Pull: swap.Pull, Versions: swap.Versions, Most: uint32(swap.Most)}
	if swap.Own != nil {
		r.Own = signedForm(swap.Own).signed
	}
	return r
}

func (s *Service) decodeSwapReply(c coremanager.Call, r *pb.SwapReply) coremanager.SwapReply {
	reply := coremanager.SwapReply{Digest: r.GetDigest(), More: r.GetMore(), OtherTrust: r.GetTrust() != s.pool.TrustDigest()}
	for _, signed := range r.GetSummaries() {
		if summary, err := s.verify(signed); err == nil {
			reply.Summaries = append(reply.Summaries, summary)
		} else {
			s.log.Debug("dropped a summary", "from", c.To, "error", err)
		}
	}
	cluster, _ := model.SplitPath(c.Cluster)
	if manager, err := s.pool.IntroduceFrom(cluster, r.GetManager()); err == nil {
		reply.Manager = manager.ID
	}
	return reply
}

// Swap implements pb.ManagerServer.
func (s *Service) Swap(ctx context.Context, r *pb.SwapRequest) (*pb.SwapReply, error) {
	if err := s.checkPath(r.GetPath()); err != nil {
		return nil, err
	}
	swap := coremanager.Swap{Pull: r.GetPull(), Versions: r.GetVersions(), Most: int(min(r.GetMost(), coremanager.MaxHosts))}
	if r.GetOwn() != nil {
		var err error
		if swap.Own, err = s.verify(r.GetOwn()); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
	}
	if swap.Pull {
		s.measure()
	}
	request := s.begin()
	defer request.end()
	done := request.await(ctx, coremanager.SwapAsked{Request: request.id, Swap: swap})
	swapped, served := done.Reply.(coremanager.SwapReply)
	if !served {
		return &pb.SwapReply{RetryAfter: int64(done.RetryAfter)}, done.Err
	}
	reply := &pb.SwapReply{Digest: swapped.Digest, More: swapped.More, Trust: s.pool.TrustDigest()}
	if swapped.Manager != "" {
		reply.Manager = s.pool.Record(swapped.Manager)
	}
	for _, summary := range swapped.Summaries {
		reply.Summaries = append(reply.Summaries, signedForm(summary).signed)
	}
	return reply, nil
}

// Settle returns when a manager has told the others what is new, or given up.
func (s *Service) Settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, coremanager.CallPatience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		s.survey()
		s.spread()
		if read(s, func(n *coremanager.Node) bool { return n.Settled(sensor.Now()) }) {
			return
		}
	}
}

// Leaving tells the other clusters if this node is the last of its own, and then runs leave.
func (s *Service) Leaving(ctx context.Context, leave func() error) error {
	if len(s.pool.Members()) == 1 {
		s.step(coremanager.Leaving{Last: true})
		defer s.step(coremanager.Leaving{})
		s.Settle(ctx)
	}
	return leave()
}
