//go:build linux

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// soakSample builds a history in which nothing is wrong.
type soakSample struct {
	soakHistory
	of map[workKind]*soakJob
}

func (s *soakSample) attempt(id, job string, task int, node string, seconds ...time.Duration) *soakAttempt {
	a := &soakAttempt{id: id, job: job, task: task, node: node, done: true}
	for _, at := range seconds {
		a.signs = append(a.signs, at*time.Second)
	}
	s.attempts = append(s.attempts, a)
	return a
}

func (s *soakSample) fault(kind faultKind, node string, from, to time.Duration) *soakFault {
	span := soakSpan{from * time.Second, to * time.Second}
	s.faults = append(s.faults, &soakFault{soakSpan: span, kind: kind, nodes: []string{node}, paused: span})
	return s.faults[len(s.faults)-1]
}

// lose makes a job's second task one that failed.
func (s *soakSample) lose(kind workKind, attempts int, reason string) {
	j := s.of[kind]
	j.listed[1] = taskStatus{Index: 1, State: "failed", Ending: "lost", Node: "h1", Attempts: attempts, Reason: reason}
	j.finals[1], j.code = j.listed[1], 1
	all, _, _ := strings.Cut(j.files["all"].text, "\n")
	j.files["all"] = soakFile{text: all + "\n"}
}

// newSoakSample has a job of each kind, whose two tasks run on h0 and h1 from 10 s to 30 s, and two instances of the service.
func newSoakSample() *soakSample {
	s := &soakSample{of: map[workKind]*soakJob{}}
	for _, kind := range []workKind{workBatch, workFenced, workOnce, workSaving, workGang, workGangRun} {
		j := &soakJob{
			soakSpan: soakSpan{5 * time.Second, 40 * time.Second}, name: string(kind), kind: kind, origin: "home", home: "home",
			tasks: 2, factor: 100, steps: 2, accepted: true, ended: true, files: map[string]soakFile{},
			waits: []soakWhy{{Summary: "it may run only 1 task at once"}},
		}
		for task, answer := range []int{103, 203} {
			a := s.attempt(fmt.Sprint("a", len(s.attempts)), j.name, task, fmt.Sprint("h", task), 10, 15, 30)
			result := fmt.Sprintln(task, answer, a.id)
			switch {
			case kind.gang():
				result = fmt.Sprintln(task, answer, a.id, "1/10.9.0.1:5/h0,h1")
			case kind == workSaving:
				j.stdout += fmt.Sprintf("%d step 1\n%[1]d step 2\n", task)
				j.files[fmt.Sprint("state-", task)] = soakFile{text: a.id + " 2 3\n"}
			default:
				j.files["all"] = soakFile{text: j.files["all"].text + result}
			}
			j.stdout, j.stderr = j.stdout+result, j.stderr+result
			j.files[fmt.Sprint("out-", task)] = soakFile{result, soakPadding * (1 - task)}
			j.listed = append(j.listed, taskStatus{Index: task, State: "succeeded", Node: a.node})
		}
		j.finals, s.jobs, s.of[kind] = slices.Clone(j.listed), append(s.jobs, j), j
	}
	first, second := s.attempt("s1", soakServiceName, 0, "h2", 10, 20), s.attempt("s2", soakServiceName, 0, "h3", 40, 50)
	first.resumed, first.writing, first.wrote = soakState{"none", 0}, 5, 5
	second.resumed, second.writing, second.wrote = soakState{"s1", 5}, 8, 8
	s.service = soakService{homes: []string{"home"}, answers: []soakState{{"s1", 5}, {"s2", 8}}, removed: true, final: soakState{"s2", 8}}
	s.readings = []*soakReading{{name: "r", way: soakAsBatch, change: "rm $f", versions: []string{"1", "2"}, ended: true, sums: []string{"1", "1"}}}
	return s
}

