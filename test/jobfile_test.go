//go:build linux

package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func (n *node) example(name string) string {
	n.t.Helper()
	text, err := os.ReadFile("../examples/jobs/" + name)
	must(n.t, err)
	n.write(name, string(text))
	return name
}

// sbatch writes a bash script, and returns its name.
func (n *node) sbatch(text string) string {
	n.write("job.sh", "#!/bin/bash\n"+text+"\n")
	return "job.sh"
}

func (n *node) text(name string) string { return strings.TrimSpace(n.read(name)) }

func TestJobFileDryRun(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada")
	type draft struct {
		Array                     string
		CPUs, Memory, Time, Limit int
		Command, Warnings         []string
	}
	ada.write("job.sh", "\ufeff"+strings.ReplaceAll(`#!/bin/bash
#SBATCH -c2 -n 3 --mem-per-cpu=1g -t 1-2 # long
#SBATCH --arr=1-9%2 -p main --mail-type=END
#LULL --limit 4
module load a; module load b
cp /nowhere/$USER/in . && salloc next.sh
#SBATCH -c 9
`, "\n", "\r\n"))
	d := decode[draft](ada.lull("submit", "--dry-run", "-f", "job.sh", "--array", "1-3", "a b"))
	equal(t, "the job", fmt.Sprintln(d.Array, d.CPUs, d.Memory>>30, d.Time/3600, d.Limit, d.Command), "1-3 6 6 26 4 [/bin/bash job.sh a b]\n")
	equal(t, "warnings", len(d.Warnings), 6)
	contains(t, strings.Join(d.Warnings, "\n"), "line 3: -p", "--mail-type", "line 5: `module`", "/nowhere", "`salloc`", "line 7")
	equal(t, "plain flags", decode[draft](ada.lull("submit", "--dry-run", "--cpus", "3", "true")).CPUs, 3)
	for text, why := range map[string]string{
		"#!/bin/sh\n\n#SBATCH --deadline=noon":         "line 3: --deadline",
		"#!/bin/sh\n#SBATCH -d after:1+5":              "the delay",
		"#!/bin/sh\n#SBATCH -N2\n#SBATCH -a 0-1000":    "may have 1000 elements",
		"#!/bin/sh\n#LULL --retrys 2":                  "--retries",
		"command = 'x'\n\nmemroy = '1G'":               `line 3: there is no key "memroy"; did you mean "memory"`,
		"command = 'x'\ncpus = 0":                      "line 2: cpus",
		"[jobs.a]\nafter = 'b'\n[jobs.b]\nafter = 'a'": "a -> b -> a",
		"[jobs.one]\n[jobs.b]\nafter = ['onee']":       `line 3: after: this file has no job "onee"`,
		"#!/bin/sh\n#SBATCH -d afterok:12_x":           "line 2: -d (--dependency)",
		"[jobs.a]\n[jobs.b]\nneeds = ['a']":            `did you mean "after"`,
		"depends_on = 'a'":                             `did you mean "after"`,
		"cmd = 'a'":                                    `did you mean "command"`,
		"[resources]\ncpus = 1":                        "no table of their own",
		"[env]\ncommand = 'a'":                         "move it above",
	} {
		ada.write("bad", text)
		ada.lull("submit", "-f", "bad").fails(2, why)
	}
	equal(t, "a daemon", ada.pid(), 0)
}

func TestJobFileLayers(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada")
	type draft struct {
		Name               string
		CPUs, Memory, Time int
		After, Warnings    []string
	}
	dry := func(args ...string) result { return ada.lull(append([]string{"submit", "--dry-run"}, args...)...) }
	job := ada.sbatch("#SBATCH -J own -t 2 --mem-per-cpu=8 -d afterok:7\n#SBTACH -n 2\n##SBATCH -n 3\nsstat 1")
	d := decode[draft](dry("--parsable", "--dependency=afterok:1:2", "-Jtyped", "-t", "3", "--mem", "5", "-n2", "-f", job))
	equal(t, "sbatch's options", fmt.Sprintln(d.Name, d.CPUs, d.Memory>>20, d.Time, d.After, len(d.Warnings)), "typed 2 5 180 [1 2] 2\n")
	contains(t, strings.Join(d.Warnings, "\n"), "line 3: #SBTACH", "line 5: `sstat`")
	dry("--wrap", "true", "-f", job).fails(2, "--wrap")
	dry("-c", "4", "-f", job).fails(2, "--cpus 4")
	dry("--mem", "4G", "true").fails(2, "--memory?")
	ada.write("g.toml", "time = '1h'\nmemory = '1G'\ncpus = 2\nafter = '9'\n[jobs.a]\nfile = 'job.sh'\n[jobs.b]\nfile = 'job.sh'\ntime = '5s'\narray = 10")
	graph := decode[[]draft](dry("-f", "g.toml"))
	equal(t, "a script over defaults", fmt.Sprintln(graph[0].CPUs, graph[0].Memory>>20, graph[0].Time, graph[0].After, graph[1].Time), "2 16 120 [7 9] 5\n")
	contains(t, strings.Join(graph[1].Warnings, "\n"), "array = 10 is one task")
	for _, name := range []string{"./job.sh", "g.toml"} {
		contains(t, dry(name).exits(0).stderr, "did you mean -f "+name)
	}
}

