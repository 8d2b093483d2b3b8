//go:build linux

package lull_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestDial(t *testing.T) {
	ctx, dir := begin(t)
	const server = `import os, socket
for conn, _ in iter(socket.create_server((os.environ["HOST"], int(os.environ["PORT"]))).accept, None):
    with conn: conn.sendall(conn.makefile("rb").read().upper())`
	for name, program := range map[string]string{"/api/shout": server, "/api/broken": "1/0"} {
		add := exec.Command(binary(), "service", "add", name, "--fact", "is="+name, "--cpus", "64-1", "--", "/usr/bin/python3", "-c", program)
		add.Dir, add.Env = dir, []string{"LULL_DIR=" + state("ada")}
		_, err := output(add)
		must(t, err)
		t.Cleanup(func() { _, _ = command(state("ada"), "service", "rm", name) }) // its node goes down soon anyway
	}
	found, err := pool.Find(ctx, "/", map[string]string{"is": "/api/shout"})
	must(t, err)
	if len(found) != 1 || found[0].State != "asleep" || !found[0].Allowed {
		t.Fatalf("found %+v", found)
	}

	dialling, cancel := context.WithCancel(ctx)
	conn, err := pool.Dial(dialling, found[0].Name, "size=small")
	cancel()
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "hello")
	must(t, err)
	must(t, conn.CloseWrite())
	answer, err := io.ReadAll(conn)
	must(t, err)
	equal(t, "answer", string(answer), "HELLO")
	equal(t, "wanted", conn.Wanted.CPUs, 64)

	name, err := pool.Resolve(ctx, "/api/shout")
	must(t, err)
	if name.Node != conn.Node || name.Granted != conn.Granted || name.Granted.CPUs < 1 || name.Address != "" {
		t.Errorf("it resolves to %+v, after %+v", name, conn)
	}
	_, err = pool.Dial(ctx, "/api/broken")
	refused(t, err, "ZeroDivisionError")
	_, err = pool.Dial(ctx, "/api/shuot")
	refused(t, err, "/api/shout")
	_, err = pool.Dial(dialling, "/api/shout")
	refused(t, err, "canceled")
}

// A call that is given up must neither leak its socket nor close it while it is being sent,
// which the race detector would report.
func TestDialGivenUp(t *testing.T) {
	ctx, _ := begin(t)
	open := func() int {
		fds, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(fds)
	}
	before := open()
	for i := range 300 {
		dialling, cancel := context.WithTimeout(ctx, time.Duration(i)*5*time.Microsecond)
		_, err := pool.Dial(dialling, "/api/absent")
		cancel()
		if err == nil {
			t.Fatal("connected to a service that doesn't exist")
		}
	}
	if !soon(func() bool { return open() <= before }) {
		t.Errorf("%d descriptors are open, after %d", open(), before)
	}
}
