package launcher

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/launch/mpi"
	"github.com/lullpool/lull/internal/launch/proc"
	"github.com/lullpool/lull/internal/launch/srun"
	"github.com/lullpool/lull/internal/sandbox/runner"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/spec/slurm"
)

// runGang is one host's task in an MPI job or a Slurm script. Every host runs an agent,
// and the first also runs mpirun or the script.
func runGang(p *launch.Plan, argv []string) (int, error) {
	scratch, err := os.MkdirTemp("", "lull-mpi-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(scratch)
	g, err := describe(p, argv, scratch)
	if err != nil {
		return 0, err
	}
	if p.Batch != nil && len(g.Members) == 1 { // it needs no agent
		return srun.RunScript(g, nil)
	}
	agent, err := g.Listen(p.Task)
	if err != nil {
		return 0, err
	}
	defer agent.Close()
	if p.Task == 0 {
		return lead(g, p.MPI, agent.Files)
	}
	proc.OutliveSignals()
	<-agent.Dismissed
	agent.Files.Finish(os.Stderr)
	return 0, nil
}

// describe works out this task's part, and writes the files that mpirun and its helpers read.
func describe(p *launch.Plan, argv []string, scratch string) (*gang.Gang, error) {
	g := &gang.Gang{Key: os.Getenv(model.KeyVariable), Argv: argv, Tools: filepath.Dir(os.Args[0]), Batch: p.Batch, Began: time.Now()}
	var err error
	g.Members, err = members(p)
	if p.MPI == "" {
		g.Key = rand.Text()
	}
	if err == nil {
		g.Dir, err = os.Getwd()
	}
	if err != nil {
		return nil, err
	}
	if g.Key == "" || p.Task >= len(g.Members) {
		return nil, errors.New("the job's home sent no key, or no place, for this host")
	}
	if len(g.Members) == 1 { // which may have no other network
		g.Members[0].Address = "127.0.0.1"
	}
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		g.Input = fmt.Sprintf("/proc/%d/fd/0", os.Getpid())
	}
	g.Interface = gang.InterfaceWith(g.Members[p.Task].Address)
	// The last rank has the least CPUs, and only mpirun knows which rank a process is, so all get that count.
	env := environ.Unset(p.WithCPUs(os.Environ(), p.Ranks-1), model.KeyVariable, "LULL_RANK", "LULL_LOCAL_RANK")
	env = environ.Set(env, gang.Variable+"="+scratch+"/gang", "PATH="+g.Tools+":"+cmp.Or(environ.Get(env, "PATH"), runner.DefaultPath))
	env = environ.Suggest(env, launch.ShellVariable, "HWLOC_COMPONENTS=-gl") // the gl component would connect to the owner's X displays
	if p.Task > 0 {                                                          // Open MPI takes ranks on hosts of one name to share memory
		env = environ.Set(env, "PMIX_HOSTNAME="+mpi.HostNames(g)[p.Task])
	}
	if p.Batch != nil {
		env, g.Submitted = srun.WithSlurm(p, env, g), p.Submitted(os.Environ())
	}
	if p.MPI != launch.OpenMPI && (p.Batch == nil || p.Batch.Tasks > 1) && mpi.LinkedWith(argv[0]) != launch.OpenMPI {
		if env, err = mpi.WithFinalizeFix(env, scratch+"/finalize.so"); err != nil {
			return nil, err
		}
	}
	g.Env = mpi.WithMPICH(g, mpi.WithOpenMPI(g, env, scratch+"/openmpi.hosts"), scratch+"/mpich.hosts")
	var encoded bytes.Buffer
	return g, errors.Join(gob.NewEncoder(&encoded).Encode(g), os.WriteFile(scratch+"/gang", encoded.Bytes(), 0o600), mpi.WriteHostfiles(g, scratch))
}

// members lists the job's hosts. A script's have as many ranks as it has tasks there.
func members(p *launch.Plan) (members []jobfile.Member, err error) {
	if p.MPI == "" { // a script that is no gang
		return []jobfile.Member{{Node: os.Getenv("LULL_NODE"), Ranks: p.Batch.Tasks}}, nil
	}
	list, err := os.ReadFile(os.Getenv(launch.MembersVariable))
	if err == nil {
		err = json.Unmarshal(list, &members)
	}
	if p.Batch != nil {
		for i, tasks := range slurm.Spread(p.Batch.Tasks, len(members)) {
			members[i].Ranks = tasks
		}
	}
	return members, err
}

// lead runs mpirun, or the script that will, once all agents answer.
func lead(g *gang.Gang, kind string, files *gang.Sharing) (int, error) {
	argv, stdin := g.Argv, os.Stdin
	if kind != launch.Manual && !mpi.IsMpirun(argv[0]) {
		launcher, err := mpi.FindMpirun(kind, argv[0])
		if err != nil {
			return model.CodeNotFound, fmt.Errorf("%s %w", g.Members[0].Node, err)
		}
		// Each host knows the command and its directory, so mpirun can't misread either.
		argv = []string{launcher, "-n", os.Getenv("LULL_SIZE"), "-wdir", "/", launch.RankName}
		if g.Input != "" { // rank 0 takes it, since MPICH's mpiexec fails if that reads slowly
			if stdin, err = os.Open(os.DevNull); err != nil {
				return 0, err
			}
		}
	}
	dismiss, err := g.Assemble()
	defer dismiss()
	if err != nil {
		return 0, err
	}
	if g.Batch != nil {
		return srun.RunScript(g, files)
	}
	return g.RunFirst(argv, nil, stdin, os.Stdout, os.Stderr)
}