func TestJobFileTOML(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("bad.toml", "[jobs.a]\ncommand = 'touch ran'\n[jobs.b]\nafter = 'a'\ncommand = 'true'\nin = 'missing'")
	ada.lull("submit", "-f", "bad.toml").fails(1, "job b", "missing")
	equal(t, "jobs left", len(decode[[]jobStatus](ada.lull("jobs", "--json"))), 0)
	ada.batch("-f", ada.example("squares.toml"), "--array", "2-3")
	equal(t, "squares", sorted(ada.text("squares.txt")), "4|9")
	equal(t, "IDs", len(strings.Fields(ada.batch("-f", ada.example("pipeline.toml")))), 3)
	equal(t, "the total", ada.text("total.txt"), "5050")
}

func TestScriptEndings(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.batch("-f", ada.example("sweep.sbatch"))
	equal(t, "an array's output", ada.text("logs/sweep-03.out"), "seed 3 of 3")

	failed := ada.submit("-f", ada.sbatch("set -e; module load x; echo sorry $1 >&2; touch left; exit 3"), "Bo")
	late := ada.submit("-f", ada.sbatch("#SBATCH -t 0:04\necho began; srun sleep 100"))
	cancelled := ada.submit("-f", ada.sbatch("echo waits; sleep 100"))
	last := ada.submit("-f", ada.sbatch("#SBATCH -d afterany:"+failed+":"+cancelled+"\nls left"))
	warned := ada.submit("-f", ada.sbatch("#SBATCH -t 2 --signal=B:USR1@118\ntrap 'echo warned; exit' USR1; sleep 100 & wait"))
	caught := ada.submit("-f", ada.sbatch("#SBATCH -t 0:03\ntrap '' TERM; sleep 100"))
	eventually(t, "the log follows the file", func() bool { return ada.logs(cancelled) == "waits\n" })
	ada.lull("cancel", cancelled).ok()
	ada.lull("wait", last).ok()
	contains(t, ada.lull("wait", failed, late, warned, caught).exits(1).stderr, "`lull logs "+failed+"`")
	equal(t, "--signal", ada.text("slurm-"+warned+".out"), "warned")
	contains(t, ada.read("slurm-"+caught+".out"), "time limit")
	job := ada.batch("-f", ada.sbatch("echo $TMPDIR | grep -c tmp$; echo 2 >/dev/stderr; echo 3 | tee /dev/stderr; srun -o step sh -c 'echo 4; echo 5 >/dev/stdout'; cat step; salloc 2>&1 | cut -c7-26"))
	equal(t, "reopened streams", ada.read("slurm-"+job+".out")+ada.logs(job), strings.Repeat("1\n2\n3\n3\n4\n5\nsalloc does not work\n", 2))
	ada.lull("logs", job+"_2").fails(1, "--task 2 "+job)
	ada.lull("submit", "-f", ada.sbatch("#SBATCH -d afterok:404\ntrue")).fails(1, "line 2: -d", "404")
	equal(t, "a failure's output", ada.text("slurm-"+failed+".out"), "sorry Bo")
	equal(t, "its code", *ada.tasks(failed)[0].ExitCode, 3)
	contains(t, ada.read("slurm-"+late+".out"), "began", "time limit")
	equal(t, "what is kept of a cancelled one", ada.logs(cancelled), "waits\n")
}

