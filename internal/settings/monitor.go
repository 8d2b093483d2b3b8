package settings

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
)

// Log is the [log] table.
type Log struct {
	Level  Level
	Format Format
}

// Metrics is the [metrics] table.
type Metrics struct{ Listen Address }

type (
	// Level is the least that is logged.
	Level struct{ Value slog.Level }
	// Format is text or JSON.
	Format struct{ JSON bool }
	// Address is HOST:PORT.
	Address struct{ Value string }
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *Level) UnmarshalText(text []byte) error {
	if l.Value.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a level; choose debug, info, warn or error", text)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error {
	if f.JSON = strings.EqualFold(string(text), "json"); !f.JSON && !strings.EqualFold(string(text), "text") {
		return fmt.Errorf("%q is not a format; choose text or json", text)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	a.Value = string(text)
	if _, _, err := net.SplitHostPort(a.Value); err != nil && a.Value != "" {
		return fmt.Errorf(`%q is not an address; write "127.0.0.1:7466", or ":7466" for all of this machine's`, text)
	}
	return nil
}
