//go:build linux

package test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The promises that the checker holds a history to.
const (
	promiseOwner    = "no guest runs in a pause"
	promiseKept     = "an accepted job ends, and a refused one never runs"
	promiseFinal    = "a task has one final state"
	promiseOutput   = "outputs and logs are right"
	promiseResult   = "a result is that of one attempt that finished"
	promiseFence    = "a fenced task or service never runs twice at once"
	promiseOnce     = "an attached or --once task never starts twice"
	promiseRetries  = "only a documented cause fails a task"
	promiseReason   = "every wait has a reason"
	promiseGang     = "a gang's result is from one start"
	promiseState    = "the service's state goes back only as documented"
	promiseAnswer   = "the service's answers are its own, each given once"
	promiseVersion  = "a task reads one version of a file"
	promiseRevoked  = "a revoked node gets no new work"
	promiseCommands = "a command fails only in a fault"
)

// These are the documented figures, not read from Lull's code.
const (
	soakLease     = 15 * time.Second
	soakMaxLosses = 5
	// soakLeeway is for a busy machine, on which a guest may wait long for the CPU.
	soakLeeway = 15 * time.Second
)

type soakVerdict struct {
	*soakHistory
	byTask   map[soakTask][]*soakAttempt
	checks   map[string]int
	breaches []string
}

func (v *soakVerdict) check(promise string, holds bool, format string, args ...any) bool {
	if v.checks[promise]++; !holds {
		v.breaches = append(v.breaches, promise+": "+fmt.Sprintf(format, args...))
	}
	return holds
}

func (j *soakJob) String() string {
	return fmt.Sprintf("%s (%s, from %s, at home on %s, %.1fs to %.1fs)", j.name, j.kind, j.origin, j.home, j.from.Seconds(), j.to.Seconds())
}

func (a *soakAttempt) String() string {
	return fmt.Sprintf("attempt %s of %s task %d (on %s, %.2fs to %.2fs)", a.id, a.job, a.task, a.node, a.life().from.Seconds(), a.life().to.Seconds())
}

// judgeSoak knows nothing of Lull but its manual.
func judgeSoak(h *soakHistory) *soakVerdict {
	v := &soakVerdict{soakHistory: h, byTask: map[soakTask][]*soakAttempt{}, checks: map[string]int{}}
	for _, a := range h.attempts {
		v.byTask[soakTask{a.job, a.task}] = append(v.byTask[soakTask{a.job, a.task}], a)
	}
	jobs := map[string]*soakJob{soakServiceName: {name: soakServiceName, home: h.service.homes[0], later: h.service.homes[1:]}}
	for _, j := range h.jobs {
		jobs[j.name] = j
		v.judgeJob(j)
	}
	for _, r := range h.readings {
		v.judgeReading(r)
	}
	v.judgeService()
	for _, a := range h.attempts {
		for _, f := range h.faults {
			if slices.Contains(f.nodes, a.node) {
				v.judgeGuest(a, jobs[a.job], f)
			}
		}
	}
	for _, e := range h.errors {
		v.check(promiseCommands, h.troubled(e.soakSpan, e.nodes), "at %.1fs on %s, %s", e.to.Seconds(), e.nodes[0], e.text)
	}
	return v
}

func (v *soakVerdict) judgeGuest(a *soakAttempt, j *soakJob, f *soakFault) {
	if f.kind == faultPause && a.life().meets(soakSpan{f.paused.from - time.Second, f.paused.to}) {
		i := slices.IndexFunc(a.signs, func(at time.Duration) bool { return f.paused.from < at && at < f.paused.to })
		// One that has state is thawed to save it, and is then gone.
		saving := i >= 0 && (j.kind.checkpoints() || j.name == soakServiceName) && a.life().to-a.signs[i] <= soakGrace+time.Second
		v.check(promiseOwner, i < 0 || saving, "%s ran at %s, in the pause from %s to %s", a, a.signs[max(i, 0)], f.paused.from, f.paused.to)
	}
	// What the node was sent before may start until its lease ends.
	if known, ok := f.known[j.home]; ok && len(j.later) == 0 {
		v.check(promiseRevoked, j.from < known && a.life().from < known+soakLease+soakLeeway, "%s started, though %s knew at %s", a, j.home, known)
	}
}

func (v *soakVerdict) judgeJob(j *soakJob) {
	for index := range j.tasks {
		attempts := v.byTask[soakTask{j.name, index}]
		if j.kind == workOnce || j.kind.attached() {
			v.check(promiseOnce, len(attempts) <= 1, "%s: %s", j, attempts)
		}
		if j.kind == workFenced {
			v.judgeFence(attempts)
		}
		if strings.Contains(j.refusal, "not accepted") {
			v.check(promiseKept, len(attempts) == 0, "%s ran, though submit said %q", j, j.refusal)
		}
	}
	var lastWait soakWhy
	for _, lastWait = range j.waits {
		explained := lastWait.Summary != "" && (lastWait.Summary != "it is waiting for hosts" || len(lastWait.Reasons) > 0)
		for _, reason := range lastWait.Reasons {
			explained = explained && reason.Text != "" && len(reason.Hosts) > 0
		}
		v.check(promiseReason, explained, "%s: %+v", j, lastWait)
	}
	if !j.accepted || !v.check(promiseKept, j.ended, "%s never ended; why: %+v; its tasks: %+v", j, lastWait, j.listed) {
		return
	}
	if j.kind.attached() {
		v.judgeRun(j)
	} else {
		v.judgeBatch(j)
	}
}

