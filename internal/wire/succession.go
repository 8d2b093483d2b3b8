package wire

import (
	"crypto/ed25519"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// CopyScope is that of a job's contents, from its home, for a standby.
const CopyScope = "copy/"

// JobKey returns the public key for a job's secret, or nil if it has none.
func JobKey(secret []byte) []byte {
	if len(secret) != ed25519.SeedSize {
		return nil
	}
	return ed25519.NewKeyFromSeed(secret)[ed25519.SeedSize:]
}

// Succeed makes home the next after from. last is the job's succession so far, if any, and kept its latest result.
// It returns nil for a job with no secret.
func Succeed(job model.JobID, secret []byte, last *pb.Succession, from model.Peer, home model.NodeID, kept uint64) *pb.Succession {
	if len(secret) != ed25519.SeedSize {
		return nil
	}
	key, before := ed25519.NewKeyFromSeed(secret), Lineage(last)
	body, _ := proto.Marshal(&pb.Lineage{ // its strings have all been sent before
		Job: string(job), Key: key[ed25519.SeedSize:], Home: string(home), Kept: append(before.GetKept(), kept),
		Former: AddFormer(before.GetFormer(), FromFormer(from)),
	})
	return &pb.Succession{Lineage: body, Signature: ed25519.Sign(key, body)}
}

// FromFormer encodes a node that was a job's home.
func FromFormer(p model.Peer) *pb.FormerHome {
	return &pb.FormerHome{Id: string(p.ID), Name: p.Name, Owner: p.Owner, OwnerKnown: p.OwnerKnown, Groups: p.Groups}
}

// Former decodes f.
func Former(f *pb.FormerHome) model.Peer {
	return model.Peer{ID: model.NodeID(f.GetId()), Name: Text(f.GetName()), Owner: Text(f.GetOwner()), OwnerKnown: f.GetOwnerKnown(), Groups: Each(f.GetGroups(), Text)}
}

// AddFormer adds those that a list lacks.
func AddFormer(list []*pb.FormerHome, more ...*pb.FormerHome) []*pb.FormerHome {
	for _, f := range more {
		if !slices.ContainsFunc(list, func(other *pb.FormerHome) bool { return proto.Equal(f, other) }) {
			list = append(list, f)
		}
	}
	return list
}

// Lineage returns what s says, without a look at its signature, or nil.
func Lineage(s *pb.Succession) *pb.Lineage {
	var l pb.Lineage
	if s == nil || proto.Unmarshal(s.GetLineage(), &l) != nil {
		return nil
	}
	return &l
}

// Succession decodes s. It returns nil unless that is signed with the key that it names, which the reader must compare with the job's.
func Succession(s *pb.Succession) *model.Succession {
	l := Lineage(s)
	if len(l.GetKey()) != ed25519.PublicKeySize || !ed25519.Verify(l.GetKey(), s.GetLineage(), s.GetSignature()) {
		return nil
	}
	return &model.Succession{
		Job: model.JobID(l.GetJob()), Key: string(l.GetKey()), Epoch: uint32(len(l.GetKept())), Home: model.NodeID(Text(l.GetHome())),
		Proof: string(s.GetSignature()) + string(s.GetLineage()),
	}
}

// FromSuccession encodes s, which may be nil.
func FromSuccession(s *model.Succession) *pb.Succession {
	if s == nil || len(s.Proof) < ed25519.SignatureSize {
		return nil
	}
	return &pb.Succession{Signature: []byte(s.Proof[:ed25519.SignatureSize]), Lineage: []byte(s.Proof[ed25519.SignatureSize:])}
}

// ErrInherited keeps a standby from taking a job over to get at what its user lets another host see.
var ErrInherited = status.Error(codes.FailedPrecondition,
	"the task was started before the job came to another owner's node, so it can't be entered; `lull logs` and `lull fetch --to` still work")
