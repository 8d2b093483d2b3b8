package lull

import (
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/cli"
)

// asFields says, for each flag of run and submit, how a Go program asks for the same.
var asFields = map[string]Job{
	"shell": {Shell: "true"}, "time": {Time: time.Hour}, "chdir": {Dir: "/"}, "verbose": {Verbose: true},
	"in": {In: x}, "out": {Out: x}, "only": {Only: true}, "env": {Env: []string{"X=1"}},
	"image": {Image: "x"}, "system": {System: "host"}, "live": {Live: true},
	"mount": {Mounts: []string{"/x:rw"}}, "cache": {Caches: x}, "needs": {Needs: x}, "offline": {Offline: true},

	"cpus": {CPUs: 2}, "memory": {Memory: 1 << 30}, "gpus": {GPUs: 1}, "exclusive": {Exclusive: true}, "overflow": {Overflow: true},
	"on": {On: x}, "not-on": {NotOn: x}, "cluster": {Clusters: x}, "not-cluster": {NotClusters: x}, "peers": {Peers: x},
	"together-with": {Together: x}, "apart-from": {Apart: x}, "require": {Require: "true"}, "rank": {Rank: "1"},
	"mapper": {MapperName: "fastest"}, "class": {Class: "x"}, "fact": {Facts: map[string]string{"x": "1"}}, "priority": {Priority: 1},

	"nodes": {Nodes: 2}, "tasks-per-node": {TasksPerNode: 2}, "mpi": {MPI: "auto"},
	"elastic": {Elastic: Elastic{Min: 1, Max: 2}}, "speedup": {Elastic: Elastic{Min: 1, Max: 2, Speedup: "95%"}},

	"name": {Name: "x"}, "home": {Home: "x"}, "hold": {Hold: true}, "begin": {Begin: time.Unix(1, 0)}, "after": {After: x}, "after-any": {AfterAny: x}, "finally": {Finally: "true"},
	"array": {Array: "1-2"}, "each-line": {Items: []string{"a line"}}, "each-file": {Items: []string{"a.csv"}}, "limit": {Limit: 1},
	"retries": {Retries: 1}, "max-failures": {MaxFailures: 1}, "once": {Once: true}, "no-migrate": {NoMigrate: true}, "append": {Append: x},
	"checkpoint":        {Checkpoint: Checkpoint{Path: "x"}},
	"checkpoint-signal": {Checkpoint: Checkpoint{Path: "x", Signal: syscall.SIGUSR1}},
	"checkpoint-every":  {Checkpoint: Checkpoint{Path: "x", Every: time.Hour}},
}

var x = []string{"x"}

// notOfTheJob are the flags that say what the lull command itself does.
var notOfTheJob = map[string]bool{"file": true, "dry-run": true, "wait": true, "tty": true, "port": true}

func TestEveryFlagHasAField(t *testing.T) {
	root := cli.Root(nil, func() *cobra.Command { return &cobra.Command{Use: "sim"} })
	for _, name := range []string{"run", "submit"} {
		command, _, err := root.Find([]string{name})
		if err != nil {
			t.Fatal(err)
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if _, has := asFields[flag.Name]; !has && !notOfTheJob[flag.Name] && !flag.Hidden { // sbatch's options are hidden
				t.Errorf("lull %s --%s has no field; add one to Job, and list it in asFields", name, flag.Name)
			}
		})
	}
}

func TestEveryFieldReachesTheNode(t *testing.T) {
	sent := func(job Job) string {
		if job.Shell == "" {
			job.Command = []string{"true"}
		}
		s, err := job.parse()
		if err != nil {
			t.Fatal(err)
		}
		s.ID = "same"
		submission, err := s.Submission()
		if err != nil {
			t.Fatal(err)
		}
		first, _ := proto.Marshal(submission.Job)
		last, _ := proto.Marshal(submission.Finally)
		return string(first) + string(last)
	}
	flags := map[string]string{sent(Job{}): "no flag"}
	for flag, job := range asFields {
		request := sent(job)
		if other, same := flags[request]; same {
			t.Errorf("the field for --%s makes the same request as %s", flag, other)
		}
		flags[request] = "that for --" + flag
	}
}
