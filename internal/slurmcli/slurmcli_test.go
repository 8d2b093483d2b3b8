package slurmcli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire/pb"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func callOf(t *testing.T, line string) *call {
	t.Helper()
	words := strings.Fields(line)
	for _, c := range Commands() {
		if c.Name == words[0] {
			this := &call{Command: c, args: words[1:]}
			if err := this.parse(); err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			return this
		}
	}
	t.Fatalf("there is no %s", words[0])
	return nil
}

func rowOf(st *pb.JobStatus, state model.State, outcome *pb.Outcome) *row {
	st.Id, st.Name, st.User, st.Tasks = "1234567890", "averylongname", "ada@lab", 1
	task := &pb.TaskInfo{State: uint32(state), Node: "bob", Outcome: outcome, Started: 1e9, Ended: 66e9}
	r := newJob(st, &pb.BatchRequest{}).rows([]*pb.TaskInfo{task})[0]
	r.settle(st.GetDelivered(), "Resources")
	return r
}

func TestStates(t *testing.T) {
	ended := func(ending model.Ending, code int32) *pb.Outcome {
		return &pb.Outcome{Ending: uint32(ending), Code: code}
	}
	done := func() *pb.JobStatus { return &pb.JobStatus{Delivered: true} }
	for want, r := range map[string]*row{
		"PD Resources 0:0":          rowOf(&pb.JobStatus{}, model.Queued, ended(model.Exited, 1)),
		"R None 0:0":                rowOf(&pb.JobStatus{Running: 1}, model.Queued, nil),
		"R HomeUnreachable 0:0":     rowOf(&pb.JobStatus{Away: true}, model.Succeeded, nil),
		"CG None 0:0":               rowOf(&pb.JobStatus{}, model.Succeeded, ended(model.Exited, 0)),
		"CG None 3:0":               rowOf(&pb.JobStatus{Trouble: "the disk is full"}, model.Failed, ended(model.Exited, 3)),
		"CD None 0:0":               rowOf(done(), model.Succeeded, ended(model.Exited, 0)),
		"F FilesNotDelivered 125:0": rowOf(&pb.JobStatus{Stuck: true}, model.Succeeded, ended(model.Exited, 0)),
		"F NonZeroExitCode 3:0":     rowOf(done(), model.Failed, ended(model.Exited, 3)),
		"F NonZeroExitCode 0:11":    rowOf(done(), model.Failed, ended(model.Signalled, 139)),
		"TO TimeLimit 0:15":         rowOf(done(), model.Failed, ended(model.TimedOut, 124)),
		"OOM OutOfMemory 0:125":     rowOf(done(), model.Failed, ended(model.Outgrown, 137)),
		"NF NodeDown 125:0":         rowOf(done(), model.Failed, ended(model.Lost, 125)),
		"CA None 0:9":               rowOf(done(), model.Cancelled, ended(model.Evicted, 137)),
	} {
		equal(t, "a row", fmt.Sprint(r.state.code(), " ", r.reason, " ", r.exitCode()), want)
	}
}

