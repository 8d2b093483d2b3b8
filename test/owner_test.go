//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// guest is an element of `lull guests --json`.
type guest struct {
	Job, User, Home, Program, State, Reason string
	GPUs                                    []string
}

func (n *node) lodgers() []guest {
	n.t.Helper()
	return decode[[]guest](n.lull("guests", "--json"))
}

// hosts waits until the node's guests are in these states.
func (n *node) hosts(states ...string) []guest {
	n.t.Helper()
	var guests []guest
	eventually(n.t, fmt.Sprintf("%s's guests are %q", n.name, states), func() bool {
		guests = n.lodgers()
		return slices.EqualFunc(guests, states, func(g guest, state string) bool { return g.State == state })
	})
	return guests
}

// lends rewrites the [lend] table, and waits until it is in force.
func (n *node) lends(settings string) string {
	n.t.Helper()
	return n.configure("[lend]\n" + settings).lull("policy").ok()
}

// ticks returns the CPU time of this user's tasks, in the kernel's ticks.
func (n *node) ticks() (sum int) {
	for _, pid := range n.guests() {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // it may have ended
		if fields := strings.Fields(string(stat)); len(fields) > 14 {
			user, _ := strconv.Atoi(fields[13])
			system, _ := strconv.Atoi(fields[14])
			sum += user + system
		}
	}
	return sum
}

// spin uses a CPU, for a bounded time, in a session of its own.
const spin = `timeout 100 setsid sh -c 'while :; do :; done'`

func eachTier(t *testing.T, test func(t *testing.T, ada, bob *node)) {
	for _, tier := range []string{"system", "user", "basic"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			ada := newPoolFor(t, tier)
			bob := newNode(t, "bob").configure(fmt.Sprintf("[lend]\nsandbox = %q\n", tier))
			if tier != "system" {
				bob.ordinary()
			}
			if bob.join(ada).nodes()["bob"].Tier != tier {
				lacking(t, "the "+tier+" tier")
			}
			test(t, ada, bob)
		})
	}
}

func TestPause(t *testing.T) {
	t.Parallel()
	eachTier(t, func(t *testing.T, ada, bob *node) {
		job := ada.submit("-c", spin)
		eventually(t, "the guest spins", func() bool { return ada.ticks() > 0 })
		contains(t, bob.lull("pause").exits(0).stderr, "1 guest frozen")
		before := ada.ticks()
		ada.sees(bob, "paused")
		eventually(t, "the home hears why", func() bool { return strings.Contains(ada.lull("why", job).ok(), "bob is paused") })
		contains(t, bob.lull("policy").ok(), "lends nothing now", "has paused it")
		if g := bob.hosts("frozen")[0]; g.Job != job || g.Home != "ada" || g.Program != "sh" {
			t.Errorf("the guest is %+v", g)
		}
		equal(t, "ticks while paused", ada.ticks(), before)

		bob.lull("resume").ok()
		eventually(t, "the guest goes on", func() bool { return ada.ticks() > before })
		equal(t, "attempts", ada.tasks(job)[0].Attempts, 1)

		bob.lull("pause").ok()
		bob.kill()
		eventually(t, "frozen guests die with their daemon", func() bool { return len(ada.guests()) == 0 })
		equal(t, "state after a restart", bob.up().nodes()["bob"].State, "paused")
		bob.lull("pause", "--for", "1s").ok()
		bob.hosts("running")
		contains(t, bob.lull("guests").ok(), job, "LENT TO")
	})
}

func TestWhoMayPause(t *testing.T) {
	t.Parallel()
	needRoot(t)
	root := newNode(t, "bob").up(dedicated...)
	user := root.in(t)
	user.user = newNode(t, "other").ordinary().user
	user.own(user.home)
	user.lull("pause").ok()
	equal(t, "state", root.nodes()["bob"].State, "paused")
	user.lull("resume").ok()
	user.lull("up", "--lend", "never").fails(1, "who alone may change it")

	root.lull("pause").ok()
	user.lull("pause", "--for", "1s").ok()
	user.lull("resume").fails(1, "only an admin")

	// A shell that is a child of sshd, as far as anyone can tell.
	sshd := filepath.Join(tempDir(t), "sshd")
	root.sh("cp /bin/sh " + sshd).ok()
	user.sh(sshd+" -c 'lull evict; exit $?'").fails(1, "console")
}

