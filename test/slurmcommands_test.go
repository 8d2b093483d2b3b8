//go:build linux

package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// TestSlurmCommands has users whose files no host has. They share a pool, so each keeps to its own jobs.
func TestSlurmCommands(t *testing.T) {
	t.Parallel()
	site := newSite(t, "ada", false, "")
	site.up("--lend", "never")
	newSite(t, "bob", false, "").join(site.node, "--cpus", "16").needView()
	newSite(t, "cy", true, "").joinAsStranger(site.node, "--cpus", "4").needView()
	for name, test := range map[string]func(*testing.T, *node){
		"install": slurmInstall, "sbatch": slurmSbatch, "array": slurmArray, "signals": slurmSignals, "control": slurmControl,
		"endings": slurmEndings, "nextflow": slurmNextflow, "late": slurmLateInput, "hosts": slurmHosts, "refusals": slurmRefusals,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site.slurmUser(t))
		})
	}
}

// prints insists on a shell line's output.
func (n *node) prints(line, want string) {
	n.t.Helper()
	equal(n.t, line, n.sh(line).ok(), want)
}

// comesToPrint waits for it.
func (n *node) comesToPrint(line, want string) {
	n.t.Helper()
	last := ""
	defer func() {
		if last != want {
			n.t.Logf("%s printed %q", line, last)
		}
	}()
	eventually(n.t, fmt.Sprintf("%s prints %q", line, want), func() bool {
		last = n.sh(line).ok()
		return last == want
	})
}

// sbatchJob returns the job's ID, and has it in $J from then on.
func (n *node) sbatchJob(args string) string {
	n.t.Helper()
	id := n.sh("sbatch --parsable " + args).ok()
	n.env = append(n.env, "J="+id)
	return id
}

func slurmInstall(t *testing.T, ada *node) {
	ada.prints("lull slurm install ../bin; ls -A ../bin | xargs", "sacct sbatch scancel scontrol sinfo squeue srun")
	ada.sh("mkdir mine linked; echo mine >mine/sinfo; ln -s /bin/true linked/squeue").ok()
	ada.lull("slurm", "install", "mine").fails(1, "mine/sinfo", "not Lull's")
	ada.lull("slurm", "install", "linked").fails(1, "linked/squeue", "not Lull's")
	ada.prints("ls -A mine linked | xargs; cat mine/sinfo", "linked: squeue mine: sinfo\nmine")
	contains(t, ada.sh(`PATH=/nowhere $(command -v lull) slurm install new`).exits(0).stderr, "new is not on PATH")
}

func slurmSbatch(t *testing.T, ada *node) {
	ada.write("job.sh", "#!/bin/sh\r\n#SBATCH -J directive -o directive.out -t 5 --comment=why\r\necho $SLURM_JOB_NAME \"$@\"\r\nexit 7")
	said := ada.sh("SBATCH_JOB_NAME=variable SBATCH_OUTPUT=variable.out sbatch -W -o typed.out job.sh -J 'a b'").exits(7).stdout
	id := regexp.MustCompile(`^Submitted batch job (\d+)\n$`).FindStringSubmatch(said)[1]
	equal(t, "the output", ada.read("typed.out"), "variable -J a b\n")
	contains(t, ada.sh("scontrol show job "+id).ok(), "JobId="+id+" JobName=variable\n", "JobState=FAILED Reason=NonZeroExitCode", "ExitCode=7:0",
		"TimeLimit=00:05:00", "Command=/home/sbatch/project/job.sh -J a b\n", "Comment=why\n", "StdOut=/home/sbatch/project/typed.out")
	equal(t, "sacct's table", ada.sh("sacct -o jobid%-16,jobname%6,state,exit -j "+id).stdout,
		"JobID            JobNam      State ExitCode \n---------------- ------ ---------- -------- \n"+id+"       varia+     FAILED      7:0 \n"+id+".batch  batch     FAILED      7:0 \n")

	piped := ada.sh(`printf '#!/bin/sh\n#SBATCH --parsable\necho $SLURM_JOB_NAME' | lull slurm sbatch --wait`).ok()
	equal(t, "a script on stdin", ada.read("slurm-"+piped+".out"), "sbatch\n")
	equal(t, "a quiet array", ada.sh(`sbatch -Q -W -a 2,5,3 --wrap 'exit $SLURM_ARRAY_TASK_ID'`).exits(5).stdout, "")
	ada.prints("sbatch --test-only -J untested job.sh; sacct -n --name untested", "")
}

