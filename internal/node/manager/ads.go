package manager

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// maxRule and maxRules bound what is taken from an ad.
const maxRule, maxRules = mesh.MaxAd, 4

// maxMembers bounds a count of a cluster's.
const maxMembers = 1 << 20

// encode adds to the host's ad what managers and names need, as far as it fits in a datagram.
func (s *Service) encode(ad *model.Ad) *pb.Ad {
	ad = ad.Public()
	encoded := wire.FromAd(ad)
	m := read(s, func(n *coremanager.Node) *coremanager.Member { return n.Describe(ad) })
	encoded.Names, encoded.Rules, encoded.Intake, encoded.Standing = s.names.Summary(), m.Rules, float32(m.Intake), uint32(m.Standing)
	encoded.Largest, encoded.Outside, encoded.Subnet = uint32(m.Largest), uint32(m.Outside), s.pool.Subnet()
	if anchor := s.anchor.Load(); anchor != nil {
		encoded.Anchor = string(*anchor)
	}
	if ad.Temporary {
		encoded.Left = int64(max(ad.Ends.Sub(sensor.Now()), 0)) // the ad may have waited
	}
	// Judge by the size without the load, so that a busy moment doesn't change the cluster's summary.
	if proto.Size(withoutLoad(encoded)) > mesh.MaxAd*3/4 {
		encoded.Rules = nil
	}
	for proto.Size(encoded) > mesh.MaxAd && len(encoded.Holdings) > 0 { // the smallest are last
		encoded.Holdings = encoded.Holdings[:len(encoded.Holdings)-1]
	}
	for proto.Size(encoded) > mesh.MaxAd && len(encoded.Names) > 0 {
		encoded.Names = corenames.Summary(encoded.Names).Halved()
	}
	return encoded
}

// withoutLoad returns the part of an ad that changes seldom.
func withoutLoad(ad *pb.Ad) *pb.Ad {
	return &pb.Ad{
		Platform: ad.GetPlatform(), Lend: ad.GetLend(), Lent: ad.GetLent(), Labels: ad.GetLabels(), Draining: ad.GetDraining(), Terms: ad.GetTerms(),
		Temporary: ad.GetTemporary(), Largest: ad.GetLargest(), Subnet: ad.GetSubnet(), Anchor: ad.GetAnchor(),
		Closed: ad.GetClosed(), Profile: ad.GetProfile(), Names: ad.GetNames(), Standing: ad.GetStanding(), Intake: ad.GetIntake(), Rules: ad.GetRules(),
	}
}

// Advertise takes the host's new ad, or nil, and sends what is due.
func (s *Service) Advertise(ad *model.Ad) {
	s.advertising.Lock()
	defer s.advertising.Unlock()
	s.hostAd = cmp.Or(ad, s.hostAd)
	if s.hostAd != nil {
		encoded := s.encode(s.hostAd)
		s.step(coremanager.Advertise{Member: decodeMember(s.pool.Self(), encoded), Names: encoded.GetNames(), Fresh: ad != nil, Wire: encoded})
	}
}

func encodedAd(ad *coremanager.Advertise) *pb.Ad {
	encoded, _ := ad.Wire.(*pb.Ad)
	return encoded
}

func (s *Service) publish(ad *coremanager.Advertise) {
	data, err := proto.Marshal(encodedAd(ad))
	if err != nil {
		s.log.Error("could not encode the ad", "error", err)
		return
	}
	s.pool.Publish(data)
}

// Heard takes a node's ad, if that is a member of this cluster.
func (s *Service) Heard(from model.Peer, ad *pb.Ad) {
	if from.Cluster == s.pool.Self().Cluster {
		s.step(coremanager.Heard{Member: decodeMember(from, ad)})
	}
}

func decodeMember(from model.Peer, ad *pb.Ad) *coremanager.Member {
	return &coremanager.Member{
		Ad: wire.Ad(from, ad), Standing: coremanager.Standing(min(ad.GetStanding(), uint32(coremanager.Strained))),
		Intake: wire.Finite(float64(ad.GetIntake())), Rules: rules(ad.GetRules()),
		Largest: int(min(ad.GetLargest(), parts.Most)), Outside: int(min(ad.GetOutside(), maxMembers)), Subnet: ad.GetSubnet(), Anchor: model.NodeID(ad.GetAnchor()),
	}
}

func rules(texts []string) []string {
	return slices.DeleteFunc(slices.Clone(texts[:min(len(texts), maxRules)]), func(text string) bool { return len(text) > maxRule || strings.TrimSpace(text) == "" })
}

// Tell implements pb.ManagerServer.
func (s *Service) Tell(ctx context.Context, ad *pb.Ad) (*pb.Empty, error) {
	caller := rpc.Caller(ctx)
	err := authz.CheckSameCluster(s.pool, caller)
	if err == nil {
		s.step(coremanager.Told{Ad: new(wire.Ad(caller, ad))})
	}
	return &pb.Empty{}, err
}

// Poll implements pb.ManagerServer.
func (s *Service) Poll(ctx context.Context, _ *pb.Empty) (*pb.Ad, error) {
	if err := authz.CheckSameCluster(s.pool, rpc.Caller(ctx)); err != nil {
		return nil, err
	}
	s.polled.Add(1)
	ad := s.host.Ad()
	ad.Profile, ad.Labels = nil, nil
	return wire.FromAd(ad.Public()), nil
}
