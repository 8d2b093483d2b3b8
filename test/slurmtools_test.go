//go:build linux

package test

import "testing"

// withSlurmTools gives a site the Python tools at /opt/venv, where no host has them.
func (s *site) withSlurmTools(t *testing.T) *site {
	t.Helper()
	launch(t, s.command("/bin/sh", "-ec", `mkdir /opt/venv; mount --bind "$0" /opt/venv`, needPythonTools(t))).wait().ok()
	return s
}

// slurmUser returns a new user, who is in ~/project and has Slurm's commands first on PATH.
func (s *site) slurmUser(t *testing.T) *node {
	t.Helper()
	ada := s.login(t)
	equal(t, "what install says", ada.sh("mkdir project; lull slurm install bin").exits(0).stderr, "")
	ada.work, ada.wrap = ada.path("project"), append(ada.wrap, "env", "-C", "project")
	return ada
}

const submititProgram = `
import os, subprocess, time, submitit

def add(a, b):
    return a + b, os.environ["LULL_NODE"]

def fail():
    raise ValueError("no such seed")

class Counter(submitit.helpers.Checkpointable):
    starts = 0
    def __call__(self):
        self.starts += 1
        print("start", self.starts, flush=True)
        if self.starts == 1:
            time.sleep(600)
        return self.starts

executor = submitit.AutoExecutor(folder="logs")
assert executor.cluster == "slurm"
executor.update_parameters(timeout_min=10, slurm_partition="dev", mem_gb=0.25)
one, many, bad, counter = executor.submit(add, 1, 2), executor.map_array(add, [1, 2], [10, 20]), executor.submit(fail), executor.submit(Counter())
print("one", *one.result())
print("many", [job.result()[0] for job in many])
try:
    bad.result()
except submitit.core.utils.FailedJobError as error:
    print("bad", "ValueError: no such seed" in str(error))
while "start 1" not in (counter.stdout() or ""):  # which grows as it runs
    time.sleep(0.1)
counter._interrupt(timeout=True)
print("counter", counter.result())
subprocess.run(["lull", "wait", one.job_id, many[0].job_id.split("_")[0], bad.job_id, counter.job_id])
print(*[job.get_info()["State"] for job in (one, *many, bad, counter)])
print(*[line for line in counter.stdout().splitlines() if line.startswith("start")])
`

func TestSubmitit(t *testing.T) {
	t.Parallel()
	site := newSite(t, "ada", false, "").withSlurmTools(t)
	site.up("--lend", "never")
	newSite(t, "bob", false, "").join(site.node, "--cpus", "4").needView()
	ada := site.slurmUser(t)
	ada.write("main.py", submititProgram)
	equal(t, "the results", ada.sh("/opt/venv/bin/python main.py").ok(),
		"one 3 bob\nmany [11, 22]\nbad True\ncounter 2\nCOMPLETED COMPLETED COMPLETED FAILED COMPLETED\nstart 1 start 2")
	equal(t, "conflicts", ada.sh("find ~ -name '*.lull-*'").ok(), "")
}

// daskProgram has two workers on one host, and each must fetch a result from the other.
const daskProgram = `
import os
from dask_jobqueue import SLURMCluster
from distributed import Client

with SLURMCluster(cores=1, memory="1GB", walltime="00:10:00", log_directory="logs", scheduler_options={"dashboard": False}) as cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2)
    workers = list(client.nthreads())
    names = [client.submit(lambda _: os.environ["LULL_NODE"], i, workers=[w]) for i, w in enumerate(workers)]
    print(*client.gather([client.submit(str.upper, name, workers=[w]) for name, w in zip(names, reversed(workers))]))
`

func TestSlurmJobsOnALAN(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	onLAN := func(name string) *site {
		s, wired := newSite(t, name, name == "bob", ""), l.node(name)
		wired.sh("ip route add default dev eth0").ok() // by which Dask finds its own address
		s.enter = append(wired.wrap, s.enter...)
		s.wrap, s.listen = s.enter, ""
		return s
	}
	site := onLAN("ada").withSlurmTools(t)
	site.up("--lend", "never")
	onLAN("bob").join(site.node, "--cpus", "4").needView()
	outsider := l.node("eve")

	t.Run("dask", func(t *testing.T) {
		ada := site.slurmUser(t)
		ada.write("main.py", daskProgram)
		ada.prints("timeout 80 /opt/venv/bin/python main.py", "BOB BOB")
		ada.comesToPrint("squeue -h", "")
		ada.prints("sacct -XnP -o JobName,NodeList; grep -l 'Registered to' logs/dask-worker-*.err | wc -l", "dask-worker|bob\ndask-worker|bob\n2")
	})
	t.Run("callbacks", func(t *testing.T) {
		ada := site.slurmUser(t)
		ada.write("serve.sh", `#!/usr/bin/python3
import select, socket, sys
servers = [socket.create_server(at) for at in (("", 40001), ("", 8888), ("127.0.0.1", 40002))]
if sys.argv[1:]:
    socket.create_connection(("10.9.0.1", 7465)).close()
print("ready", file=sys.stderr, flush=True)
while True:
    select.select(servers, [], [])[0][0].accept()[0].sendall(b"hello")`)
		const call = "for port in 40001 8888 40002; do echo $port $(cat </dev/tcp/10.9.0.2/$port); done 2>/dev/null | xargs"
		for _, c := range []struct{ submit, answers string }{
			{"sbatch --parsable -e err serve.sh calls", "40001 hello 8888 40002"},
			{"sbatch --parsable -e err serve.sh", "40001 8888 40002"},
			{"lull submit -e err -f serve.sh calls", "40001 8888 40002"},
		} {
			id := ada.sh(c.submit).ok()
			ada.awaitLog(id, "ready")
			ada.prints(call, c.answers)
			outsider.in(t).prints(call, "40001 8888 40002")
			ada.sh("scancel " + id).ok()
			ada.comesToPrint("squeue -h", "")
			ada.sh("rm err").ok()
		}
	})
}
