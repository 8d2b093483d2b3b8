package rpc

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/wire/poolpb"
)

const maxGreeting = 12 << 10 // with a record

func writeGreeting(w io.Writer, g *poolpb.Greeting) error {
	body, err := proto.Marshal(g)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	}
	return err
}

func readGreeting(c *tls.Conn) (Remote, error) {
	var size uint16
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return Remote{}, err
	}
	if size > maxGreeting {
		return Remote{}, errors.New("the other end is not Lull")
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c, body); err != nil {
		return Remote{}, err
	}
	r := Remote{Chain: c.ConnectionState().PeerCertificates, Greeting: new(poolpb.Greeting)}
	if a, err := netip.ParseAddrPort(c.RemoteAddr().String()); err == nil {
		r.Addr = netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
	}
	if a, err := netip.ParseAddrPort(c.LocalAddr().String()); err == nil {
		r.Local = a.Addr().Unmap().WithZone("")
	}
	return r, proto.Unmarshal(body, r.Greeting)
}