func TestScriptAcrossHosts(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob", "cy")
	hosts[0].needNamespaces()
	ada.batch("-f", ada.example("hosts.sbatch"))
	contains(t, ada.read("hosts.out"), "task 1 is number 1 on host 0\ntask 2 is number 0 on host 1\n")
	// Each step waits for the others, so all four must run at once.
	job := ada.batch("-f", ada.sbatch(`#SBATCH -N 2 -n 4
export SAID=hi; PATH=/usr/bin:/bin; mkfifo go; exec 3<>go
for i in 1 2 3 4; do srun -n1 sh -c 'echo $LULL_NODE $SAID; cat' <go >$i.step 3>&- & done
until test $(cat *.step | wc -l) = 4; do sleep 0.05; done; exec 3>&-; wait; rm go
cat *.step; scontrol show hostnames; echo in | srun -n2 cat; srun -Q sh -c 'exit $SLURM_PROCID'; echo $?`))
	equal(t, "steps", sorted(ada.text("slurm-"+job+".out")), "3|bob|bob hi|bob hi|cy|cy hi|cy hi|in|in")
	ada.lull("submit", "--wait", "-f", ada.sbatch("#SBATCH -N 2 -o failed\nsrun sh -c 'exit $SLURM_NODEID'")).exits(1)
	contains(t, ada.read("failed"), "task 1: Exited with exit code 1")
	for mpi, launcher := range map[string]string{"openmpi": "mpirun.openmpi", "mpich": "mpiexec.mpich"} {
		ada := ada.compile(t, mpi)
		ada.write("wrap.sh", "exec ./copy")
		job := ada.batch("-f", ada.sbatch("#SBATCH -N 2 -n 3\nset -e; cp sum copy; srun env A=1 sh wrap.sh >by-srun; mv copy moved\n"+
			launcher+" sh -c './moved; touch $LULL_NODE.was' >by-mpirun; ls bob.was cy.was"))
		for _, name := range []string{"by-srun", "by-mpirun"} {
			contains(t, ada.read(name)+ada.logs(job), "0 6 2 ", "1 6 2 ", "2 6 1 ")
		}
	}
}

func TestStepsShareTheDirectory(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	ada.write("input", "old\n")
	ada.write("doomed", "")
	job := ada.batch("-f", ada.sbatch(`#SBATCH -N 2 -o said
set -e; echo new >input; rm doomed; mkdir run; cd run; echo 1 >params; cp /bin/cat prog; ln -s prog link; touch brief
srun sh -c './link params ../input >out.$SLURM_PROCID; test ! -e ../doomed'; cat out.1
echo 2 >params; srun -r1 -n1 sh -c 'cat params; rm out.0'; test ! -e out.0
srun sh -c 'echo same >alike; echo $SLURM_PROCID >clash' 2>../clashed; cat clash clash.lull-*; rm clash*
sbcast params $TMPDIR/cast; srun -r1 -n1 sh -c 'cat $TMPDIR/cast'; srun -r1 -n1 ./none 2>../missing || true
echo 3 >params; echo last >../input; echo later >>out.1; rm brief prog link`))
	equal(t, "what the script saw", ada.read("said"), "1\nnew\n2\n0\n1\n2\n")
	contains(t, ada.read("clashed"), "clash.lull-")
	contains(t, ada.read("missing"), "lull: on ", "./none")
	equal(t, "what came home", ada.sh("find . -name '*lull-*' -o -name doomed; ls run; cat input run/params run/out.1").ok(), "alike\nout.1\nparams\nlast\n3\n1\nnew\nlater")
	equal(t, "notes", ada.lull("wait", job).exits(0).stderr, "")
}

func TestScriptWithoutRoot(t *testing.T) {
	t.Parallel()
	ada := newPoolFor(t, "basic")
	for _, tier := range []string{"user", "basic"} {
		if newNode(t, tier).ordinary().configure(fmt.Sprintf("[lend]\nsandbox = %q\n", tier)).join(ada).nodes()[tier].Tier != tier {
			lacking(t, "the "+tier+" tier")
		}
	}
	ada.write("sub/job", "#!/bin/bash -l\n#SBATCH -D sub -o out\ntouch $SLURM_JOB_ID; srun sh -c 'echo $SLURM_PROCID >/dev/stdout; ls job $SLURM_JOB_ID >/dev/null'\n")
	for on, want := range map[string]string{"user": "0", "basic": "0", "user,basic": "0|1"} {
		ada.batch("-f", "sub/job", "--on", on, "--nodes", fmt.Sprint(strings.Count(on, ",")+1))
		equal(t, "the output on "+on, sorted(ada.text("sub/out")), want)
	}
	ada.write("greedy", "#!/usr/bin/env python3\n#SBATCH --mem=64 -o said\nprint('more', flush=True)\nimport time; held = b'x' * (256 << 20); time.sleep(100)\n")
	ada.lull("submit", "--wait", "-f", "greedy").exits(1)
	contains(t, ada.read("said"), "more")
}

