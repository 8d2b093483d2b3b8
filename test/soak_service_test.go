//go:build linux

package test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// soakServiceScript adds one to the count in its state for each caller, and answers with its own name and the count.
const soakServiceScript = `#!/usr/bin/python3 -S
import os, socket, time
me = os.urandom(8).hex()
witness = socket.create_connection(("127.0.0.1", 7000))
def say(*words):
    witness.sendall(" ".join(map(str, (time.time_ns() // 1000,) + words)).encode() + b"\n")
with open("data/count") as state:
    writer, count = state.read().split()
count = int(count)
say("start", me, os.environ["LULL_SERVICE"], 0, writer, count)
server = socket.create_server((os.environ["HOST"], int(os.environ["PORT"])))
server.settimeout(0.25)
while True:
    say("alive")
    try:
        with server.accept()[0] as caller:
            caller.settimeout(5)
            if not caller.recv(1):
                continue
            say("writing", count + 1)
            with open("data/new", "w") as state:
                print(me, count + 1, file=state)
            os.rename("data/new", "data/count")
            count += 1
            say("wrote", count)
            caller.sendall(f"{me} {count}\n".encode())
    except OSError:
        pass
`

// keepCalling adds the service, and calls it from one node after another. Between them it moves it, stops it or lets
// it fall asleep. Once the faults are over and a call is answered, it removes it.
func (w *soakWorld) keepCalling(random *rand.Rand) {
	home := w.homes[1]
	owner := w.userAt(home, "service", home.name)
	owner.write("serve", soakServiceScript)
	owner.write("data/count", "none 0\n")
	owner.addService(soakServiceName, "--home", w.server.Load().name, "--state", "data", "--save-every", "3s", "--idle", "2s", "./serve")
	s := &w.history.service
	s.homes = []string{w.server.Load().name}
	for round, well := 0, false; !well && !isClosed(w.overdue); round++ {
		calm, answered := isClosed(w.calm), len(s.answers)
		w.userAt(w.homes[random.IntN(len(w.homes))], fmt.Sprint("caller-", round), home.name).call(s, 5+random.IntN(20))
		well = calm && len(s.answers) > answered
		owner.awaitDaemon()
		var named struct{ Home string }
		if r := owner.await(launch(w.t, owner.lullCommand("resolve", "--json", soakServiceName))); json.Unmarshal([]byte(r.stdout), &named) == nil && named.Home != s.homes[len(s.homes)-1] {
			s.homes = append(s.homes, named.Home)
		}
		switch verb := []string{"move", "stop", ""}[random.IntN(3)]; verb {
		case "":
			time.Sleep(3 * time.Second)
		default: // which may rightly fail, as when no other host has room
			owner.await(launch(w.t, owner.lullCommand("service", verb, soakServiceName)))
		}
	}
	if _, s.removed = owner.try("service", "rm", soakServiceName); s.removed {
		_, err := fmt.Sscan(owner.read("data/count"), &s.final.writer, &s.final.count)
		must(w.t, err)
	}
}

func (u soakUser) call(s *soakService, calls int) {
	u.awaitDaemon()
	door := launch(u.t, u.lullCommand("connect", soakServiceName))
	eventually(u.t, "`lull connect` listens or gives up", func() bool { return door.ended() || strings.HasSuffix(door.stdout.String(), "\n") })
	for range calls {
		answer, err := u.callOnce(strings.TrimSpace(door.stdout.String()))
		if err != nil {
			s.failures = append(s.failures, door.stderr.String())
			u.world.note("  on %s, a call failed: %v: %s", u.name, err, strings.TrimSpace(door.stderr.String()))
			time.Sleep(time.Second)
			break
		}
		s.answers = append(s.answers, answer)
		time.Sleep(300 * time.Millisecond)
	}
	_ = door.command.Process.Signal(unix.SIGTERM) // it may have ended
	door.wait()
}

func (u soakUser) callOnce(address string) (answer soakState, err error) {
	var conn net.Conn
	if err := inNetworkOf(u.node, func() (err error) { conn, err = net.Dial("tcp", address); return err }); err != nil {
		return answer, err
	}
	defer conn.Close()
	must(u.t, conn.SetDeadline(time.Now().Add(patience)))
	if _, err := fmt.Fprint(conn, "+"); err != nil {
		return answer, err
	}
	_, err = fmt.Fscanln(conn, &answer.writer, &answer.count)
	return answer, err
}
