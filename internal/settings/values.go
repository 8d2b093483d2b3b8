package settings

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/hours"
	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/core/standby"
)

// Each setting checks itself as it is decoded, so that an error has a line.
type (
	// Mode is a way to lend.
	Mode struct{ Value model.Lend }
	// CPUs is a number of them.
	CPUs struct{ Value int }
	// Size is a number of bytes.
	Size struct{ Value model.Bytes }
	// Mount is PATH or PATH:rw.
	Mount struct{ Value model.Mount }
	// Duration is a length of time.
	Duration struct {
		Value time.Duration
		Set   bool
	}
	// Count is a whole number from 0.
	Count struct{ Value int }
	// Standbys is how many a job may have.
	Standbys struct{ Value int }
	// Amount is a Size that may be 0.
	Amount struct{ Value model.Bytes }
	// Rate is bytes a second.
	Rate struct{ Value model.Bytes }
	// CPUBound is the part of a core that overhead may take.
	CPUBound struct{ Value float64 }
	// NetworkBound is the bytes a second that it may take.
	NetworkBound struct{ Value model.Bytes }
	// Cluster is the path of one, or of several.
	Cluster struct{ Value string }
	// Hours is one span of the week.
	Hours struct{ Value hours.Span }
	// Condition is an expression that is true or false.
	Condition struct{ Value *rule.Expr }
	// Number is an expression that gives one.
	Number struct{ Value *rule.Expr }
	// Send is a sending policy.
	Send struct{ Value policy.Send }
	// RealUser is NAME@OWNER.
	RealUser struct{ Value model.User }
	// Program is the name of one.
	Program struct{ Value string }
	// Tier is the best sandbox to use.
	Tier struct{ Value string }
	// Network is the one that guests get.
	Network struct{ Value model.Network }
	// Device is the name of one of model.Devices.
	Device struct{ Value string }
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) (err error) {
	m.Value, err = model.ParseLend(strings.ToLower(string(text)))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *CPUs) UnmarshalText(text []byte) (err error) {
	c.Value, err = model.ParseCPUs(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) (err error) {
	s.Value, err = model.ParseMemory(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mount) UnmarshalText(text []byte) (err error) {
	m.Value, err = model.ParseMount(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Value, err = model.ParseDuration(string(text))
	d.Set = true
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Tier) UnmarshalText(text []byte) error {
	if t.Value = string(text); t.Value != "system" && t.Value != "user" && t.Value != "basic" {
		return fmt.Errorf("%q is not a sandbox tier; choose system, user or basic", text)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "private", "true":
		n.Value = model.PrivateNetwork
	case "host":
		n.Value = model.HostNetwork
	case "none", "false":
		n.Value = model.NoNetwork
	default:
		return fmt.Errorf("%q is not a network for guests; choose private, host or none", text)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Device) UnmarshalText(text []byte) error {
	for _, known := range model.Devices {
		if strings.EqualFold(string(text), known.Name) {
			d.Value = known.Name
			return nil
		}
	}
	return fmt.Errorf("%q is not a device that can be lent; choose infiniband, kvm or rocm", text)
}

// Or returns the duration, if it was given.
func (d Duration) Or(otherwise time.Duration) time.Duration {
	if d.Set {
		return d.Value
	}
	return otherwise
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Count) UnmarshalText(text []byte) (err error) {
	if c.Value, err = strconv.Atoi(string(text)); err != nil || c.Value < 0 || c.Value > 1<<22 {
		return fmt.Errorf("%q is not a count; give a whole number from 0 to %d", text, 1<<22)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Amount) UnmarshalText(text []byte) (err error) {
	if a.Value, err = model.ParseBytes(string(text)); err != nil || a.Value > 0 {
		a.Value, err = model.ParseMemory(string(text))
	}
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	if r.Value, err = model.ParseBytes(strings.TrimSuffix(string(text), "/s")); err == nil && r.Value < model.KiB {
		return fmt.Errorf("%q is only %s a second; give at least 1K, with its unit, as in 10M", text, r.Value)
	}
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *CPUBound) UnmarshalText(text []byte) (err error) {
	if b.Value, err = strconv.ParseFloat(string(text), 64); err != nil || !(b.Value >= 0 && b.Value <= 1) {
		return fmt.Errorf("%q is not a share of a core; give a number from %g to 1, as in 0.01", text, manager.Least.CPU)
	} else if b.Value < manager.Least.CPU {
		return fmt.Errorf("%s of a core is less than membership needs; the least that works is %g", text, manager.Least.CPU)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *NetworkBound) UnmarshalText(text []byte) (err error) {
	if b.Value, err = model.ParseBytes(strings.TrimSuffix(string(text), "/s")); err == nil && b.Value < manager.Least.Network {
		return fmt.Errorf("%s a second is less than membership needs; the least that works is \"%dK\"", b.Value, manager.Least.Network/model.KiB)
	}
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Cluster) UnmarshalText(text []byte) error {
	if c.Value = path.Clean("/" + strings.TrimSpace(string(text))); len(text) == 0 || strings.ContainsAny(c.Value, " ,*") {
		return fmt.Errorf(`%q names no cluster; write a path like "/uni/cs"`, text)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hours) UnmarshalText(text []byte) (err error) {
	h.Value, err = hours.Parse(string(text))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Condition) UnmarshalText(text []byte) (err error) {
	if c.Value, err = rule.Condition(string(text)); err != nil {
		return fmt.Errorf("in the expression, %w", err)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Number) UnmarshalText(text []byte) (err error) {
	if n.Value, err = rule.Number(string(text)); err != nil {
		return fmt.Errorf("in the expression, %w", err)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Send) UnmarshalText(text []byte) (err error) {
	s.Value, err = policy.ParseSend(strings.ToLower(string(text)))
	return err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (u *RealUser) UnmarshalText(text []byte) error {
	at := strings.LastIndexByte(string(text), '@')
	if at < 1 || at == len(text)-1 || text[0] == '-' {
		return fmt.Errorf("%q names no user; write NAME@OWNER, as `lull guests` shows it, or NAME@* to trust every node", text)
	}
	if u.Value = (model.User{Name: string(text[:at]), Owner: string(text[at+1:])}); u.Value.Name == "root" {
		return errors.New("a guest never runs as root; take it off the list")
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Program) UnmarshalText(text []byte) error {
	if p.Value = strings.TrimSpace(string(text[strings.LastIndexByte(string(text), '/')+1:])); p.Value == "" {
		return fmt.Errorf("%q names no program; write one like \"blender\"", text)
	}
	return nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Standbys) UnmarshalText(text []byte) (err error) {
	if s.Value, err = strconv.Atoi(string(text)); err != nil || s.Value < 0 || s.Value > standby.Most {
		return fmt.Errorf("%q is not a number of standbys; give 0, 1 or 2", text)
	}
	return nil
}