func TestScriptsMatchSlurm(t *testing.T) {
	t.Parallel()
	s := newSlurm(t)
	ada := s.home("ada").up(dedicated...)
	ada.needNamespaces()
	const show = `for v in JOB_NAME NTASKS NNODES CPUS_PER_TASK TASKS_PER_NODE MEM_PER_NODE MEM_PER_CPU PROCID ARRAY_TASK_{ID,COUNT,MIN,MAX,STEP}; do
		echo $v=$(printenv SLURM_$v); done; echo "$@"; echo trouble >&2` + "\n"
	scripts := map[string]string{
		"plain": "#SBATCH --mem 100\n" + show + "#SBATCH -J late",
		"array": "#SBATCH -J 'a b' -a 2-6:4 --mem-per-cpu=1g # why\n#SBATCH --out=%x.%3a.%%.%u -e %n-%a.err\n" + show,
		"files": "#SBATCH -i in -o old --open-mode=append --mem=102400K --export=KEPT,SET=1\ncat; echo $KEPT $SET $DROPPED",
		"steps": "#SBATCH -n2 -o out --mem-per-cpu 50 --export=ALL,KEPT=new\n" + show + `echo $KEPT
			/usr/bin/srun -l sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $SLURM_STEP_ID' | sort
			for i in 1 2 3; do srun -Q -n1 --exact -o step$i echo $i 2>/dev/null & done; wait
			srun -o rank%t cat <in; srun sh -c 'exit $((SLURM_PROCID + 4))' 2>/dev/null; echo $?; srun -n3 true 2>/dev/null; echo $?`,
	}
	const each = `for name in *.sh; do dir=%s/${name%%.sh}; mkdir -p $dir; (cd $dir; echo input >in; echo before >old; cp ../../$name .
		KEPT=k DROPPED=d %s $name 'x y' >../../$name.%[1]s); done; `
	const list = `for name in *.sh; do id=$(cat $name.%s); (cd %[1]s/${name%%.sh}; tail -n +1 * | sed "s/slurm-$id/slurm-ID/"); done`
	for name, text := range scripts {
		ada.write(name+".sh", "#!/bin/bash\n"+text+"\n")
	}
	ada.sh(fmt.Sprintf(each, "slurm", "sbatch --parsable") + fmt.Sprintf(each, "lull", "lull submit -f") + "lull wait $(cat *.lull)").ok()
	s.awaitQueue(0)
	want := ada.sh(fmt.Sprintf(list, "slurm")).ok()
	contains(t, want, "slurm-ID.out", "a b.006.%.root", "1: 1 1 2 0")
	equal(t, "the files", ada.sh(fmt.Sprintf(list, "lull")).ok(), want)
}

func TestScriptSpreadsItsTasks(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	for options, want := range map[string]string{"-n 2": "1 2", "-n 3": "2 3", "-n 2 -c 2": "2 2", "-N 1-4 -n 4": "2 4"} {
		ada.write("job.sh", "#!/bin/sh\n#SBATCH "+options+"\necho $SLURM_JOB_NUM_NODES $(srun echo x | wc -l)\n")
		equal(t, options, ada.logs(ada.batch("-f", "job.sh")), want+"\n")
	}
	ada.write("job.sh", "#!/bin/sh\n#SBATCH -N 1 -n 3\ntrue\n")
	contains(t, ada.lull("submit", "-f", "job.sh").exits(0).stderr, "no known host can run it")
}

func TestDeepShellText(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada")
	ada.write("deep.sh", "#!/bin/sh\n#SBATCH -c 2\n"+strings.Repeat("$(", 400_000))
	contains(t, ada.lull("submit", "--dry-run", "-f", "deep.sh").ok(), `"cpus": 2`)
	for depth, want := range map[int]string{40_000: "levels deep", 400_000: "128 KiB"} {
		ada.write("deep.toml", "array = '1-2'\ncommand = 'echo {} "+strings.Repeat("$(", depth)+"'")
		ada.lull("submit", "--dry-run", "-f", "deep.toml").fails(2, want, "put it in a script")
	}
	ada.write("large.sh", "#!/bin/sh\n"+strings.Repeat("#", 1<<20))
	contains(t, ada.lull("submit", "--dry-run", "-f", "large.sh").stderr, "1 MiB")
}