// The layouts are those that Slurm 22.05 printed for the same formats.
func TestFormats(t *testing.T) {
	rows := []*row{rowOf(&pb.JobStatus{Delivered: true}, model.Failed, &pb.Outcome{Code: 3})}
	for line, want := range map[string]string{
		"squeue": "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)\n" +
			"        1234567890      lull averylon      ada  F       1:05      1 (NonZeroExitCode)\n",
		"squeue -o <%.3j|%10T|%l|%K%%>":                "<NAM|STATE     |TIME_LIMIT|ARRAY_TASK_ID%>\n<ave|FAILED    |UNLIMITED|N/A%>\n",
		"squeue -O jobid,name:5,state:.12,exit_code:|": "JOBID               NAME        STATEEXIT_CODE|\n1234567890          avery      FAILED768|\n",
		"squeue -o %z":                     "the field %z is not supported",
		"squeue -o %":                      "the field % is not supported",
		"squeue -O jobid,,name":            `the field "" is not supported`,
		"squeue -o %99999999999999999999i": "a column can't be",
	} {
		var got strings.Builder
		columns, err := columnsOf(callOf(t, line), func(string) string { return "" }, "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R", squeueFields())
		if err == nil {
			err = printTable(&got, columns, rows, true)
		}
		if err == nil {
			equal(t, line, got.String(), want)
		} else if !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
}

// A job that was submitted on another node has no request here.
func TestEveryFieldDoesWithoutARequest(t *testing.T) {
	r := rowOf(&pb.JobStatus{}, model.Queued, nil)
	var out strings.Builder
	columns, _ := parseFormat("%all", squeueFields())
	equal(t, "squeue", printTable(&out, columns, []*row{r}, false), nil)
	c := callOf(t, "sacct -nP -o ALL")
	c.stdout = &out
	fields, _ := c.sacctFields()
	equal(t, "sacct", c.printAccounts(fields, []*row{r}), nil)
	c.record(r.record()...)
	equal(t, "the lines that begin with the job", strings.Count("\n"+out.String(), "\n1234567890|")+strings.Count(out.String(), "\nJobId=1234567890 "), 3)
}

func TestArguments(t *testing.T) {
	for line, want := range map[string]string{
		"scancel 1 --signal USR2 2_3":          "[{signal USR2}] [1 2_3]",
		"squeue -hj 1,2 -tall":                 "[{noheader } {jobs } {states all}] [1,2]",
		"squeue --nohead --jobs=4":             "[{noheader } {jobs 4}] []",
		"sacct -Xn --parsable --parsable2":     "[{allocations } {noheader } {parsable } {parsable2 }] []",
		"scontrol show job -o -- -1":           "[{oneliner }] [show job -1]",
		"sbatch -c4 -W job.sh -c --parsable x": "[{cpus-per-task 4} {wait }] [job.sh -c --parsable x]",
	} {
		c := callOf(t, line)
		equal(t, line, fmt.Sprint(c.given, c.operands), want)
	}
	env := map[string]string{"SBATCH_TIMELIMIT": "5", "SBATCH_WAIT": "0", "SBATCH_NO_REQUEUE": "1"}
	words := sbatchOptions(func(name string) string { return env[name] }, []slurm.Given{{Name: "time", Value: "9"}, {Name: "hold"}, {Name: "comment"}})
	equal(t, "sbatch's options", strings.Join(words, " "), "--no-requeue --time=5 --time=9 --hold --comment=")
	for _, wrong := range []string{"abc", "1_", "-1", "1_[2-", "1_x", "+1", "99999999999999999999"} {
		if _, err := parseJobID(wrong); err == nil {
			t.Errorf("%q passes for an ID", wrong)
		}
	}
}

func TestTimes(t *testing.T) {
	now := time.Date(2027, 3, 10, 14, 30, 5, 0, time.UTC)
	for text, want := range map[string]string{
		"2027-01-02": "2027-01-02T00:00:00", "2027-01-02T03:04": "2027-01-02T03:04:00", "2027-01-02T03:04:05": "2027-01-02T03:04:05",
		"0102": "2027-01-02T00:00:00", "010226": "2026-01-02T00:00:00", "01/02/26-13:00": "2026-01-02T13:00:00", "01.02": "2027-01-02T00:00:00",
		"09:15": "2027-03-10T09:15:00", "9:15 pm": "2027-03-10T21:15:00", "midnight": "2027-03-10T00:00:00", "noon": "2027-03-10T12:00:00",
		"now": "2027-03-10T14:30:05", "now-2days": "2027-03-08T14:30:05", "now+1hour": "2027-03-10T15:30:05", "now-5": "2027-03-10T14:30:00",
		"": "", "soon": "", "now-1year": "", "2027-13-01": "",
	} {
		got, err := parseTime(text, now)
		if equal(t, text+" is refused", err != nil, want == ""); err == nil {
			equal(t, text, got.UTC().Format(timeLayout), want)
		}
	}
	for d, want := range map[time.Duration]string{0: "0:00", 601 * time.Second: "10:01", 90 * time.Minute: "1:30:00", 25 * time.Hour: "1-01:00:00"} {
		equal(t, "squeue's clock", shortClock(d), want)
	}
}

func TestWindow(t *testing.T) {
	now := time.Date(2027, 3, 10, 14, 30, 0, 0, time.UTC)
	r := rowOf(&pb.JobStatus{Delivered: true, Submitted: now.Add(-30 * time.Hour).UnixNano()}, model.Failed, nil)
	r.task.Started, r.task.Ended = now.Add(-28*time.Hour).UnixNano(), now.Add(-26*time.Hour).UnixNano()
	for line, want := range map[string]bool{
		"": false, "-j 1": true, "-S now-2days": true, "-S now-2days -E now-31hours": false, "-s F": false, "-j 1 -s F": true, "-j 1 -s R": false,
		"-s F -S now-2days -E now": true, "-s CD -S now-2days -E now": false, "-s R -S now-27hours": true, "-s PD -S now-27hours": false, "-s PD -S now-29hours": true,
	} {
		c := callOf(t, "sacct "+line)
		f, _ := c.filter(c.list("jobs"))
		w, err := c.window(f, now)
		equal(t, "sacct "+line, err == nil && w.has(r), want)
	}
}

func TestSinfoGroupsHostsThatLookAlike(t *testing.T) {
	hosts := []host{{Name: "a", CPUs: 4}, {Name: "b", CPUs: 4, GuestCPUs: 1}, {Name: "c", CPUs: 8}, {Name: "d", CPUs: 2, Reason: "is paused"}, {Name: "e", CPUs: 2, Down: true}}
	for format, want := range map[string]string{
		"%t %D %N": "idle 2 a,c\nmix 1 b\ndrain 1 d\ndown 1 e\n", "%F %C": "1/2/2/5 1/15/4/20\n", "%c %N": "4 a,b\n8 c\n2 d,e\n",
	} {
		var got strings.Builder
		columns, _ := parseFormat(format, sinfoFields(pool))
		equal(t, format, printTable(&got, columns, groupHosts(hosts, columns, false), false), nil)
		equal(t, format, got.String(), want)
	}
}
