package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// take acts on one #SBATCH option. A later one replaces an earlier.
func (s *Script) take(o given, line int) (err error) {
	// set with no value takes a flag back.
	set := func(flag, value string) {
		s.Settings = slices.DeleteFunc(s.Settings, func(old jobfile.Setting) bool { return old.Flag == flag })
		s.decided[flag] = true
		if value != "" {
			s.Settings = append(s.Settings, jobfile.Setting{Flag: flag, Value: value, Line: line, As: o.as})
		}
	}
	setCount := func(flag string, most int) {
		_, err = count(o.value, 1, most)
		set(flag, o.value)
	}
	gpus := func(parse func(string) (int, bool, error)) (n int) {
		var typed bool
		n, typed, err = parse(o.value)
		if typed {
			s.warn("gpu", line, o.as+": the type of GPU is ignored; choose hosts with #LULL --require")
		}
		return n
	}
	warnOfScratch := func() {
		if _, scratch := lessScratch(o.value); scratch != "" {
			s.warn("scratch", line, fmt.Sprintf("%s: %s means nothing here, and is ignored; local disk is at $TMPDIR, and #LULL --require chooses hosts", o.as, scratch))
		}
	}
	// outweigh is for an option that is worked out later, and only if that flag isn't given.
	outweigh := func(flag string) {
		s.decided[flag] = true
		if line == 0 {
			set(flag, "")
		}
	}
	w := &s.wants
	switch o.name {
	case "job-name":
		set("name", o.value)
	case "chdir", "workdir":
		set("chdir", o.value)
	case "container":
		set("image", o.value)
	case "hold", "wait":
		set(o.name, "true")
	case "exclusive":
		set(o.name, "true")
		kind := strings.ToLower(o.value)
		if w.ownShare = kind == "user" || kind == "mcs"; !w.ownShare && !slices.Contains([]string{"", "exclusive", "topo"}, kind) {
			err = fmt.Errorf("%q is not user, mcs or topo; leave the value out", o.value)
		}
	case "test-only":
		set("dry-run", "true")
	case "requeue", "no-requeue":
		set("once", strconv.FormatBool(o.name == "no-requeue"))
	case "nice":
		var nice int
		nice, err = count(cmp.Or(o.value, "100"), -1<<31+3, 1<<31-3)
		set("priority", strconv.Itoa(-nice))
	case "time":
		limit, wrong := parseTime(o.value)
		set("time", "")
		if limit > 0 {
			set("time", limit.String())
		}
		err = wrong
	case "array":
		o.value, err = parseArray(o.value)
		set("array", o.value)
	case "dependency":
		s.Dependency, err = parseDependency(o.value)
		s.Dependency.Given = jobfile.Setting{Line: line, As: o.as}
		set("after", strings.Join(s.Dependency.takeWhole(depend.Success), ","))
		set("after-any", strings.Join(s.Dependency.takeWhole(depend.End), ","))
	case "nodelist":
		w.named, err = Hosts(o.value)
		set("on", strings.Join(w.named, ","))
	case "exclude":
		names, wrong := Hosts(o.value)
		set("not-on", strings.Join(names, ","))
		err = wrong
	case "nodes":
		if w.sizes, err = parseNodes(o.value); err == nil {
			set("nodes", strconv.Itoa(w.sizes[0]))
		}
	case "tres-per-task":
		options, wrong := perTask(o)
		for _, each := range options {
			wrong = cmp.Or(wrong, s.take(each, line))
		}
		warnOfScratch()
		err = wrong
	case "cpus-per-task":
		setCount("cpus", model.MaxCPUs)
	case "ntasks-per-node", "tasks-per-node":
		setCount("tasks-per-node", model.MaxRanks)
	case "ntasks":
		w.tasks, err = count(o.value, 1, maxTasks)
	case "ntasks-per-gpu", "ntasks-per-tres":
		w.tasksPerGPU, err = count(o.value, 1, model.MaxRanks)
	case "sockets-per-node":
		w.sockets = placed{line: line, as: o.as}
		w.sockets.n, _ = count(o.value, 1, model.MaxRanks) // it may also be a range or *
	case "ntasks-per-socket":
		w.tasksPerSocket = placed{line: line, as: o.as}
		w.tasksPerSocket.n, err = count(o.value, 1, model.MaxRanks)
	case "mincpus":
		w.leastCPUs, err = count(o.value, 1, model.MaxCPUs)
	case "cpus-per-gpu":
		outweigh("cpus")
		w.cpusPerGPU, err = count(o.value, 1, model.MaxCPUs)
	case "mem", "mem-per-cpu", "mem-per-gpu":
		outweigh("memory")
		if line > 0 && w.memoryBy != "" && w.memoryBy != o.name {
			return fmt.Errorf("--%s is given too; keep one of them", w.memoryBy)
		}
		w.memoryBy = o.name
		w.memory, err = parseMemory(o.value)
	case "gres":
		warnOfScratch()
		set("gpus", strconv.Itoa(gpus(parseGres)))
	case "gpus-per-node":
		set("gpus", strconv.Itoa(gpus(parseGPUs)))
	case "gpus":
		outweigh("gpus")
		w.gpus = gpus(parseGPUs)
	case "gpus-per-task":
		outweigh("gpus")
		w.gpusPerTask = gpus(parseGPUs)
	case "distribution":
		w.cyclic, err = parseDistribution(o.value)
	case "input", "output", "error", "open-mode", "export":
		err = s.Surroundings.take(o)
	case "parsable", "quiet", "verbose", "ignore-pbs", "wait-all-nodes": // as it is anyway
	case "wrap":
		if line > 0 {
			s.warn(o.name, line, "--wrap is ignored in a directive, as by sbatch, and the script's own commands run")
		} else if s.Wraps = o.value; strings.TrimSpace(o.value) == "" {
			err = errors.New("there is no command to run; give it a shell line")
		}
	case "begin":
		set("begin", o.value)
	case "signal":
		s.Warning, err = parseSignal(o.value)
	case "constraint":
		s.warn(o.name, line, o.as+" is ignored; choose hosts with #LULL --require")
	default:
		if !isIdle(o.name) && !slices.Contains([]string{"batch", "get-user-env", "kill-on-invalid-dep"}, o.name) {
			return unsupported("take it out if the job can do without")
		}
		s.warn(o.name, line, o.as+" means nothing here, and is ignored")
	}
	if line > 0 && slices.Contains([]string{"output", "error", "input", "chdir", "job-name"}, o.name) && (strings.Contains(o.value, "$") || strings.HasPrefix(o.value, "~")) {
		s.warn(o.name, line, o.as+": variables and ~ are not expanded in a directive, as by sbatch")
	}
	return err
}

// countSockets lets the two options about sockets give a host's tasks, if nothing else does. Otherwise they only bind.
func (s *Script) countSockets() {
	const flag = "tasks-per-node"
	sockets, each := s.wants.sockets, s.wants.tasksPerSocket
	if n := sockets.n * each.n; n > 0 && s.wants.tasks == 0 && !slices.ContainsFunc(s.Settings, func(old jobfile.Setting) bool { return old.Flag == flag }) {
		s.Settings = append(s.Settings, jobfile.Setting{Flag: flag, Value: strconv.Itoa(n), Line: each.line, As: each.as})
		return
	}
	for _, o := range []placed{sockets, each} {
		if o.as != "" {
			s.warn(o.as, o.line, o.as+" means nothing here, and is ignored")
		}
	}
}
