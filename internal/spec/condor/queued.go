package condor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// addJob queues one of HTCondor's jobs, as a task of the group that has its needs.
func (c *cluster) addJob(at place, commands []command) error {
	v, key, err := c.expandCommands(commands)
	if err != nil {
		return err
	}
	universe := v.oneOf("universe", "vanilla container docker local scheduler")
	local := universe == "local" || universe == "scheduler"
	transfer := strings.NewReplacer("true", "yes", "false", "no").Replace(v.oneOf("should_transfer_files", "yes no if_needed true false"))
	if v.err != nil {
		return v.err
	}
	key += fmt.Sprint(local, transfer == "no")
	g := c.byNeeds[key]
	if g == nil {
		if len(c.groups) == MaxJobs {
			return at.errorf("queue: its jobs have more than %d different sets of requests and requirements; give those that are alike the same", MaxJobs)
		}
		g = &group{needs: c.needsOf(v), cluster: c}
		if local {
			g.set(v.set["universe"], "live", true)
			c.warn(v.set["universe"].place, "a job of this universe runs on any host, where it sees your files; to keep it here, give --on")
		} else if transfer == "no" {
			g.set(v.set["should_transfer_files"], "live", true)
		}
		if v.has("checkpoint_exit_code") {
			g.set(v.set["checkpoint_exit_code"], "checkpoint", fmt.Sprint(".condor-checkpoint-", c.id))
		}
		c.byNeeds[key], c.groups = g, append(c.groups, g)
	}
	switch {
	case !v.has("executable") && c.defined["shell"] != nil:
		return c.defined["shell"].fault(errors.New("a shell would read the job's items as commands; put the line in a script, and name that as the executable"))
	case !v.has("executable"):
		return at.errorf("queue: there is no executable before it; add executable = PROGRAM")
	case !g.image && (universe == "container" || universe == "docker"):
		return v.set["universe"].fault(errors.New("it needs a container_image"))
	}
	t := c.taskOf(v, g, local, transfer)
	if c.checkFiles(v, t); v.err != nil {
		return v.err
	}
	if v.flag("noop_job", false) {
		t = &Task{Cluster: t.Cluster, Process: t.Process}
	}
	if err := g.add(t); err != nil {
		return at.errorf("queue: %v", err)
	}
	return v.err
}

func (c *cluster) taskOf(v *values, g *group, local bool, transfer string) *Task {
	t := &Task{
		Cluster: c.id, Process: c.queued, Dir: within(c.Dir, Join(c.dir, v.text("initialdir"))),
		Executable: v.text("executable"), Arguments: parsed(v, "arguments", nil, splitArguments), Environment: parsed(v, "environment", nil, splitEnvironment),
		Inputs: parsed(v, "transfer_input_files", nil, splitFiles), Outputs: parsed(v, "transfer_output_files", nil, splitFiles),
		Listed: v.has("transfer_output_files"), Remaps: parsed(v, "transfer_output_remaps", nil, splitRemaps), KeepPaths: v.flag("preserve_relative_paths", false),
		OnSuccess: v.oneOf("when_to_transfer_output", "on_exit on_exit_or_evict on_success") == "on_success", Success: v.whole("success_exit_code", 0),
		Checkpoints: v.has("checkpoint_exit_code"), CheckpointCode: v.whole("checkpoint_exit_code", 0), CheckpointFiles: parsed(v, "transfer_checkpoint_files", nil, splitFiles),
	}
	stream := func(text string) (string, error) {
		if text == os.DevNull {
			return "", nil
		}
		return within(Join(c.Dir, t.Dir), text), refuseURLs(text)
	}
	t.Input, t.Output, t.Error, t.Log = parsed(v, "input", "", stream), parsed(v, "output", "", stream), parsed(v, "error", "", stream), parsed(v, "log", "", stream)
	v.check("executable", refuseURLs(t.Executable))
	// In an image, a whole path is taken to be the image's.
	if t.SendExecutable = v.flag("transfer_executable", !g.image || !filepath.IsAbs(t.Executable)); t.SendExecutable {
		t.Executable = within(c.Dir, Join(c.dir, t.Executable))
	}
	// IF_NEEDED may go either way in HTCondor. A file that names nothing to transfer can only have counted on a shared disk.
	names := t.Inputs != nil || t.Listed || t.Remaps != nil || t.CheckpointFiles != nil
	t.Scratch = !local && (transfer == "yes" || transfer != "no" && (names || g.image))
	for _, name := range []string{"transfer_input_files", "transfer_output_files", "transfer_output_remaps", "transfer_checkpoint_files"} {
		if transfer == "no" && v.text(name) != "" {
			v.check(name, errors.New("should_transfer_files is NO; take out one of the two"))
		}
	}
	for _, name := range t.CheckpointFiles {
		if !filepath.IsLocal(name) {
			v.check("transfer_checkpoint_files", fmt.Errorf("%.100s is not in the job's scratch directory", name))
		}
	}
	if !t.Scratch {
		t.Inputs, t.Outputs, t.Listed, t.Remaps, t.CheckpointFiles = nil, nil, false, nil, nil
	} else if m := v.set["when_to_transfer_output"]; m != nil && strings.EqualFold(m.value, "on_exit_or_evict") && !t.Checkpoints {
		c.warn(m.place, m.name+": an evicted task starts again with its inputs; to keep its work, use checkpoint_exit_code")
	}
	return t
}

// within makes a path that lies in dir start from there, since a host may show that directory at another path.
func within(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, dir+"/"); ok {
		return cmp.Or(strings.TrimLeft(rest, "/"), ".")
	} else if path == dir {
		return "."
	}
	return path
}

// checkFiles refuses a task whose files are missing, unless a job before it may be about to make them.
func (c *cluster) checkFiles(v *values, t *Task) {
	for _, stream := range [][2]string{{"output", t.Output}, {"error", t.Error}, {"log", t.Log}} {
		if stream[1] != "" && c.isDir(Join(t.Dir, stream[1])) {
			v.check(stream[0], fmt.Errorf("%.200q is a directory; name a file in it", stream[1]))
		}
	}
	for pair := range slices.Chunk(t.Remaps, 2) { // only the job knows whether its output is a directory too
		if filepath.Ext(pair[0]) != "" && c.isDir(Join(t.Dir, pair[1])) {
			m := v.set["transfer_output_remaps"]
			c.warn(m.place, fmt.Sprintf("%s: %.200q is a directory, so the job will fail if %.200q is a file; give the file's whole new name", m.name, pair[1], pair[0]))
			break
		}
	}
	if c.Waits || c.node.waits() || v.flag("skip_filechecks", false) || v.flag("noop_job", false) {
		return
	}
	need := func(command, path string) {
		if !strings.Contains(path, RetryMark) && !c.exists(path) {
			v.check(command, fmt.Errorf("%.200q does not exist; check the path, which starts from %s", path, c.Dir))
		}
	}
	if v.has("initialdir") {
		need("initialdir", t.Dir)
	}
	if t.SendExecutable && (t.Scratch || !model.InSystemDir(t.Executable)) { // on a shared disk, hosts may have more software
		need("executable", t.Executable)
	}
	if t.Input != "" {
		need("input", Join(t.Dir, t.Input))
	}
	for _, name := range t.Inputs {
		need("transfer_input_files", Join(t.Dir, name))
	}
}