func TestSoakCheckerFindsWrongHistories(t *testing.T) {
	t.Parallel()
	const fine, worn = "", "that makes 5 hosts lost under this task"
	instance := func(s *soakSample) *soakAttempt { return s.attempts[len(s.attempts)-1] }
	revoked := func(s *soakSample, known time.Duration) {
		s.fault(faultRevoke, "h0", 0, 60).known = map[string]time.Duration{"home": known * time.Second}
	}
	for name, c := range map[string]struct {
		broken string
		change func(s *soakSample)
	}{
		"nothing wrong": {fine, func(*soakSample) {}},

		"a wrong answer":   {promiseOutput, func(s *soakSample) { s.of[workBatch].factor++ }},
		"a missing log":    {promiseOutput, func(s *soakSample) { s.of[workBatch].stderr = "" }},
		"a step run twice": {promiseOutput, func(s *soakSample) { s.of[workSaving].stdout = "0 step 1\n" + s.of[workSaving].stdout }},
		"an extra file":    {promiseOutput, func(s *soakSample) { s.of[workGang].files["out-0.lull-1"] = soakFile{} }},
		"a short file":     {promiseOutput, func(s *soakSample) { s.of[workBatch].files["out-0"] = soakFile{"0 103 a0\n", 4096} }},
		"appended twice": {promiseOutput, func(s *soakSample) {
			s.of[workBatch].files["all"] = soakFile{text: s.of[workBatch].stdout + "0 103 a0\n"}
		}},
		"another attempt's log": {promiseOutput, func(s *soakSample) {
			s.attempt("b", string(workBatch), 0, "h4", 11, 12)
			s.of[workBatch].stdout = "0 103 b\n1 203 a1\n"
		}},
		"a run's wrong code":    {promiseOutput, func(s *soakSample) { s.of[workGangRun].code = 1 }},
		"a missing file":        {promiseResult, func(s *soakSample) { delete(s.of[workBatch].files, "out-1") }},
		"an unfinished attempt": {promiseResult, func(s *soakSample) { s.attempts[0].done = false }},

		"a job that never ends":    {promiseKept, func(s *soakSample) { s.of[workBatch].ended = false }},
		"a refused job that runs":  {promiseKept, func(s *soakSample) { s.of[workBatch].refusal = "the job was not accepted" }},
		"a service that is denied": {promiseKept, func(s *soakSample) { s.service.failures = []string{"nothing is named /soak/counter"} }},
		"a task that is gone":      {promiseFinal, func(s *soakSample) { s.of[workBatch].listed = s.of[workBatch].listed[:1] }},
		"a result that changes": {promiseFinal, func(s *soakSample) {
			s.of[workBatch].finals = append(s.of[workBatch].finals, taskStatus{State: "queued"})
		}},

		"an ordinary task twice at once": {fine, func(s *soakSample) { s.attempt("b", string(workBatch), 0, "h4", 29, 35) }},
		"a fenced task twice in turn":    {fine, func(s *soakSample) { s.attempt("b", string(workFenced), 0, "h4", 31, 35) }},
		"a fenced task twice at once":    {promiseFence, func(s *soakSample) { s.attempt("b", string(workFenced), 0, "h4", 29, 35) }},
		"two instances at once":          {promiseFence, func(s *soakSample) { instance(s).signs[0] = 19 * time.Second }},
		"a --once task twice":            {promiseOnce, func(s *soakSample) { s.attempt("b", string(workOnce), 0, "h4", 31) }},
		"a run twice":                    {promiseOnce, func(s *soakSample) { s.attempt("b", string(workGangRun), 1, "h4", 31) }},

		"five hosts lost":              {fine, func(s *soakSample) { s.fault(faultKill, "h1", 9, 11); s.lose(workBatch, 5, worn) }},
		"one host lost":                {promiseRetries, func(s *soakSample) { s.fault(faultKill, "h1", 9, 11); s.lose(workBatch, 1, worn) }},
		"--once on a lost host":        {fine, func(s *soakSample) { s.fault(faultKill, "h1", 9, 11); s.lose(workOnce, 1, "") }},
		"--once on a sound host":       {promiseRetries, func(s *soakSample) { s.fault(faultKill, "h4", 9, 11); s.lose(workOnce, 1, "") }},
		"a run lost with no fault":     {promiseRetries, func(s *soakSample) { s.of[workGangRun].code, s.of[workGangRun].stderr = 125, "lull: lost" }},
		"a command fails by itself":    {promiseCommands, func(s *soakSample) { s.errors = []soakError{{nodes: []string{"home"}}} }},
		"a wait with no host's reason": {promiseReason, func(s *soakSample) { s.of[workBatch].waits[0].Summary = "it is waiting for hosts" }},
		"a gang from two starts": {promiseGang, func(s *soakSample) {
			j := s.of[workGang]
			again := strings.NewReplacer("a9 1/", "a9 2/").Replace
			j.stdout, j.stderr, j.files["out-1"] = again(j.stdout), again(j.stderr), soakFile{text: again(j.files["out-1"].text)}
		}},

		"a mix of two versions":       {promiseVersion, func(s *soakSample) { s.readings[0].sums = []string{"3"} }},
		"two versions in one batch":   {promiseVersion, func(s *soakSample) { s.readings[0].sums[1] = "2" }},
		"a reader that is told why":   {fine, func(s *soakSample) { s.readings[0].failures = []string{"r.data has changed"} }},
		"a reader that gets an error": {promiseRetries, func(s *soakSample) { s.fault(faultKill, "h4", 0, 1); s.readings[0].failures = []string{""} }},

		"frozen in a pause":           {fine, func(s *soakSample) { s.fault(faultPause, "h0", 16, 29) }},
		"running in a pause":          {promiseOwner, func(s *soakSample) { s.fault(faultPause, "h0", 14, 16) }},
		"saving in a pause":           {fine, func(s *soakSample) { s.fault(faultPause, "h2", 19, 25) }},
		"serving on past the grace":   {promiseOwner, func(s *soakSample) { s.fault(faultPause, "h3", 39, 70); instance(s).signs[1] = time.Minute }},
		"work from before revocation": {fine, func(s *soakSample) { revoked(s, 8) }},
		"work after revocation":       {promiseRevoked, func(s *soakSample) { revoked(s, 4) }},

		"state lost with its host":   {fine, func(s *soakSample) { s.fault(faultKill, "h2", 20, 21); instance(s).resumed.count = 3 }},
		"state lost with its home":   {promiseState, func(s *soakSample) { s.fault(faultKill, "home", 20, 21); instance(s).resumed.count = 3 }},
		"state that nobody wrote":    {promiseState, func(s *soakSample) { s.fault(faultKill, "h2", 20, 21); instance(s).resumed.count = 6 }},
		"state from before its last": {promiseState, func(s *soakSample) { s.fault(faultKill, "h3", 50, 51); s.service.final = soakState{"s1", 4} }},
		"an answer given twice":      {promiseAnswer, func(s *soakSample) { s.service.answers[1] = s.service.answers[0] }},
	} {
		s := newSoakSample()
		c.change(s)
		breaches := judgeSoak(&s.soakHistory).breaches
		other := slices.ContainsFunc(breaches, func(breach string) bool { return !strings.HasPrefix(breach, c.broken+":") })
		if other || c.broken != fine && len(breaches) == 0 {
			t.Errorf("%s: want breaches of %q alone, got %q", name, c.broken, breaches)
		}
	}
}