func (v *soakVerdict) judgeFence(attempts []*soakAttempt) {
	for i, a := range attempts {
		j := slices.IndexFunc(attempts[:i], func(b *soakAttempt) bool { return a.life().meets(b.life()) })
		v.check(promiseFence, j < 0, "%s and %s", attempts[max(j, 0)], a)
	}
}

func (v *soakVerdict) judgeRun(j *soakJob) {
	if j.code == 125 {
		nodes := []string{j.origin}
		for index := range j.tasks {
			attempts := v.byTask[soakTask{j.name, index}]
			if len(attempts) == 0 { // so any node may have been its host
				nodes = nil
				break
			}
			nodes = append(nodes, attempts[0].node)
		}
		v.check(promiseRetries, v.troubled(j.soakSpan, nodes) && strings.Contains(j.stderr, "lull: "), "%s ended with 125 and no fault: %q", j, j.stderr)
		return
	}
	v.check(promiseOutput, j.succeeded(), "%s ended with %d, not %d: %q", j, j.code, j.exitCode(), j.stderr)
	tasks := make([]taskStatus, j.tasks)
	for index := range tasks {
		tasks[index] = taskStatus{Index: index, State: "succeeded"}
	}
	v.judgeOutputs(j, tasks)
}

func (v *soakVerdict) judgeBatch(j *soakJob) {
	if !v.check(promiseFinal, len(j.listed) == j.tasks, "%s lists %d tasks, not %d", j, len(j.listed), j.tasks) {
		return
	}
	failed := 0
	for index, task := range j.listed {
		finals := slices.DeleteFunc(slices.Clone(j.finals), func(f taskStatus) bool { return f.Index != index })
		if len(j.later) > 0 { // each home tells the times by its own clock
			finals = slices.CompactFunc(finals, func(a, b taskStatus) bool { a.Started, a.Ended = b.Started, b.Ended; return a == b })
		}
		v.check(promiseFinal, task.Index == index && (len(finals) == 1 || v.forked(j)), "%s task %d was listed as %+v", j, index, finals)
		if task.State != "succeeded" {
			failed++
		}
		v.check(promiseRetries, task.State == "succeeded" || task.State == "failed" && v.excused(j, task), "%s: %+v; the witness saw %s",
			j, task, v.byTask[soakTask{j.name, index}])
	}
	v.check(promiseOutput, (j.code == 0) == (failed == 0), "%s has %d failed tasks, and `lull wait` ended with %d: %s", j, failed, j.code, j.notices)
	if j.kind.gang() {
		v.check(promiseGang, failed == 0 || failed == j.tasks, "%s: %+v", j, j.listed)
	}
	v.judgeOutputs(j, j.listed)
}

// forked reports whether a job may have gone on at a home that was cut off, and at its next one too. Its outputs must still
// come once, but its logs and its list of tasks may tell of other attempts.
func (v *soakVerdict) forked(j *soakJob) bool {
	alone := j.kind != workOnce && j.kind != workFenced && !j.kind.gang()
	hosts := []string{j.home} // a home that was alone ran them on its own side
	for index := range j.tasks {
		for _, a := range v.byTask[soakTask{j.name, index}] {
			hosts = append(hosts, a.node)
		}
	}
	return alone && len(j.later) > 0 && v.troubled(j.soakSpan, hosts, faultCut, faultSplit)
}

// excused reports whether the manual lets a task fail so, though it has no fault of its own.
func (v *soakVerdict) excused(j *soakJob, task taskStatus) bool {
	if j.kind == workOnce {
		return (task.Ending == "lost" || task.Ending == "evicted") && v.troubled(j.soakSpan, append([]string{j.home, task.Node}, j.later...)) ||
			task.Ending == "faulted" && v.troubled(j.soakSpan, []string{task.Node}, faultFill)
	}
	worn := func(task taskStatus) bool {
		return task.Ending == "lost" && task.Attempts >= soakMaxLosses && strings.Contains(task.Reason, "hosts lost under this task")
	}
	return v.troubled(j.soakSpan, nil) && (worn(task) || j.kind.gang() && slices.ContainsFunc(j.listed, worn))
}

