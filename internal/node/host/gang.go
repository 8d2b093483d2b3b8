package host

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/launch/environ"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

func (c *claim) regroup(hostList *model.HostList) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hostList = hostList
	select {
	case c.regrouped <- struct{}{}:
	default:
	}
}

// member keeps a parallel job's task informed. A nil one does nothing.
type member struct {
	*claim
	task    int
	notice  context.Context // ends when an elastic worker has to leave
	retired chan struct{}
	tending sync.WaitGroup
}

// joinGang makes a task one member of its job, if that is a parallel one.
func (c *claim) joinGang(as model.Assignment, task *sandbox.Task) (*member, error) {
	gang := &c.Job.Gang
	if c.Job.Command.Condor != "" {
		return nil, c.useStarter(task)
	} else if !gang.Enabled() {
		return nil, c.useLauncher(launch.Plan{Ranks: 1}, as, task)
	}
	m := &member{claim: c, task: as.Task, notice: context.Background(), retired: make(chan struct{})}
	c.mu.Lock()
	hostList := c.hostList
	if gang.Elastic {
		m.notice = c.warned
	}
	c.mu.Unlock()
	if hostList == nil || hostList.Find(as.Task) < 0 {
		return nil, errors.New("its home did not say who is in the gang")
	}
	if err := c.joinNetwork(hostList, as.Task); err != nil {
		return nil, err
	}
	list, err := m.post()
	if err != nil {
		return nil, err
	}
	task.Env = launch.Env(task.Env, hostList, as.Task, gang.Elastic, list)
	if hostList.Private {
		task.Env = environ.Suggest(task.Env, launch.PrivateEnv()...)
	}
	return m, c.useLauncher(launch.Plan{Task: as.Task, Ranks: hostList.Members[hostList.Find(as.Task)].Ranks, MPI: gang.MPI}, as, task)
}

// useLauncher has the launcher start a task's command, unless the command can be the task itself.
func (c *claim) useLauncher(plan launch.Plan, as model.Assignment, task *sandbox.Task) error {
	script, names := c.Job.Command.Script, launch.Names
	if script == nil && plan.Direct() {
		return nil
	}
	plan.Threads = launch.ThreadCounts(&c.Job.Command)
	if script != nil {
		if script.Word >= len(task.Argv) {
			return errors.New("its home gave the script no place in the command")
		}
		path, err := c.runner.WriteTool(model.ScriptFile, []byte(script.Text))
		if err != nil {
			return err
		}
		task.Argv, names = slices.Clone(task.Argv), launch.ScriptNames()
		task.Argv[script.Word] = path
		plan.Batch = launch.NewBatch(c.Job, as)
	}
	tools, err := c.runner.InstallProgram(names...)
	task.Argv = plan.Command(tools, task.Argv)
	return err
}

// useStarter has the starter run a task of an HTCondor file.
func (c *claim) useStarter(task *sandbox.Task) error {
	words, err := c.runner.WriteTool("condor", []byte(c.Job.Command.Condor))
	if err != nil {
		return err
	}
	tools, err := c.runner.InstallProgram(launch.StarterName)
	task.Argv = []string{tools + "/" + launch.StarterName, words}
	return err
}

// post replaces the task's list of members, and returns its path.
func (m *member) post() (string, error) {
	m.mu.Lock()
	hostList := m.hostList
	m.mu.Unlock()
	list := jobfile.Members(hostList)
	if i := hostList.Find(m.task); i >= 0 && m.notice.Err() != nil {
		list[i].Leaving = true // the home has yet to hear of it
	}
	data, err := json.Marshal(list)
	if err != nil {
		return "", err
	}
	return m.runner.WriteTool("members.json", append(data, '\n'))
}

// tend keeps the list current, and tells an elastic worker when it has to leave.
func (m *member) tend(process *sandbox.Process) {
	if m == nil {
		return
	}
	repost := func() {
		if _, err := m.post(); err != nil {
			m.s.Log.Warn("could not renew a task's list of members", "job", m.Job.ID, "error", err)
		}
	}
	m.tending.Go(func() {
		for notice := m.notice.Done(); ; {
			select {
			case <-m.retired:
				return
			case <-m.regrouped:
				repost()
			case <-notice:
				notice = nil
				repost()
				if !process.Tell(unix.SIGTERM, false) {
					process.Signal(unix.SIGTERM)
				}
			}
		}
	})
}

// retire stops tend, and waits until it no longer uses the runner, which another claim may get.
func (m *member) retire() {
	if m != nil {
		close(m.retired)
		m.tending.Wait()
	}
}
