//go:build linux

package test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func sorted(text string) string {
	return strings.Join(slices.Sorted(slices.Values(strings.Split(text, "\n"))), "|")
}

// sum has the other ranks send their numbers to the first, over the network.
const sum = `#!/usr/bin/python3
import os, socket, time
rank, size = int(os.environ["LULL_RANK"]), int(os.environ["LULL_SIZE"])
host, port = os.environ["LULL_FIRST"].split(":")
if rank == 0:
    server = socket.create_server(("", int(os.environ["LULL_PORT"])))
    print("sum", sum(int(server.accept()[0].recv(9)) for _ in range(size - 1)), input())
while rank:
    try:
        socket.create_connection((host, port)).send(b"%d" % rank)
        break
    except ConnectionRefusedError:
        time.sleep(0.02)
open(f"rank{rank}", "w").write(os.environ["LULL_NODE"])
`

func TestGangs(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	ada, hosts := newLAN(t).pool(3)
	const stay = "echo up$LULL_RANK; exec sleep 1000"
	started := func(ada *node) *process {
		return ada.start("run", "--nodes", "3", "-c", stay).await("up0").await("up1").await("up2")
	}

	t.Run("ranks find each other", func(t *testing.T) {
		ada := ada.in(t)
		ada.write("sum", sum)
		equal(t, "output", ada.sh("echo input | lull run --nodes 3 ./sum").ok(), "sum 3 input")
		equal(t, "hosts", sorted(ada.sh("for r in 0 1 2; do cat rank$r; echo; done").ok()), "h1|h2|h3")
	})
	t.Run("lines stay whole", func(t *testing.T) {
		out := ada.in(t).run("--nodes", "3", "-c", `yes "$LULL_NODE $LULL_NODE $LULL_NODE" | head -n 100000`).ok()
		equal(t, "lines", strings.Count(out+"\n", "h1 h1 h1\n")+strings.Count(out+"\n", "h2 h2 h2\n")+strings.Count(out+"\n", "h3 h3 h3\n"), 300_000)
	})
	t.Run("refusals", func(t *testing.T) {
		ada := ada.in(t)
		ada.run("--nodes", "4", "true").fails(125, "needs 4 hosts", "only 3")
		ada.run("--nodes", "2", "no-such-program").fails(127, "not found")
		never := ada.lull("submit", "--nodes", "4", "true")
		contains(t, never.stderr, "only 3 could ever")
		ada.lull("cancel", never.ok()).ok()
		ada.run("--mpi", "mpich", "./program").fails(125, "--mpi=mpich")
		ada.run("--nodes", "0", "true").fails(125, "from 1 to 1024")
		ada.run("--nodes", "2", "--tasks-per-node", "3", "true").fails(125, "at most 2 CPUs, not 3")
		ada.lull("submit", "--nodes", "2", "--array", "1-2", "true").fails(1, "--array")
		ada.lull("submit", "--nodes", "2", "--elastic", "1-2", "true").fails(2, "not both")
		ada.lull("submit", "--elastic", "3-2", "true").fails(2, "2-8")
		ada.lull("submit", "--elastic", "1-2", "--speedup", "fast", "true").fails(2, "95%")
	})
	t.Run("all or none", func(t *testing.T) {
		ada := ada.in(t)
		blocker := ada.start("run", "--on", "h2", "--cpus", "2", "-c", "echo in; cat").await("in")
		gang := ada.start("run", "--nodes", "3", "echo", "ran").await("needs 3 hosts at once, and has reserved them")
		equal(t, "output so far", gang.stdout.String(), "")
		blocker.finish().ok()
		equal(t, "output", gang.wait().ok(), "ran\nran\nran")
	})
	t.Run("rivals take turns", func(t *testing.T) {
		ada := ada.in(t)
		var gangs []*process
		for _, from := range []*node{ada, hosts[0].in(t), hosts[1].in(t), ada} {
			gangs = append(gangs, from.start("run", "--nodes", "3", "--cpus", "2", "echo", "ran"))
		}
		for _, gang := range gangs {
			equal(t, "output", gang.wait().ok(), "ran\nran\nran")
		}
	})
	t.Run("a batch retries as one", func(t *testing.T) {
		ada := ada.in(t)
		job := ada.submit("--nodes", "3", "--retries", "1", "-c", `echo $LULL_ATTEMPT | tee out$LULL_RANK; case $LULL_ATTEMPT$LULL_RANK in 11) exit 9;; 12) sleep 1000;; esac`)
		ada.lull("wait", job).ok()
		equal(t, "logs", ada.logs(job), "2\n2\n2\n")
		equal(t, "files", ada.sh("cat out*").ok(), "2\n2\n2")

		job = ada.submit("--nodes", "2", "-c", `test $LULL_RANK = 0`)
		ada.lull("wait", job).exits(1)
		equal(t, "counts", ada.status(job).Counts, counts{Failed: 2})
		contains(t, ada.tasks(job)[0].Reason, "its gang ended with task 1")
		ada.lull("retry", job).ok()
		ada.lull("wait", job).exits(1)
		equal(t, "attempts", ada.tasks(job)[0].Attempts, ada.tasks(job)[1].Attempts)
	})
	t.Run("a batch is evicted as one", func(t *testing.T) {
		ada := ada.in(t)
		job := ada.submit("--nodes", "3", "-c", `echo try$LULL_ATTEMPT; test $LULL_ATTEMPT = 2 || sleep 1000`)
		eventually(t, "all have started", func() bool { return strings.Count(ada.logs(job), "try1") == 3 })
		hosts[1].lull("evict").ok()
		ada.lull("wait", job).ok()
		equal(t, "logs", ada.logs(job), "try2\ntry2\ntry2\n")
	})
	t.Run("a rank is killed", func(t *testing.T) {
		ada := ada.in(t)
		gang := started(ada)
		must(t, unix.Kill(ada.guests()[1], unix.SIGKILL))
		gang.wait().fails(137, "the gang was stopped", "137")
		ada.leftNothing(hosts...)
	})
	t.Run("a signal reaches all", func(t *testing.T) {
		gang := ada.in(t).start("run", "--nodes", "3", "-c", `trap 'echo got; exit 0' USR1; echo up$LULL_RANK; sleep 1000 & wait`).await("up0").await("up1").await("up2")
		gang.signal(unix.SIGUSR1)
		equal(t, "handlers", strings.Count(gang.wait().ok(), "got"), 3)
	})
	t.Run("the client is killed", func(t *testing.T) {
		ada := ada.in(t)
		started(ada).signal(unix.SIGKILL)
		ada.leftNothing(hosts...)
	})
	t.Run("a host is killed", func(t *testing.T) {
		ada := ada.in(t)
		gang := started(ada)
		hosts[2].kill()
		gang.wait().fails(125, "h3")
		ada.leftNothing(hosts[:2]...)
	})
}

func TestExclusiveTasks(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "h1", "h2", "h3")
	before := ada.start("run", "--on", "h1", "-c", "echo in; cat").await("in")
	alone := ada.start("run", "--on", "h1", "--exclusive", "-c", "echo alone; cat").await("has other tasks")
	before.finish().ok()
	alone.await("alone")
	after := ada.start("run", "--on", "h1", "--time", "1m", "true").await("is running an exclusive task")
	equal(t, "h1's guests", len(hosts[0].lodgers()), 1)
	alone.finish().ok()
	after.wait().ok()
}