func TestEvictedRunSaysWhy(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	run, other := ada.start("run", "-v", "-c", "echo here; cat").await("here\n"), ada.submit("--name", "nap", "sleep", "100")
	guests := bob.hosts("running", "running")
	bob.lull("pause").ok()
	run.await("frozen while bob is paused")
	bob.lull("evict", "nonesuch").fails(1, "lull guests")
	bob.lull("evict", guests[0].Job[:5]).ok()
	contains(t, run.wait().exits(125).stderr, "evicted because bob was taken back by its owner")
	equal(t, "who is left", bob.hosts("frozen")[0].Job, other)
	bob.lull("evict", "nap").ok()
	equal(t, "guests", len(bob.lodgers()), 0)
}

func TestConfigIsReloadedAndAWrongOneChangesNothing(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.configure("\ufeff[lend]\r\naccept = 'job.program != \"cat\"'\r\nhours = [\"MON-sun\"]\r\nkeep_cpus = 1\r\n")
	eventually(t, "it is in force unasked", func() bool { return ada.run("cat").code == 125 })
	contains(t, bob.lull("policy").ok(), `job.program != "cat"`, "1 CPU")
	for text, want := range map[string]string{
		"\n[lend]\nhours = ['Mon 9:00-25:00']": "line 3",
		"[lend]\nacept = 'true'":               "did you mean accept",
		"[lend]\n\naccept = 'job.usr == 1'":    "job.user",
		"[lend]\npriority = 'job.user'":        "line 2",
		"[lend]\nhours = 'Sat'":                "a list",
		"[lend]\nmode=idle":                    "need quotes",
		"[lend]\nkeep_memory = 4G":             "need quotes",
		"[lend]\nmode = “idle”":                "curly",
		"keep_cpus = 1":                        "under [lend]",
		"[lend]\nreal_users = ['root@lab']":    "never runs as root",
	} {
		bob.configure(text).lull("policy", "check").fails(1, "config.toml: line", want)
		contains(t, bob.lull("policy").exits(0).stderr, want, "earlier settings stay in force")
	}
	ada.run("cat").fails(125, "bob does not accept this job")
	ada.run("true").ok()

	bob.lull("down").ok()
	contains(t, bob.up().lull("policy").ok(), "lends nothing: its config.toml is wrong")
	bob.lends("accept = 'job.facts.size < 3'")
	ada.sees(bob, "available")
	ada.run("true").fails(125, "accept rule failed")
}

func TestHandingAJobOverBorrowsNoStanding(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.lends(`accept = '"students" not in job.groups'`)
	eve := newNode(t, "eve").up("--lend", "never", "--join", ada.lull("invite", "--group", "students").ok())
	eve.sees(bob, "available")
	eve.run("true").fails(125, "does not accept")
	job := eve.submit("--home", "ada", "true")
	eventually(t, "bob refuses it", func() bool { return strings.Contains(eve.lull("why", job).ok(), "bob does not accept") })
	ada.run("true").ok()
}

func TestHours(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	bob := newNode(t, "bob")
	bob.env = []string{"TZ=UTC"}
	bob.join(ada)
	span := func(from, to time.Duration) string {
		now := time.Now().UTC()
		return fmt.Sprintf("hours = ['%s-%s']", now.Add(from).Format("15:04"), now.Add(to).Format("15:04"))
	}
	contains(t, bob.lends(span(time.Hour, 4*time.Hour)), "outside the hours")
	short, long := ada.submit("--time", "10m", "true"), ada.submit("--time", "2h", "true")
	eventually(t, "they wait", func() bool { return strings.Contains(ada.lull("why", short).ok(), "outside its hours") })
	bob.lends(span(-2*time.Hour, time.Hour))
	ada.lull("wait", short).ok()
	eventually(t, "the long one waits", func() bool { return strings.Contains(ada.lull("why", long).ok(), "before the task's --time") })
	ada.run("--time", "5h", "true").fails(125, "at most 3h at a time")
}

func TestYieldToANamedProgram(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	name := "paint" + strconv.Itoa(os.Getpid()%1000) + filepath.Base(filepath.Dir(bob.home))[:4]
	bob.lends(fmt.Sprintf("yield_to = [%q]", strings.ToUpper(name)))
	for _, n := range []*node{ada, bob} {
		n.sh("cp /bin/sleep " + name).ok()
	}
	ada.submit("./"+name, "100") // a guest of that name is not the owner's
	eventually(t, "the guest runs", func() bool { return len(ada.guests()) == 1 })
	contains(t, bob.doctor("programs"), "none of")
	bob.hosts("running")
	program := launch(t, bob.command("./"+name, "100"))
	bob.hosts("frozen")
	contains(t, bob.lull("policy").ok(), "is running, and yield_to names it")
	program.signal(9)
	bob.hosts("running")
}

