package trust

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// ToWire encodes a revocation.
func (r Revocation) ToWire() *poolpb.Revocation {
	return &poolpb.Revocation{Node: string(r.Node), Generation: r.Generation, Name: r.Name, Ends: r.Ends, Signature: r.Signature}
}

// RevocationsToWire encodes revocations.
func RevocationsToWire(revocations []Revocation) (list []*poolpb.Revocation) {
	for _, r := range revocations {
		list = append(list, r.ToWire())
	}
	return list
}

// RevocationsFromWire decodes revocations. It doesn't check their signatures.
func RevocationsFromWire(list []*poolpb.Revocation) (revocations []Revocation) {
	for _, r := range list {
		revocations = append(revocations, Revocation{
			Node: model.NodeID(r.GetNode()), Generation: r.GetGeneration(), Name: r.GetName(), Ends: r.GetEnds(), Signature: r.GetSignature(),
		})
	}
	return revocations
}

// FromWire decodes the revocations and the gossip key in another member's state.
func FromWire(st *poolpb.PoolState) ([]Revocation, GossipKey) {
	return RevocationsFromWire(st.GetRevocations()), GossipKey{Number: st.GetKeyNumber(), Secret: st.GetKey()}
}

// ToWire encodes a signed setting.
func (s SignedSetting) ToWire() *poolpb.SignedSetting {
	return &poolpb.SignedSetting{Key: s.Key, Serial: s.Serial, Body: s.Body, Signer: s.Signer, Signature: s.Signature}
}

// SettingFromWire decodes a signed setting. It doesn't check the signature.
func SettingFromWire(s *poolpb.SignedSetting) SignedSetting {
	return SignedSetting{Key: s.GetKey(), Serial: s.GetSerial(), Body: s.GetBody(), Signer: s.GetSigner(), Signature: s.GetSignature()}
}
