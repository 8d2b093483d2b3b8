package sensor

import (
	"context"
	"path/filepath"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

// HasBattery reports whether the machine is a laptop.
func HasBattery() bool {
	found, _ := filepath.Glob("/sys/class/power_supply/BAT*") // the pattern is good
	return len(found) > 0
}

// WatchSleep calls before when the machine is about to sleep or shut down, and after when it has woken, until ctx ends.
// logind waits for before, by default for up to 5 s. It fails where there is no logind.
func WatchSleep(ctx context.Context, why string, before, after func()) error {
	conn, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer conn.Close()
	signals := make(chan *dbus.Signal, 16)
	conn.Signal(signals)
	for _, member := range []string{"PrepareForSleep", "PrepareForShutdown"} {
		if err := conn.AddMatchSignal(dbus.WithMatchSender(logindName), dbus.WithMatchInterface(managerInterface), dbus.WithMatchMember(member)); err != nil {
			return err
		}
	}
	await := func(want bool) {
		for s := range signals {
			if s.Path == logindPath && len(s.Body) == 1 && s.Body[0] == want {
				return
			}
		}
	}
	for ctx.Err() == nil {
		var lock dbus.UnixFD
		if err := conn.Object(logindName, logindPath).Call(managerInterface+".Inhibit", 0, "sleep:shutdown", "Lull", why, "delay").Store(&lock); err != nil {
			return err
		}
		unix.CloseOnExec(int(lock))
		if await(true); conn.Connected() {
			before()
		}
		unix.Close(int(lock))
		await(false)
		after()
	}
	return nil
}
