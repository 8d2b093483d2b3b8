//go:build linux

package test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

var absence = flag.Duration("absence", 25*time.Second, "how long runs are left without their home or their network; the default outlasts a lease and a connection")

func TestARunRidesOutAnAbsence(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"network", "sleep"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			l := newLAN(t)
			ada, hosts := l.pool(1)
			away, back := func() { l.cut(ada) }, func() { l.mend(ada) }
			if pid := ada.pid(); fault == "sleep" {
				away, back = func() { must(t, syscall.Kill(pid, syscall.SIGSTOP)) }, func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) }
			}
			ada.write("late", "read late\n")
			command := ada.lullCommand("run", "-v", "-c", "cat; cat late >>result")
			input, err := command.StdinPipe()
			must(t, err)
			run, half := launch(t, command), noise(12<<20)
			_, err = io.WriteString(input, "begun\n")
			must(t, err)
			run.await("begun")
			given := ada.start("run", "-c", "echo up; sleep 600").await("up")
			go func() {
				defer input.Close()
				_, _ = io.WriteString(input, half+half) // the comparison shows a failure
			}()
			eventually(t, "the data is on its way", func() bool { return len(run.stdout.String()) > 1000 })

			away()
			began := time.Now()
			if fault == "network" {
				run.await("h1 is out of touch")
				given.signal(syscall.SIGINT)
				contains(t, given.wait().exits(130).stderr, "given up")
			}
			time.Sleep(*absence - time.Since(began)) // the fault's length
			back()
			if fault == "sleep" {
				given.signal(syscall.SIGINT)
			}
			equal(t, "what came back", sha256.Sum256([]byte(run.wait().exits(0).stdout)), sha256.Sum256([]byte("begun\n"+half+half)))
			equal(t, "its file", ada.read("result"), "read late\n")
			ada.leftNothing(hosts...)
		})
	}
}

func TestRunsAreInTheHistory(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.run("-c", "awk 'BEGIN { while (i++ < 50000); }'; exit 3").exits(3)
	live := ada.start("run", "-c", "echo $LULL_JOB up; sleep 600").await("up")
	id := strings.Fields(live.stdout.String())[0]
	listed := decode[[]jobStatus](ada.lull("jobs", "--json"))
	equal(t, "the list", fmt.Sprint(len(listed), listed[0].State, listed[1].State, listed[1].ID), fmt.Sprint(2, "failed", "running", id))
	if task := ada.tasks(listed[0].ID)[0]; task.Node != "bob" || *task.ExitCode != 3 || task.CPU == 0 || task.PeakMemory == 0 {
		t.Errorf("the run that ended: %+v", task)
	}
	equal(t, "inside the other", ada.lull("exec", id[:6], "printenv", "LULL_JOB").ok(), id)
	ada.lull("logs", id).fails(1, "is not kept")
	ada.lull("retry", listed[0].ID).fails(1, "run the command again")
	ada.lull("hold", id).fails(1, "lull run")
	ada.lull("rm", id).fails(1, "hasn't ended")
	ada.lull("cancel", id).ok()
	contains(t, live.wait().exits(125).stderr, "lull cancel")

	for range 11 {
		ada.run("true").ok()
	}
	ada.lull("down").ok()
	ada.up()
	equal(t, "the one that was cancelled", ada.status(id).State+" on "+ada.tasks(id)[0].Node, "cancelled on bob")
	equal(t, "runs in the table", strings.Count(ada.lull("jobs").ok(), "(run)"), 10)
	ada.lull("rm", id).ok()
	equal(t, "with --all", strings.Count(ada.lull("jobs", "--all").ok(), "(run)"), 12)
}

func TestARunsPort(t *testing.T) {
	t.Parallel()
	python := needProgram(t, "python3")
	ada := newNode(t, "ada").up(dedicated...)
	newNode(t, "bob").join(ada)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	ada.run("--port", port, "true").fails(125, "address already in use", "--port")
	ada.run("--port", "http", "true").fails(125, "give a port")
	must(t, taken.Close())

	const server = "import socket, os, sys\nc = socket.create_server(('127.0.0.1', int(sys.argv[1]))).accept()[0]\nc.send(c.recv(9) + os.environ['LULL_NODE'].encode())"
	for host, inside := range map[string]string{"ada": port, "bob": "8888"} {
		run := ada.start("run", "--on", host, "--port", port+":"+inside, python, "-c", server, inside)
		var conn net.Conn
		eventually(t, "the port is open", func() bool { conn, err = net.Dial("tcp", "127.0.0.1:"+port); return err == nil })
		_, err = io.WriteString(conn, "hello ")
		must(t, err)
		reply, _ := io.ReadAll(conn)
		conn.Close()
		equal(t, "the reply", string(reply), "hello "+host)
		run.wait().ok()
	}
}

func TestAPipelineWithLocalStagesInAFullPool(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "bob").join(ada, "--cpus", "1")
	// Each run has more to write than pipes and buffers hold, so none can end before the next has started.
	equal(t, "bytes", ada.sh("lull run head -c 40M /dev/zero | cat | (tr '\\0' x | cat) | lull run cat | cat | lull run wc -c").ok(), fmt.Sprint(40<<20))
	equal(t, "side by side", ada.sh("bash -c 'paste <(lull run seq 3000000) <(lull run seq 3000000) | tail -n 1'").ok(), "3000000\t3000000")
	equal(t, "in a loop", ada.sh("lull run seq 3000000 | { read x; lull run echo $x </dev/null; cat >/dev/null; }").ok(), "1")
}
