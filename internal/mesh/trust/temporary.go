package trust

import (
	"crypto/ed25519"
	"slices"
	"time"
)

// A temporary node, such as a pilot, says how long it will stay when it joins, and its certificate
// has that end. No member judges the end by its own clock. Instead the authority signs a cutoff: one
// revocation for all certificates that end by a certain time. It replaces the last cutoff and those
// nodes' own revocations, so members can forget the nodes and still refuse them.
const (
	// cutoffAfter is how long after its end a certificate may be cut off. It allows for admins whose clocks differ.
	cutoffAfter = 24 * time.Hour
	// cutoffEvery spaces the cutoffs, since each changes the gossip key.
	cutoffEvery = 24 * time.Hour
)

func (r Revocation) isCutoff() bool { return r.Node == "" }

// endedBy reports whether a cutoff covers something with that end.
func endedBy(ends, cutoff int64) bool { return ends != 0 && ends <= cutoff }

// CutoffOf returns the latest cutoff among some revocations, or 0.
func CutoffOf(revocations []Revocation) (cutoff int64) {
	for _, r := range revocations {
		if r.isCutoff() {
			cutoff = max(cutoff, r.Ends)
		}
	}
	return cutoff
}

// EndedBy reports whether the node is temporary, and a cutoff covers it.
func (id Identity) EndedBy(cutoff int64) bool { return endedBy(id.Ends, cutoff) }

// Cutoff returns the pool's, or 0.
func (s *Store) Cutoff() int64 { return s.current.Load().cutoff }

// Dismiss is Revoke for a node that has only gone without leaving. If that is a temporary node, a
// cutoff takes the revocation's place in time. Revoke's lasts, since the key may have other certificates.
func (s *Store) Dismiss(id Identity) error { return s.revoke(id, id.Ends) }

// CutOff signs a new cutoff if one is due, given the ends of the temporary nodes that are known. It
// stops short of those that still run, so that a clock that jumps ahead shuts none of them out.
func (s *Store) CutOff(now time.Time, gone, running []int64) (signed bool, err error) {
	err = s.update(func(st *state) error {
		ends := slices.Clone(gone)
		for _, r := range st.Revocations {
			ends = append(ends, r.Ends)
		}
		latest := now.Add(-cutoffAfter).Unix()
		if len(running) > 0 {
			latest = min(latest, slices.Min(running)-1)
		}
		ends = slices.DeleteFunc(ends, func(end int64) bool { return end <= st.cutoff || end > latest })
		if st.Authority == nil || len(ends) == 0 || slices.Min(ends) > now.Add(-cutoffAfter-cutoffEvery).Unix() {
			return errUnchanged
		}
		st.signRevocation(Revocation{Ends: slices.Max(ends)})
		signed = true
		return nil
	})
	return signed && err == nil, err
}

// endFor returns the end of a certificate for a node that stays so long, or 0 if it stays for good.
func (st *state) endFor(now time.Time, stay time.Duration) int64 {
	if stay <= 0 {
		return 0
	}
	// Another admin's clock may have put the cutoff ahead of this one's.
	return max(now.Unix(), st.cutoff) + int64(stay/time.Second) + 1
}

// takeCutoff returns a list with the latest cutoff that the authority signed, and without what that covers.
func takeCutoff(list, news []Revocation, authority ed25519.PublicKey) (_ []Revocation, changed bool) {
	cutoff := CutoffOf(list)
	for _, r := range news {
		if r.isCutoff() && r.Name == "" && r.Ends > cutoff && r.signedBy(authority) {
			list = slices.DeleteFunc(slices.Clone(list), func(old Revocation) bool { return endedBy(old.Ends, r.Ends) })
			list, cutoff, changed = append(list, r), r.Ends, true
		}
	}
	return list, changed
}
