package slurm

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/spec/jobfile"
)

func noFlags([]string) ([]jobfile.Setting, error) { return nil, nil }

func TestDirectives(t *testing.T) {
	for directive, want := range map[string]string{
		"-t 90": "time=1h30m0s", "-t1:30": "time=1m30s", "--time 1:02:03": "time=1h2m3s", "--time=1-2": "time=26h0m0s",
		"-t 1-2:03": "time=26h3m0s", "-t 1-2:03:04": "time=26h3m4s", "-t 5 -t UNLIMITED": "", "-t 1:2-3": "not a time", "-t 1h": "not a time",
		"-a 1-5:2,2-4:2%3": "array=1,2,3,4,5%3", "--gres=gpu:a100:2,gpu": "gpus=3", "--gres=fpga:1": "not supported",
		"-w n[08-10],ada": "on=n08,n09,n10,ada", "-HW": "hold=true wait=true", "--nice": "priority=-100", `-J "a#b"#c`: "name=a#b",
		"-d afterok:1:2,afterany:3": "after=1,2 after-any=3", "--no-req": "once=true", "--me=1": "could be", "--time = 5": "not an option",
		"--mem=1 --mem-per-cpu=1": "keep one", "--outptu=1": "--output?",
		"--gres=gpu:1,lscratch:10": "gpus=1", "--gres=tmpspace:10G": "gpus=0", "-d afterok:12_*,aftercorr:13,afterburstbuffer:14": "after=12,13 after-any=14", "-d afterok:fit_2": "after=fit_2",
		"--nodes=-4": "nodes=1", "-N 0-2": "nodes=1", "-N 1k": "nodes=1024", "-N 8,2-6:2": "nodes=2", "-N 2-": "not a number of hosts", "-N 2-1": "not a number of hosts", "-N 2k": "from 1 to 1024",
		"--exclude= --nodelist= -m NoPack -a 1-3%": "array=1-3", "--gres=gpu:1,gpumem:20g": "gpus=1",
		"--cluster=x --clust y --mail=z --acc=a": "", "--con=x": "could be", "--s=2": "could be", "--exclusive=all": "not user",
		"--tres-per-task=cpu=4,license/x=1": "cpus=4", "--tres-per-task=cpu:2": "cpus=2", "--tres-per-task=gres/shard:1": "not supported", "--wrap 'sleep 1'": "",
		"--sockets-per-node=2 --ntasks-per-socket=3": "tasks-per-node=6", "-n4 --sockets-per-node=2 --ntasks-per-socket=3": "", "--signal=NOPE@5": "as in B:USR1@60",
	} {
		s, err := Parse("#!/bin/sh\n#SBATCH "+directive, noFlags)
		if err != nil {
			if want == "" || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line 2: ") {
				t.Errorf("%s: %v; want %q", directive, err, want)
			}
			continue
		}
		var got []string
		for _, setting := range s.Settings {
			got = append(got, setting.Flag+"="+setting.Value)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s gives %q; want %q", directive, got, want)
		}
	}
}

func TestAllocate(t *testing.T) {
	for directive, want := range map[string]string{ // hosts, and each one's CPUs and GPUs
		"-N -4 -n 2": "1 2 0", "-N -4 -n 6": "2 3 0", "-N 1,3 -n 6": "3 2 0", "-N 1-4:3 -n 4 --ntasks-per-node=2": "4 1 0", "-N 2-0 -n 12": "3 4 0",
		"-n 2 --tres-per-task=cpu=2,gres/gpu:a100=2": "1 4 4", "--tres-per-task=gres/gpu": "1 1 1", "--tres-per-task=gpu:2": "1 1 2",
		"--exclusive": "1 1 0 whole", "--exclusive -n 2 --gres=gpu": "1 2 1 whole", "--exclusive=user": "1 1 0",
	} {
		s, err := Parse("#!/bin/sh\n#SBATCH "+directive, noFlags)
		if err != nil {
			t.Fatal(err)
		}
		flags := map[string]int{}
		for _, setting := range s.Settings {
			flags[setting.Flag], _ = strconv.Atoi(setting.Value)
		}
		_, exclusive := flags["exclusive"]
		a, err := s.Allocate(Asked{
			Nodes: flags["nodes"], TasksPerNode: flags["tasks-per-node"], CPUsPerTask: flags["cpus"], GPUs: flags["gpus"], Exclusive: exclusive,
			Hosts: func() []int { return []int{4, 4, 4, 4} },
		})
		got := fmt.Sprint(a.Nodes, a.CPUs, a.GPUs)
		if a.Whole {
			got += " whole"
		}
		if got != want || err != nil {
			t.Errorf("%s gives %s, %v; want %s", directive, got, err, want)
		}
	}
}

