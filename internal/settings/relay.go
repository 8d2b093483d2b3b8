package settings

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// defaultRelayRate leaves the owner about half of a gigabit link.
	defaultRelayRate = 64 * model.MiB
	// leastRelayRate lets a call that shares a connection with a file go through in a few seconds.
	leastRelayRate = 256 * model.KiB
)

// RelayRate is the bytes a second that a node passes on for others.
type RelayRate struct {
	Off, Unlimited bool
	value          model.Bytes
}

// Bound returns the rate, or 0 if there is none.
func (r RelayRate) Bound() model.Bytes {
	switch {
	case r.Off, r.Unlimited:
		return 0
	case r.value == 0:
		return defaultRelayRate
	}
	return r.value
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *RelayRate) UnmarshalText(text []byte) (err error) {
	switch word := strings.ToLower(string(text)); word {
	case "off", "0", "false":
		r.Off = true
	case "unlimited":
		r.Unlimited = true
	default:
		if r.value, err = model.ParseBytes(strings.TrimSuffix(word, "/s")); err != nil || r.value < leastRelayRate {
			return fmt.Errorf(`%q is not a rate for relaying; give bytes a second from %s up, as in "10M", or "off" or "unlimited"`, text, leastRelayRate)
		}
	}
	return nil
}

// PublicAddress is one that NAT forwards to the node's port. Its port is 0 if none was given.
type PublicAddress struct{ Value netip.AddrPort }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *PublicAddress) UnmarshalText(text []byte) (err error) {
	if ip, err := netip.ParseAddr(string(text)); err == nil {
		p.Value = netip.AddrPortFrom(ip, 0)
	} else {
		p.Value, _ = netip.ParseAddrPort(string(text))
	}
	if ip := p.Value.Addr(); !ip.IsGlobalUnicast() || ip.Zone() != "" {
		return fmt.Errorf(`%q is not an IP address that other machines could call; write one like "203.0.113.5", or "203.0.113.5:7465" with its port`, text)
	}
	return nil
}
