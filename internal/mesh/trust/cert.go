// Package trust owns who belongs to a pool: keys, certificates, invitations,
// revocations and the gossip key, and their place on disk.
//
// It opens no socket. No node checks a certificate against its clock.
package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	nodeIDBytes = 10
	pinBytes    = 15
	// maxCertificate leaves room for the longest names and the most groups.
	maxCertificate = 4 << 10
	// ownerKnownMark is in the subject of a certificate that vouches for its owner, in a field that earlier releases ignore.
	ownerKnownMark = "owner known"
)

// ErrOtherPool means that a certificate is not from the pool in question.
var ErrOtherPool = errors.New("the certificate is from another pool")

// Identity is a verified certificate.
type Identity struct {
	Peer model.Peer
	// Generation rises when a revoked key is admitted again.
	Generation uint32
	Key        ed25519.PublicKey
	// Ends is when a temporary node will have stopped, in Unix seconds by its inviter's clock. It is 0 for any other.
	Ends int64
}

// Signed reports whether this node signed body for the purpose.
func (id Identity) Signed(purpose string, body, signature []byte) bool {
	return ed25519.Verify(id.Key, message(purpose, body), signature)
}

// message keeps a signature for one purpose from serving another.
func message(purpose string, body []byte) []byte {
	return append([]byte("lull "+purpose+"\x00"), body...)
}

func encodeWord(b []byte) string {
	return strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(b))
}

func decodeWord(s string) ([]byte, error) {
	return base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(strings.ToUpper(s))
}

func digest(key ed25519.PublicKey, size int) string {
	sum := sha256.Sum256(key)
	return encodeWord(sum[:size])
}

func publicKey(c *x509.Certificate) (ed25519.PublicKey, error) {
	key, ok := c.PublicKey.(ed25519.PublicKey)
	if !ok || len(key) != ed25519.PublicKeySize {
		return nil, ErrOtherPool
	}
	return key, nil
}

// NodeOf returns the ID of the key in a certificate, whoever issued it.
func NodeOf(c *x509.Certificate) (model.NodeID, error) {
	key, err := publicKey(c)
	if err != nil {
		return "", err
	}
	return model.NodeID(digest(key, nodeIDBytes)), nil
}

// Root is the public half of a pool's authority.
type Root struct {
	Pool string // a digest of its key
	cert *x509.Certificate
	key  ed25519.PublicKey
}

// ParseRoot reads an authority's certificate. Only its key means anything.
func ParseRoot(der []byte) (Root, error) {
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return Root{}, err
	}
	key, err := publicKey(cert)
	if err != nil {
		return Root{}, err
	}
	return Root{Pool: digest(key, pinBytes), cert: cert, key: key}, nil
}

// Verify checks that the authority issued a node's certificate.
func (r Root) Verify(der []byte) (Identity, error) {
	if len(der) > maxCertificate {
		return Identity{}, ErrOtherPool
	}
	c, err := x509.ParseCertificate(der)
	if err != nil || c.IsCA || !ed25519.Verify(r.key, c.RawTBSCertificate, c.Signature) {
		return Identity{}, ErrOtherPool
	}
	key, err := publicKey(c)
	if err != nil {
		return Identity{}, err
	}
	s := c.Subject
	generation, err := strconv.ParseUint(s.SerialNumber, 10, 32)
	if err != nil || len(s.Organization) != 1 || len(s.Locality) != 1 {
		return Identity{}, ErrOtherPool
	}
	peer := model.Peer{
		ID: model.NodeID(digest(key, nodeIDBytes)), Pool: r.Pool,
		Name: s.CommonName, Owner: s.Organization[0], Groups: s.OrganizationalUnit, Cluster: s.Locality[0],
		OwnerKnown: slices.Contains(s.Province, ownerKnownMark),
	}
	if err := checkPeer(peer); err != nil {
		return Identity{}, err
	}
	id := Identity{Peer: peer, Generation: uint32(generation), Key: key}
	if len(s.PostalCode) > 0 {
		if id.Ends, err = strconv.ParseInt(s.PostalCode[0], 10, 64); err != nil {
			return Identity{}, ErrOtherPool
		}
	}
	return id, nil
}

// template's dates are for other tools: Verify doesn't read them.
func template(subject pkix.Name) *x509.Certificate {
	return &x509.Certificate{
		Subject:               subject,
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}

func newRoot(authority ed25519.PrivateKey) (Root, error) {
	t := template(pkix.Name{CommonName: "Lull pool"})
	t.IsCA = true
	t.KeyUsage |= x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, t, t, authority.Public(), authority)
	if err != nil {
		return Root{}, fmt.Errorf("make the pool's authority: %w", err)
	}
	return ParseRoot(der)
}

func (r Root) issue(authority ed25519.PrivateKey, id Identity) ([]byte, error) {
	p := id.Peer
	if err := checkPeer(p); err != nil {
		return nil, err
	}
	t := template(pkix.Name{
		CommonName: p.Name, Organization: []string{p.Owner}, OrganizationalUnit: p.Groups,
		Locality: []string{p.Cluster}, SerialNumber: strconv.FormatUint(uint64(id.Generation), 10),
	})
	if p.OwnerKnown {
		t.Subject.Province = []string{ownerKnownMark}
	}
	if id.Ends != 0 {
		t.Subject.PostalCode = []string{strconv.FormatInt(id.Ends, 10)}
	}
	return x509.CreateCertificate(rand.Reader, t, r.cert, id.Key, authority)
}

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