func slurmArray(t *testing.T, ada *node) {
	id := ada.sbatchJob(`-H -J sweep -p gpu -a 1-9%2 -t 90 --wrap 'echo >made-$SLURM_ARRAY_TASK_ID; test $SLURM_ARRAY_TASK_ID = 1 || sleep 600'`)
	rows := func(lines ...string) string { return id + strings.Join(lines, "\n"+id) }
	ada.prints("squeue -h -n sweep -p gpu --me -o '%i %t %l %R'", rows("_[1-9%2] PD 1:30:00 (JobHeldUser)"))
	ada.sh("scancel ${J}_[5-6] ${J}_8 && scancel $((J + 1))").ok() // which is the $SLURM_JOB_ID of the second
	ada.prints("sacct -nP -o JobID,State -j $J", rows("_[1,3-4,7,9%2]|PENDING", "_2|CANCELLED", "_5|CANCELLED", "_6|CANCELLED", "_8|CANCELLED"))
	ada.prints("squeue -h -r -t pd -j $J -S -i -O 'ArrayTaskID:.2|,StateCompact:' | xargs", "9|PD 7|PD 4|PD 3|PD 1|PD")

	ada.sh("scontrol release $J").ok()
	ada.comesToPrint("if sacct -XnP -o state -j ${J}_1 | grep COMPLETED; then ls made-1; fi", "COMPLETED\nmade-1") // which fails if the file is late
	ada.comesToPrint("squeue -h -j $J -o '%t %r'", "PD JobArrayTaskLimit\nR None\nR None")
	left := strings.Fields(ada.sh("squeue -h -j $J -t running -o %i").ok())
	ada.sh("scancel --state PENDING --name sweep").ok()
	ada.comesToPrint("squeue -h -j $J -o %i", left[0]+"\n"+left[1])
	ada.sh("rm made-1; scontrol requeue ${J}_1; scancel " + left[0]).ok()
	ada.comesToPrint("sacct -XnP -o state,restarts -j ${J}_1", "COMPLETED|1")
	equal(t, "the requeued task has run again", exists(ada.path("made-1")), true)
	ada.sh("scancel -u somebody-else $J; scancel ${J:0:6}").ok()
	ada.prints("squeue -h -t R -j $J -o %i", left[1])
	ada.sh("scancel -u root -n sweep").ok()
	ada.comesToPrint("squeue -h -j $J", "")
}

func slurmSignals(t *testing.T, ada *node) {
	ada.write("listen.sh", `#!/bin/bash
for s in USR1 USR2 HUP; do trap "echo $1 $s >&2" $s; done
test $1 = step || srun bash listen.sh step &
echo $1 ready >&2
while :; do sleep 0.05 & wait $!; done`)
	id := ada.sbatchJob("-e err listen.sh shell")
	ada.awaitLog(id, "step ready")
	ada.awaitLog(id, "shell ready")
	for _, step := range [][]string{{"$J --signal USR1", "step USR1"}, {"-b -s SIGUSR2 $J", "shell USR2"}, {"--full --signal=1 $J", "shell HUP", "step HUP"}} {
		ada.sh("scancel " + step[0]).ok()
		for _, text := range step[1:] {
			ada.awaitLog(id, text)
		}
	}
	ada.sh("scancel -s KILL $J").ok()
	ada.comesToPrint("sacct -XnP -o State -j $J", "CANCELLED")
	ada.prints("grep USR err | sort", "shell USR2\nstep USR1")
	contains(t, ada.sh("scancel -s USR1 $J").exits(1).stderr, "not running")
}

