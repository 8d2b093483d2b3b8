package trust

import (
	"bytes"
	"crypto/ed25519"
	"path"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// bend changes something that was signed. Each of the fuzzer's processes has
// keys of its own, so its inputs are changes, and not the things themselves.
func bend(genuine []byte, at uint16, change []byte) []byte {
	bent := bytes.Clone(genuine)
	for i, b := range change {
		if i += int(at) % (len(genuine) + 1); i < len(bent) {
			bent[i] ^= b
		} else {
			bent = append(bent, b)
		}
	}
	return bent
}

func FuzzCertificate(f *testing.F) {
	ada := newStore(f, "ada")
	genuine := ada.TLS().Certificate[0]
	for at := range len(genuine) / 16 {
		f.Add(uint16(16*at), []byte{1})
	}
	f.Fuzz(func(t *testing.T, at uint16, change []byte) {
		if id, err := ada.Root().Verify(bend(genuine, at, change)); err == nil && !reflect.DeepEqual(id, ada.Self()) {
			t.Errorf("it passed as %+v", id)
		}
		if root, err := ParseRoot(bend(ada.TLS().Certificate[1], at, change)); err == nil && root.Pool == ada.Root().Pool && !root.key.Equal(ada.Root().key) {
			t.Error("another key passed for the pool's authority")
		}
	})
}

// A changed token admits nobody, even with its checksum put right.
func FuzzChangedToken(f *testing.F) {
	ada, bob := newStore(f, "ada"), newStore(f, "bob")
	token := invite(f, ada)
	body, err := decodeWord(strings.TrimPrefix(token.String(), tokenPrefix))
	check(f, err)
	body = body[:len(body)-checksumBytes]
	for at := range body {
		f.Add(uint16(at), []byte{byte(at % 2)})
	}
	f.Fuzz(func(t *testing.T, at uint16, change []byte) {
		bent := bend(body, at, change)
		got, err := ParseToken(tokenPrefix + encodeWord(append(bytes.Clone(bent), checksum(bent)...)))
		const vital = pinBytes + secretBytes
		admits := err == nil && got.Pool == ada.Root().Pool && ada.Consider(time.Unix(1, 0), applicantOf(t, bob, got)) == nil
		if intact := bytes.Equal(bent[:vital], body[:vital]); admits != (intact && err == nil) {
			t.Errorf("%x for %x: admits is %v", bent, body, admits)
		}
	})
}

// No text is both kinds of token, and a peer's token survives being printed.
func FuzzPeerToken(f *testing.F) {
	ada := newStore(f, "ada")
	word, err := ada.InvitePeer(time.Unix(0, 0), PeerTerms{Name: "physics", Lend: true}, Token{Addrs: testAddrs})
	check(f, err)
	f.Add(word)
	f.Add("“" + strings.ToUpper(word[:9]) + "\n" + word[9:] + "”")
	f.Add(invite(f, ada).String())
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParsePeerToken(text)
		if err != nil {
			return
		}
		if _, err := ParseToken(text); err == nil {
			t.Error("it also lets a machine join")
		}
		if again, err := ParsePeerToken(peerTokenPrefix + token.String()); err != nil || !reflect.DeepEqual(again, token) {
			t.Errorf("%v became %v, %v", token, again, err)
		}
	})
}

func FuzzRevocation(f *testing.F) {
	ada, bob := newStore(f, "ada"), newStore(f, "bob")
	before := *ada.current.Load()
	check(f, ada.Revoke(bob.Self()))
	all, _ := ada.Shared()
	genuine := all[0]
	f.Add([]byte{}, []byte{}, uint32(0), uint16(0), []byte{})
	f.Add([]byte{1}, []byte(`" 0 "`), uint32(1), uint16(63), []byte{0x10})
	f.Fuzz(func(t *testing.T, node, name []byte, generation uint32, at uint16, signature []byte) {
		r, st := genuine, before
		r.Node, r.Name = model.NodeID(bend([]byte(r.Node), at, node)), string(bend([]byte(r.Name), at, name))
		r.Generation, r.Signature = r.Generation+generation, bend(r.Signature, at, signature)
		if taken := st.merge([]Revocation{r}, GossipKey{}); taken != reflect.DeepEqual(r, genuine) {
			t.Errorf("%+v: taken is %v", r, taken)
		}
	})
}

// Whatever a cluster's admin signs stays within its cluster, and a changed setting is never taken.
func FuzzSetting(f *testing.F) {
	ada := newStore(f, "ada")
	admin := admitAdmin(f, ada, "/uni/cs").current.Load()
	genuine := signedBy(ada, clusterKey+"/uni/cs", 1)
	for _, key := range []string{genuine.Key, genuine.Key + "/lab", genuine.Key + "/../x", clusterKey + "/uni", peerKey + "p", keyOfDeclaration("a", "b")} {
		f.Add(key, uint64(1), genuine.Body, uint16(3), []byte{1})
	}
	f.Fuzz(func(t *testing.T, key string, serial uint64, body []byte, at uint16, change []byte) {
		e := SignedSetting{Key: key, Serial: serial, Body: body, Signer: admin.Certificate}
		e.Signature = ed25519.Sign(admin.key, e.message())
		st := *ada.current.Load()
		if st.mergeSettings([]SignedSetting{e}); len(st.Settings) == 0 {
			return
		}
		if cluster := strings.TrimPrefix(key, clusterKey); !model.Within(path.Clean(cluster), "/uni/cs") || len(body) > maxSettingBody || len(st.readPeerings()) > 0 {
			t.Errorf("took %+v", e)
		}
		clusterSettings(e)
		forged := []SignedSetting{e, e, e, e}
		forged[0].Body, forged[1].Signer, forged[2].Signature = bend(e.Body, at, change), bend(e.Signer, at, change), bend(e.Signature, at, change)
		forged[3].Serial += uint64(at)
		for _, other := range forged {
			if !reflect.DeepEqual(other, e) && st.valid(other) {
				t.Errorf("took %+v for %+v", other, e)
			}
		}
	})
}