func TestIdleMode(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	bob := newNode(t, "bob").configure("[lend]\nidle_after = '1h'\non_battery = true")
	bob.write("tty", "")
	typed := func(ago time.Duration) { must(t, os.Chtimes(bob.path("tty"), time.Now().Add(-ago), time.Time{})) }
	bob.env = []string{"LULL_TERMINALS=" + bob.path("tty"), "DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + bob.path("none")}
	bob.join(ada, "--lend", "idle")
	if !strings.Contains(bob.doctor("desktop"), "no display server") {
		t.Skip("this machine has a display")
	}
	contains(t, bob.lull("policy").ok(), "idle mode waits for 1h")
	// Its own job, so that the load of the tests makes no difference.
	job := bob.submit("--only", "sleep", "100")
	eventually(t, "it waits", func() bool { return strings.Contains(bob.lull("why", job).ok(), "bob is in use by its owner") })
	typed(2 * time.Hour)
	contains(t, bob.doctor("terminals"), "2h")
	bob.hosts("running")
	typed(0)
	bob.hosts("frozen")
}

func TestGuestsGetWhatTheOwnerAllows(t *testing.T) {
	t.Parallel()
	needRoot(t)
	ada, bob := newPair(t)
	ada = ada.in(t)
	ada.user = newNode(t, "other").ordinary().user
	ada.own(ada.home)
	if uid := ada.run("id", "-u").ok(); uid == strconv.Itoa(nobody) {
		t.Error("a guest has its real uid unasked")
	}
	bob.lends("network = false\nreal_users = ['nobody@*']")
	equal(t, "uid", ada.run("id", "-u").ok(), strconv.Itoa(nobody))
	ada.run("bash", "-c", "</dev/tcp/"+strings.Replace(bob.listen, ":", "/", 1)).exits(1)

	bob.lends("cache_size = '2M'\ntransfer_rate = '1M'")
	ada.sh("head -c 3M /dev/urandom >big").ok()
	ada.run("--only", "cksum", "big").fails(125, "has no room for the files")
	bob.lends("transfer_rate = '1K'")
	ada.sh("head -c 1M /dev/urandom >small; head -c 500K /dev/urandom >other").ok()
	copied, read := ada.start("run", "--only", "cksum", "small"), ada.start("run", "--system", "host", "-c", "echo begun; cksum other").await("begun")
	eventually(t, "the copy is under way", func() bool { return strings.Contains(bob.lull("guests").stdout, "staging") })
	equal(t, "the reading has ended", read.ended(), false)
	contains(t, bob.lends("transfer_rate = '1G'"), "1 GiB a second")
	copied.wait().ok()
	read.wait().ok()
	bob.hosts()
}

func TestHogsAreContained(t *testing.T) {
	t.Parallel()
	// Each has a cap of its own, far above the limit that should stop it.
	hog := func(mib int) []string {
		return []string{needProgram(t, "python3"), "-c", fmt.Sprintf(
			"import time\nheld = []\nfor _ in range(%d // 8):\n held.append(b'x' * (8 << 20)); time.sleep(0.01)\ntime.sleep(1)\nprint('survived')", mib)}
	}
	eachTier(t, func(t *testing.T, ada, bob *node) {
		tier := fmt.Sprintf("sandbox = %q\n", bob.nodes()["bob"].Tier)
		ada.run(append([]string{"--only", "--memory", "64M"}, hog(800)...)...).fails(137, "ran out of memory", "peak", "64 MiB")

		bob.lends(tier + "memory = '200M'\npids = 40\nscratch = '20M'")
		job := ada.submit(hog(800)...)
		ada.lull("wait", job).exits(1)
		if task := ada.tasks(job)[0]; task.Attempts != 2 || task.Ending != "out of memory" || task.PeakMemory < 150<<20 {
			t.Errorf("a hog that named no size: %+v", task)
		}

		bomb := ada.run("--time", "60s", needProgram(t, "python3"), "-c", `
import os, time
for n in range(400):
    try:
        if os.fork() == 0: time.sleep(30); os._exit(0)
    except OSError: raise SystemExit(3)
    time.sleep(0.005)
time.sleep(30)`)
		if bomb.code != 3 && bomb.code != 137 {
			t.Errorf("the fork bomb: %+v", bomb)
		}
		ada.run("--only", "-c", "for i in $(seq 100); do head -c 2M /dev/zero >>fill; sleep 0.05; done; sleep 30").fails(125, "its host allows 20 MiB")
		equal(t, "afterwards", ada.run("echo", "well").ok(), "well")
		equal(t, "processes left", len(ada.guests()), 0)
	})
}

func TestPriorityDisplaces(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.lends(`priority = 'job.owner == "prof" ? 10 : 0'`)
	prof := newNode(t, "cy").up("--lend", "never", "--join", ada.lull("invite", "--owner", "prof").ok())
	low := ada.submit("--array", "1-2", "sleep", "100")
	bob.hosts("running", "running")
	prof.sees(bob, "available", "busy")
	prof.run("true").ok()
	eventually(t, "the displaced task starts again", func() bool {
		tasks := ada.tasks(low)
		return tasks[0].Attempts+tasks[1].Attempts == 3 && ada.status(low).Counts.Running == 2
	})
	bob.lull("down").ok()
	contains(t, bob.up().lull("guests", "--lent").ok(), "@prof")
}

// fakeSMI answers as nvidia-smi does for two cards, with the processes that a file lists.
const fakeSMI = `#!/bin/sh
case "$1" in
--query-gpu=*)
	echo "0, GPU-aaaa, 00000000:3B:00.0, 24564, 0, 0, [N/A], NVIDIA GeForce RTX 4090"
	echo "1, GPU-bbbb, 00000000:5E:00.0, 24564, 0, 0, [N/A], NVIDIA GeForce RTX 4090" ;;
--query-compute-apps=*) cat "$(dirname "$0")/apps" ;;
esac
`

func TestGPUs(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	bob := newNode(t, "bob")
	bob.write("nvidia-smi", fakeSMI)
	bob.write("apps", "")
	bob.env = []string{"PATH=" + bob.work + ":" + systemPath}
	bob.join(ada)
	eventually(t, "ada sees the GPUs", func() bool {
		return strings.Contains(ada.lull("nodes").ok(), "2/2  ") && strings.Contains(bob.doctor("gpu"), "GPU-bbbb")
	})
	const show = "echo ${CUDA_VISIBLE_DEVICES-unset}."
	equal(t, "without --gpus", ada.run("--env", "CUDA_VISIBLE_DEVICES=0", "-c", show).ok(), ".")
	equal(t, "with both", ada.run("--gpus", "2", "-c", show+" $LULL_GPUS").ok(), "0,1. GPU-aaaa,GPU-bbbb")
	equal(t, "a rank's", sorted(ada.run("--tasks-per-node", "2", "--gpus", "1", "-c", show+" $LULL_GPUS").ok()), "0. GPU-aaaa|1. GPU-bbbb")
	ada.batch("-f", ada.sbatch("#SBATCH -n 2\n#SBATCH --gres=gpu:2\nsrun --gpus-per-task=1 -o steps sh -c '"+show+" $LULL_GPUS'"))
	equal(t, "a step's task's", sorted(strings.TrimSpace(ada.read("steps"))), "0. GPU-aaaa|1. GPU-bbbb")
	whole := ada.batch("--exclusive", "-n1", "--cpus", "1", "--wrap", "echo $SLURM_GPUS_ON_NODE $SLURM_CPUS_ON_NODE $SLURM_NTASKS; "+show)
	equal(t, "an exclusive script's", ada.logs(whole), "2 2 1\n0,1.\n")
	equal(t, "its CPUs in sacct", ada.lull("slurm", "sacct", "-XnP", "-o", "AllocCPUS,ReqCPUS", "-j", whole).ok(), "2|1")
	ada.run("--gpus", "3", "true").fails(125, "lends 2 GPUs, not 3")

	job := ada.submit("--gpus", "1", "--array", "1-2", "sleep", "100")
	bob.hosts("running", "running")
	// Written in place, the script would be empty for a moment, which reads as no GPUs.
	install := func(script string) {
		bob.write("next", script)
		must(t, os.Rename(bob.path("next"), bob.path("nvidia-smi")))
	}
	install("#!/bin/sh\nexit 255")
	eventually(t, "the failure is seen", func() bool { return strings.Contains(bob.doctor("gpu"), "counts as busy") })
	install(fakeSMI)
	bob.write("apps", fmt.Sprintf("GPU-aaaa, %d, 900, blender\n", os.Getpid()))
	equal(t, "the GPU that is still lent", bob.hosts("running")[0].GPUs[0], "GPU-bbbb")
	bob.write("apps", "")
	bob.hosts("running", "running")
	tasks := ada.tasks(job)
	equal(t, "the untouched task's attempts", min(tasks[0].Attempts, tasks[1].Attempts), 1)
}
