package sensor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A Mac takes no guests, so it has none of the sensors that guard an owner.
func notOnMac(what string) error {
	return fmt.Errorf("read %s on macOS: %w", what, errors.ErrUnsupported)
}

// TerminalIdle is not supported.
func TerminalIdle() (time.Duration, error) { return 0, notOnMac("the terminals") }

// Logind stands for what macOS lacks.
type Logind struct{}

// Desktop returns ErrNoLogind.
func (*Logind) Desktop(context.Context) (Desktop, error) { return Desktop{}, ErrNoLogind }

// Close does nothing.
func (*Logind) Close() {}

// HasDisplay is true of any Mac.
func HasDisplay() bool { return true }

// Remote knows of no remote login.
func Remote(context.Context, int) bool { return false }

// Battery is not supported.
func Battery() (discharging bool, err error) { return false, notOnMac("the battery") }

// Programs would look for running programs.
type Programs struct{}

// Running is not supported.
func (*Programs) Running([]string, func(pid int) bool) (name string, err error) {
	return "", notOnMac("the running programs")
}

// GPUs returns none, since macOS has no nvidia-smi.
func GPUs(context.Context, func(pid int) bool) ([]GPU, error) { return nil, nil }

// LoadAverages is not supported.
func LoadAverages() ([3]float64, error) { return [3]float64{}, notOnMac("the load averages") }

// ReadFacts describes this machine, but for its CPU's features.
func ReadFacts() Facts {
	f := Facts{OS: "macos"}
	f.OSVersion, _ = unix.Sysctl("kern.osproductversion")
	f.Kernel, _ = unix.Sysctl("kern.osrelease")
	f.CPU, _ = unix.Sysctl("machdep.cpu.brand_string")
	return f
}

// AwaitsDisk knows of no such program.
func AwaitsDisk(func(pid int) bool) bool { return false }

// HasBattery is not supported.
func HasBattery() bool { return false }

// WatchSleep is not supported.
func WatchSleep(context.Context, string, func(), func()) error { return notOnMac("sleep") }