// judgeOutputs works out all that the tasks which succeeded must have left. Only the name of the
// attempt is taken from the outputs, and the witness must have seen that one finish.
func (v *soakVerdict) judgeOutputs(j *soakJob, tasks []taskStatus) {
	var stdout, results, starts []string
	files, want := maps.Clone(j.files), map[string]soakFile{}
	failed := map[string]bool{}
	for index, task := range tasks {
		out, state := fmt.Sprint("out-", index), fmt.Sprint("state-", index)
		if task.State != "succeeded" { // it may leave what it had written so far
			failed[fmt.Sprint(index)] = true
			maps.DeleteFunc(files, func(name string, _ soakFile) bool { return strings.HasSuffix(name, fmt.Sprint("-", index)) })
			continue
		}
		words := append(strings.Fields(files[out].text), "", "", "", "")
		attempts := v.byTask[soakTask{j.name, index}]
		i := slices.IndexFunc(attempts, func(a *soakAttempt) bool {
			return a.id == words[2] && a.done && (task.Node == "" || a.node == task.Node || v.forked(j))
		})
		if !v.check(promiseResult, i >= 0, "%s: %s has %q, and the task is %+v; the witness saw %s", j, out, files[out].text, task, attempts) {
			return
		}
		sum := j.steps * (j.steps + 1) / 2
		result := fmt.Sprint(index, " ", j.factor*(index+1)+sum, " ", attempts[i].id)
		if start := words[3]; j.kind.gang() {
			result, starts = result+" "+start, append(starts, start)
			hosts := strings.Split(start[strings.LastIndex(start, "/")+1:], ",")
			v.check(promiseGang, start == starts[0] && len(hosts) == j.tasks && hosts[index] == attempts[i].node, "%s: %s is of %s, and rank 0 of %s", j, attempts[i], start, starts[0])
		}
		for step := 1; j.kind == workSaving && step <= j.steps; step++ {
			stdout = append(stdout, fmt.Sprint(index, " step ", step))
		}
		stdout, results = append(stdout, result), append(results, result)
		if want[out] = (soakFile{text: result + "\n"}); index%4 == 0 {
			want[out] = soakFile{result + "\n", soakPadding}
		}
		if j.kind.checkpoints() {
			want[state] = soakFile{text: fmt.Sprintln(attempts[i].id, j.steps, sum)}
		}
	}
	compare := func(what, text string, want []string, ordered bool, ignored func(line string) bool) {
		got := slices.DeleteFunc(slices.Collect(strings.Lines(text)), ignored)
		lines := make([]string, len(want))
		for i := range want {
			lines[i] = want[i] + "\n"
		}
		if !ordered {
			slices.Sort(got)
			slices.Sort(lines)
		}
		same := 0
		for same < min(len(got), len(lines)) && got[same] == lines[same] {
			same++
		}
		v.check(promiseOutput, slices.Equal(got, lines), "%s: from line %d on, %s is\n%.500q, not\n%.500q",
			j, same+1, what, strings.Join(got[same:], ""), strings.Join(lines[same:], ""))
	}
	ofFailed := func(line string) bool { task, _, _ := strings.Cut(line, " "); return failed[task] }
	if !v.forked(j) {
		compare("stdout", j.stdout, stdout, !j.kind.attached(), ofFailed)
		compare("stderr", j.stderr, results, !j.kind.attached(), func(line string) bool {
			return ofFailed(line) || j.kind.attached() && strings.HasPrefix(line, "lull: ") // a run says why it waits
		})
	}
	if !j.kind.attached() && !j.kind.gang() && !j.kind.checkpoints() {
		compare("the --append file", files["all"].text, results, false, func(string) bool { return false })
		delete(files, "all")
	}
	v.check(promiseOutput, maps.Equal(files, want), "%s: its files are\n%.3000s, not\n%.3000s", j, fmt.Sprint(files), fmt.Sprint(want))
}

func (v *soakVerdict) judgeService() {
	s, instances := v.service, v.byTask[soakTask{job: soakServiceName}]
	v.judgeFence(instances)
	given := map[soakState]bool{}
	for _, answer := range s.answers {
		v.check(promiseAnswer, !given[answer] && slices.ContainsFunc(instances, func(a *soakAttempt) bool {
			return a.id == answer.writer && a.resumed.count < answer.count && answer.count <= a.wrote
		}), "%v", answer)
		given[answer] = true
	}
	for _, said := range s.failures {
		v.check(promiseKept, !strings.Contains(said, "nothing is named") || strings.Contains(said, "unless on"), "a caller was told %q", said)
	}
	if v.check(promiseKept, s.removed && len(instances) > 0, "the service could not be called and removed") {
		last := instances[len(instances)-1]
		v.judgeHandover(last, s.final, last.life().to)
	}
	for i := 1; i < len(instances); i++ {
		v.judgeHandover(instances[i-1], instances[i].resumed, instances[i].life().from)
	}
}

// judgeHandover checks the state that was found after an instance. It must be one that the instance had, and
// its last unless its host crashed or was out of its home's reach.
func (v *soakVerdict) judgeHandover(a *soakAttempt, found soakState, at time.Duration) {
	had := found == a.resumed || found.writer == a.id && a.resumed.count < found.count && found.count <= a.writing
	during := soakSpan{a.life().from, at}
	mayLose := v.troubled(during, []string{a.node}, faultKill, faultDestroy, faultStop, faultRevoke) ||
		v.troubled(during, append([]string{a.node}, v.service.homes...), faultCut, faultSplit, faultReaddress)
	v.check(promiseState, had && (found.count >= a.wrote || mayLose), "%s went from %v to %d, and at %.1fs the state was %v", a, a.resumed, a.wrote, at.Seconds(), found)
}