func slurmControl(t *testing.T, ada *node) {
	first := ada.sbatchJob(`-H --open-mode append -o out -e err --wrap 'echo start ${SLURM_RESTART_COUNT:-0}; echo up >&2; test "$SLURM_RESTART_COUNT" || sleep 600'`)
	second := ada.sh("sbatch --parsable -d afterok:$J --wrap true").ok()
	ada.prints("squeue -h -o '%T %r %E' -j $J,"+second, "PENDING JobHeldUser (null)\nPENDING Dependency afterok:"+first+"(unfulfilled)")
	equal(t, "requeueing a pending job", ada.sh("scontrol requeue $J").exits(1).stderr, "Job is pending execution for job "+first+"\n")
	ada.sh("scontrol release $J").ok()
	ada.awaitLog(first, "up")
	ada.sh("scontrol requeuehold $J").ok()
	ada.comesToPrint("squeue -h -o '%T %r' -j $J", "PENDING JobHeldUser")
	ada.sh("scontrol release jobid=$J").ok()
	ada.comesToPrint("sacct -XnP -o State -j $J,"+second, "COMPLETED\nCOMPLETED")
	equal(t, "the output", ada.read("out"), "start 0\nstart 1\n")
	equal(t, "holding an ended job", ada.sh("scontrol hold $J").exits(1).stderr, "Job has already finished for job "+first+"\n")
	ada.sh("scontrol requeue $J").ok()
	ada.comesToPrint("sacct -XnP -o State,Restarts -j $J", "COMPLETED|2")
	equal(t, "the output", ada.read("out"), "start 0\nstart 1\nstart 2\n")
	ada.prints("sacct -XnP -o JobID -j $J -s cd -S now-1hour -E now+1hour; sacct -n -j $J -S now+1hour; sacct -n -j $J -s failed", first)
}

func slurmEndings(t *testing.T, ada *node) {
	ada.sbatchJob("-t 0:1 --wrap 'sleep 600'")
	ada.comesToPrint("sacct -XnP -o State,ExitCode,Timelimit -j $J", "TIMEOUT|0:15|00:00:01")

	// A job whose files can't be put in place is not done.
	contains(t, ada.sh("sbatch -W -J held -w cy --wrap 'echo result >$HOME/beyond'").exits(125).stderr, "lull fetch")
	ada.prints("sacct -XnP -o State,Reason --name held", "FAILED|FilesNotDelivered")

	ada.sbatchJob("-H --wrap true")
	ada.sh("scancel $J").ok()
	ada.comesToPrint("sacct -nP -o State,ExitCode,Start,NodeList -j $J", "CANCELLED|0:0|Unknown|None assigned")
}

// slurmNextflow makes the calls that Nextflow does, whose tasks' inputs are links into each other's directories.
func slurmNextflow(t *testing.T, ada *node) {
	task := func(dir, body string) {
		ada.write(dir+"/.command.run", fmt.Sprintf("#!/bin/bash\n#SBATCH -J nf-sort_(1)\n#SBATCH -o /home/nextflow/project/%s/.command.log\n#SBATCH --no-requeue\n"+
			"#SBATCH --signal B:USR2@30\n#SBATCH -c 1\n#SBATCH -t 01:00:00\n#SBATCH --mem 256M\ntouch .command.begin\n%s\nprintf $? >.exitcode\n", dir, body))
		id := strings.TrimPrefix(ada.sh("cd "+dir+"; sbatch .command.run 2>&1").ok(), "Submitted batch job ")
		eventually(t, "the task is done", func() bool {
			state := regexp.MustCompile(`(?m)^` + id + ` (PD|R|CG|CD)$`).FindStringSubmatch(ada.sh("squeue --noheader -o '%i %t' -t all -u root").ok())
			return state[1] == "CD"
		})
		equal(t, "its exit code", ada.read(dir+"/.exitcode"), "0")
	}
	task("work/aa/1", "printf 'b\\na\\n' >words")
	task("work/bb/2", "ln -s /home/nextflow/project/work/aa/1/words words; sort words >sorted")
	equal(t, "the result", ada.read("work/bb/2/sorted"), "a\nb\n")
}

