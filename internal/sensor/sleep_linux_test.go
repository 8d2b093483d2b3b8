package sensor

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
)

// sleeper hands out locks as logind does: the machine may sleep once the other end of each is closed.
type sleeper struct{ locks chan [2]*os.File }

func (s sleeper) Inhibit(what, _, _, mode string) (dbus.UnixFD, *dbus.Error) {
	r, w, err := os.Pipe()
	if err != nil || what != "sleep:shutdown" || mode != "delay" {
		return 0, dbus.NewError("org.freedesktop.DBus.Error.InvalidArgs", nil)
	}
	s.locks <- [2]*os.File{r, w}
	return dbus.UnixFD(w.Fd()), nil
}

func TestSleepWaitsForItsWatcher(t *testing.T) {
	startBus(t, shortDir(t))
	conn, err := dbus.ConnectSystemBus()
	check(t, err)
	defer conn.Close()
	logind := sleeper{make(chan [2]*os.File, 4)}
	check(t, conn.Export(logind, logindPath, managerInterface))
	_, err = conn.RequestName(logindName, 0)
	check(t, err)
	calls := make(chan string)
	tell := func(call string) func() {
		return func() {
			select {
			case calls <- call:
			case <-t.Context().Done():
			}
		}
	}
	go func() { _ = WatchSleep(t.Context(), "to test", tell("before"), tell("after")) }()
	for range 2 {
		lock := <-logind.locks
		check(t, conn.Emit(logindPath, managerInterface+".PrepareForSleep", true))
		if got := <-calls; got != "before" {
			t.Fatal("before sleep it called", got)
		}
		check(t, lock[1].Close())
		check(t, lock[0].SetReadDeadline(time.Now().Add(time.Minute)))
		_, err := io.ReadAll(lock[0])
		check(t, err)
		check(t, conn.Emit(logindPath, managerInterface+".PrepareForSleep", false))
		if got := <-calls; got != "after" {
			t.Fatal("after sleep it called", got)
		}
	}
}
