package gossip

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"

	"github.com/lullpool/lull/internal/core/model"
)

// kind is a datagram's first byte. A new layout needs new kinds.
type kind byte

const (
	kindProbe      kind = 0xA0 + iota // a bare nonce, in the clear: its sender may have no key yet
	kindMemberlist                    // one of memberlist's packets
	kindMessage                       // a group message, or none
	kindMulticast                     // the same, sent by multicast
	kindNote                          // unlike a group message, it is never repeated
	kindMulticastNote
)

func (k kind) multicast() bool { return k == kindMulticast || k == kindMulticastNote }

const (
	idBytes     = 16
	headerBytes = 1 + 1 + 4 + idBytes + 8 + 8 + 2
	sealBytes   = 12 + 16 // nonce and tag
	// MaxDatagram passes through common tunnels whole.
	MaxDatagram = 1280

	// MaxMessage is the largest group message.
	MaxMessage = MaxDatagram - headerBytes - sealBytes
)

// header is authenticated but not hidden, so that a node with an outdated
// key can tell whom to ask for the new one.
type header struct {
	kind     kind
	hearsYou bool // the sender hears the receiver's multicast
	pool     [4]byte
	from     model.NodeID
	instance uint64
	counter  uint64 // rises with each datagram of an instance
	port     uint16 // the sender's own; multicast comes from another
}

func poolTag(pool string) [4]byte {
	sum := sha256.Sum256([]byte(pool))
	return [4]byte(sum[:4])
}

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func seal(aead cipher.AEAD, h header, payload []byte) []byte {
	var head [headerBytes]byte
	head[0] = byte(h.kind)
	if h.hearsYou {
		head[1] = 1
	}
	copy(head[2:6], h.pool[:])
	copy(head[6:22], h.from)
	binary.BigEndian.PutUint64(head[22:], h.instance)
	binary.BigEndian.PutUint64(head[30:], h.counter)
	binary.BigEndian.PutUint16(head[38:], h.port)
	out := append(make([]byte, 0, headerBytes+sealBytes+len(payload)), head[:]...)
	return aead.Seal(out, nil, payload, head[:])
}

func parseHeader(b []byte) (header, bool) {
	if len(b) < headerBytes+sealBytes || kind(b[0]) < kindMemberlist || kind(b[0]) > kindMulticastNote {
		return header{}, false
	}
	return header{
		kind:     kind(b[0]),
		hearsYou: b[1]&1 != 0,
		pool:     [4]byte(b[2:6]),
		from:     model.NodeID(b[6:22]),
		instance: binary.BigEndian.Uint64(b[22:]),
		counter:  binary.BigEndian.Uint64(b[30:]),
		port:     binary.BigEndian.Uint16(b[38:]),
	}, true
}

// unseal opens a datagram that parseHeader accepted.
func unseal(aead cipher.AEAD, b []byte) ([]byte, error) {
	return aead.Open(nil, nil, b[headerBytes:], b[:headerBytes])
}