// slurmLateInput is for submitit, which moves a job's input into place once it has the ID.
func slurmLateInput(t *testing.T, ada *node) {
	for _, host := range []string{"bob", "cy"} {
		ada.sbatchJob("-w " + host + ` -e err-%j --wrap 'echo job >both-$SLURM_JOB_ID; mkdir dir-$SLURM_JOB_ID; echo job >dir-$SLURM_JOB_ID/both
			test -e input || echo missed >&2; until cat input >copy-$SLURM_JOB_ID; do sleep 0.1; done 2>/dev/null; ls dir-$SLURM_JOB_ID'`)
	}
	ids := strings.Fields(ada.sh("squeue -h -o '%i %Z' | awk '/late/ {print $1}'").ok())
	equal(t, "jobs", len(ids), 2)
	for _, id := range ids {
		ada.awaitLog(id, "missed")
		ada.write("both-"+id, "user\n")
		ada.write("dir-"+id+"/both", "user\n")
	}
	ada.sh("echo here >new; mv new input").ok()
	for _, id := range ids {
		ada.comesToPrint("squeue -h -j "+id, "")
		equal(t, "what the job read", ada.read("copy-"+id), "here\n")
		// What the job had made by then is still its own, so neither version is lost.
		ada.prints(fmt.Sprintf("cat both-%s* dir-%[1]s/* | sort | xargs", id), "job job user user")
	}
}

func slurmHosts(t *testing.T, ada *node) {
	ada.prints("sinfo -o '%P %D %N'; sinfo -h -N -o '%N %c'; sinfo -h -n cy -O 'NodeHost:4,CPUs:'", "PARTITION NODES NODELIST\nlull* 2 bob,cy\nbob 16\ncy 4\ncy  4")
	contains(t, ada.sh("scontrol -o show node cy").ok(), "NodeName=cy ", "CPUTot=4")
	ada.prints("scontrol show hostnames 'a[08-09],b'; scontrol show config | grep MinJobAge", "a08\na09\nb\nMinJobAge               = 300 sec")
	ada.sbatchJob("-W -N 2 --wrap 'srun true'")
	ada.prints("sacct -XnP -o NNodes,NCPUS,State -j $J; scontrol show hostnames $(sacct -XnP -o NodeList -j $J) | sort", "2|2|COMPLETED\nbob\ncy")
	id := ada.sbatchJob("-H -J gangs -N 2 -a 4,6,8 --wrap 'exit $((SLURM_ARRAY_TASK_ID - 4))'")
	ada.prints("scancel ${J}_8; squeue -h -n gangs -o '%i %D %r' -t pd; scontrol release $J", id+"_[4,6] 2 JobHeldUser")
	ada.comesToPrint("sacct -XnP -o JobID,State,ExitCode --name gangs", id+"_4|COMPLETED|0:0\n"+id+"_6|FAILED|2:0\n"+id+"_8|CANCELLED|0:0")
}

func slurmRefusals(t *testing.T, ada *node) {
	for line, text := range map[string]string{
		"sbatch none.sh": "Unable to open file none.sh", "sbatch </dev/null": "empty", "sbatch --deadline noon --wrap true": "--deadline",
		"sbatch -d afterok:1234567890 --wrap true": "1234567890", "squeue -j 1234567890": "Invalid job id specified", "squeue -i 5": "--iterate is not supported",
		"sacct -o Energy": `"Energy"`, "scancel": "No job identification provided", "scancel 1.0": "names a step", "scontrol update JobId=1": "`scontrol update`",
		"scontrol show job 12": "Invalid job id specified", "sinfo --jsn": "did you mean --json", "srun true": "lull run",
	} {
		r := ada.sh(line).exits(1)
		contains(t, r.stderr, text)
		equal(t, line+": stdout", r.stdout, "")
	}
}