func TestDependencies(t *testing.T) {
	for text, want := range map[string]string{
		"SINGLETON": "singleton", "singleton,afternotok:1:fit": "afternotok:1,afternotok:fit,singleton", "afterok:1:2?3": "afterok:1?afterok:2?afterany:3",
		"afterok:1_[2-3],1_7": "afterok:1_2,afterok:1_3,afterany:1_7", "after:1+0": "after:1",
		"after:1+5": "the delay", "afterok:1,2?3": "both , and ?", "singleton?1": "singleton with ?", "expand:1": `"expand"`, "afterok": "lacks a job",
		"afterok:$ID": "not expanded", "afterok:1_x": "not a task", "afterok:1_[0-9999]:2_[0-9999]": "10,000",
	} {
		d, err := parseDependency(text)
		if got := d.String(); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %.50s, %v; want %s", text, got, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	symbols := SymbolsOf(func(name string) string {
		return map[string]string{"SLURM_JOB_ID": "5", "SLURM_ARRAY_JOB_ID": "4", "SLURM_ARRAY_TASK_ID": "13", "SLURM_JOB_NAME": "fit"}[name]
	})
	for pattern, want := range map[string]string{"%b/%A_%3a": "3/4_013", "%2b": "03", "%3x_%5s_%4J_%q_%": "fit_batch_0005_%q_%", `\%b`: "%b"} {
		if got, _ := symbols.Expand(pattern); got != want {
			t.Errorf("%s gives %s; want %s", pattern, got, want)
		}
	}
}

func TestSignal(t *testing.T) {
	for text, want := range map[string]string{"B:USR1@90": "{SIGUSR1 1m30s true}", "12": "{SIGUSR2 1m0s false}", "R:sigterm@0": "{SIGTERM 0s false}"} {
		if w, err := parseSignal(text); err != nil || fmt.Sprint(w) != want {
			t.Errorf("%s gives %v, %v; want %s", text, w, err, want)
		}
	}
}

func TestStepOnFewerHosts(t *testing.T) {
	hosts := []Room{{CPUs: 2}, {CPUs: 2}}
	s, err := ParseStep([]string{"-N1", "x"}, func(name string) string { return map[string]string{"SLURM_NTASKS_PER_NODE": "2"}[name] })
	if err == nil {
		err = s.Settle(hosts, 4, 1)
	}
	if err != nil || !slices.Equal(s.Place(hosts), []int{2, 0}) {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestPlace(t *testing.T) {
	for args, want := range map[string]string{"x": "[2 2]", "-n3 x": "[2 1]", "-N1 -n2 x": "[2 0]", "-n5 x": "[]", "-O -n5 x": "[3 2]", "--gpus-per-task=1 -n3 x": "[]"} {
		hosts := []Room{{2, 1}, {2, 1}}
		s, err := ParseStep(strings.Fields(args), func(string) string { return "" })
		if err != nil {
			t.Fatal(err)
		}
		var counts []int
		if s.Settle(hosts, 4, 1) == nil {
			counts = s.Place(hosts)
		}
		if fmt.Sprint(counts) != want {
			t.Errorf("srun %s gives %v; want %s", args, counts, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	example, err := os.ReadFile("../../../examples/jobs/sweep.sbatch")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(example))
	f.Add("#!/bin/sh\n#SBATCH -N2-3 -n5 -G a:2 --mem-per-gpu 1g -w n[1-2] -d afterok:1 --export=A='b,c' -t 1-2:3\ncat \"/a/$b\"")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text, noFlags)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("an error with no line: %v", err)
			}
			return
		}
		s.Inspect(func(string, bool) bool { return false })
		SymbolsOf(func(string) string { return "1" }).Expand(s.Stdout)
		if a, err := s.Allocate(Asked{}); err == nil && (a.Nodes*a.CPUs < a.Tasks*a.CPUsPerTask || a.Memory < 0 || slices.Contains(Spread(a.Tasks, a.Nodes), 0)) {
			t.Fatalf("the tasks don't fit: %+v", a)
		}
	})
}
