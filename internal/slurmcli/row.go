package slurmcli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/spec/slurm"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// state is one of Slurm's for a job.
type state string

// A frozen task stays running, since submitit takes SUSPENDED for an end.
const (
	pending     state = "PENDING"
	running     state = "RUNNING"
	completing  state = "COMPLETING" // it has ended, but its files are not back yet
	completed   state = "COMPLETED"
	cancelled   state = "CANCELLED"
	failed      state = "FAILED"
	timeout     state = "TIMEOUT"
	nodeFail    state = "NODE_FAIL"
	preempted   state = "PREEMPTED"
	outOfMemory state = "OUT_OF_MEMORY"
)

// stateCodes are all of Slurm's states, in its order, since a filter may name those that no job has here.
const stateCodes = `PD:PENDING R:RUNNING S:SUSPENDED CG:COMPLETING CD:COMPLETED CA:CANCELLED F:FAILED TO:TIMEOUT NF:NODE_FAIL PR:PREEMPTED BF:BOOT_FAIL DL:DEADLINE
	OOM:OUT_OF_MEMORY CF:CONFIGURING RS:RESIZING RD:RESV_DEL_HOLD RQ:REQUEUED RF:REQUEUE_FED RH:REQUEUE_HOLD RV:REVOKED SI:SIGNALING SE:SPECIAL_EXIT SO:STAGE_OUT ST:STOPPED`

// findState returns the state with that name or code, and the code, or else "".
func findState(word string) (s state, code string) {
	for entry := range strings.FieldsSeq(stateCodes) {
		if code, name, _ := strings.Cut(entry, ":"); strings.EqualFold(word, code) || strings.EqualFold(word, name) {
			return state(name), code
		}
	}
	return "", ""
}

func (s state) code() string {
	_, code := findState(string(s))
	return code
}

// Reasons that Slurm has no word for.
const (
	homeAway     = "HomeUnreachable"
	filesNotBack = "FilesNotDelivered"
)

// row is what Slurm calls a job: a script, or one task of an array.
type row struct {
	*job
	task   *pb.TaskInfo
	number int64 // its $SLURM_JOB_ID
	hosts  []string
	state  state
	reason string
	lent   int // the CPUs of its hosts, if it has them whole

	folded []int64 // the indexes of an array's pending tasks, if it stands for several
	step   bool    // it stands for the script's own step, ID.batch
}

// cpus counts those that it has or had, or else those that it asks for.
func (r *row) cpus() int { return max(r.lent, r.requestedCPUs()) }

func (r *row) tres() string { return r.tresWith(r.cpus()) }

func (r *row) hasEnded() bool { return model.State(r.task.GetState()).Final() }

func (r *row) isActive() bool { return r.state == pending || r.state == running }

// settle works out the row's state. delivered says that the files are back if it has ended, and waiting why it is queued if it is.
func (r *row) settle(delivered bool, waiting string) {
	switch now := model.State(r.task.GetState()); {
	case now == model.Queued && !r.isArray && r.GetRunning() > 0: // its result is being stored
		r.state, r.reason = running, "None"
	case now == model.Queued:
		r.state, r.reason = pending, waiting
	case r.GetAway() && !r.GetStuck():
		r.state, r.reason = running, homeAway
	case now == model.Running && r.task.GetFrozen() != "":
		r.state, r.reason = running, "Frozen"
	case now == model.Running:
		r.state, r.reason = running, "None"
	case !delivered && !r.GetStuck():
		r.state, r.reason = completing, "None"
	case now == model.Succeeded && (r.GetStuck() || r.GetUnseen() || len(r.GetHeldWrites().GetPaths()) > 0):
		r.state, r.reason = failed, filesNotBack
	case now == model.Succeeded && !r.isArray && model.State(r.GetState()) == model.Failed: // another of its hosts failed
		r.state, r.reason = nodeFail, "NodeDown"
	case now == model.Succeeded:
		r.state, r.reason = completed, "None"
	case now == model.Cancelled:
		r.state, r.reason = cancelled, "None"
	default:
		r.state, r.reason = failure(wire.Outcome(r.task.GetOutcome()).Ending)
	}
}

func failure(ending model.Ending) (s state, reason string) {
	switch ending {
	case model.TimedOut:
		return timeout, "TimeLimit"
	case model.Outgrown:
		return outOfMemory, "OutOfMemory"
	case model.Lost:
		return nodeFail, "NodeDown"
	case model.Evicted:
		return preempted, "None"
	case model.Faulted:
		return failed, "SystemFailure"
	}
	return failed, "NonZeroExitCode"
}

// exit returns the script's exit code, or the signal that ended it.
func (r *row) exit() (code, signal int) {
	const sigkill, sigterm, oom = 9, 15, 125 // the last is what Slurm puts
	o := wire.Outcome(r.task.GetOutcome())
	switch {
	case r.reason == filesNotBack:
		return model.CodeLull, 0
	case r.isActive() || r.task.GetOutcome() == nil || r.started().IsZero():
		return 0, 0
	case r.state == outOfMemory:
		return 0, oom
	case r.state == timeout:
		return 0, sigterm
	case r.state == cancelled || r.state == preempted:
		return 0, sigkill
	case o.Ending == model.Signalled && o.Code > 128:
		return 0, o.Code - 128
	}
	return o.Code, 0
}

func (r *row) exitCode() string {
	code, signal := r.exit()
	return fmt.Sprintf("%d:%d", code, signal)
}

// id is the job's, ID_INDEX or ID_[INDEXES].
func (r *row) id() string {
	switch {
	case r.folded != nil:
		return r.GetId() + "_[" + r.index() + "]"
	case r.isArray:
		return r.GetId() + "_" + r.index()
	}
	return r.GetId()
}

// rawID is a plain number.
func (r *row) rawID() string {
	if r.folded != nil {
		return r.GetId()
	}
	return strconv.FormatInt(r.number, 10)
}

func (r *row) index() string {
	if !r.isArray {
		return "N/A"
	} else if r.folded == nil {
		return strconv.FormatInt(r.task.GetIndex(), 10)
	} else if limit := r.request.GetBatch().GetLimit(); limit > 0 {
		return fmt.Sprint(ranges(r.folded), "%", limit)
	}
	return ranges(r.folded)
}

// fold makes one row of each array's pending tasks.
func fold(rows []*row) (fewer []*row) {
	first := map[*job]*row{}
	for _, r := range rows {
		if r.isArray && r.state == pending {
			if first[r.job] == nil {
				first[r.job], fewer = r, append(fewer, r)
			}
			first[r.job].folded = append(first[r.job].folded, r.task.GetIndex())
		} else {
			fewer = append(fewer, r)
		}
	}
	return fewer
}

func (r *row) nodeList() string { return strings.Join(r.hosts, ",") }

func (r *row) submitted() time.Time { return describe.Moment(r.GetSubmitted()) }

// started is zero unless the row's latest attempt is under way, or was its last.
func (r *row) started() time.Time {
	if r.state == pending || r.state == cancelled && r.hosts == nil {
		return time.Time{}
	}
	return describe.Moment(r.task.GetStarted())
}

func (r *row) ended() time.Time {
	if r.isActive() {
		return time.Time{}
	} else if at := cmp.Or(r.task.GetEnded(), r.GetEnded()); at != 0 {
		return describe.Moment(at)
	}
	return r.submitted()
}

// due is when the row ended, or will reach its time limit.
func (r *row) due() time.Time {
	if r.state == running && r.command.Time > 0 && !r.started().IsZero() {
		return r.started().Add(r.command.Time)
	}
	return r.ended()
}

func (r *row) elapsed() time.Duration {
	if r.started().IsZero() {
		return 0
	}
	return max(cmp.Or(r.ended(), time.Now()).Sub(r.started()), 0)
}

func (r *row) restarts() string {
	if r.state == pending {
		return fmt.Sprint(r.task.GetAttempts())
	}
	return fmt.Sprint(max(r.task.GetAttempts(), 1) - 1)
}

// stream returns the path that a pattern for one of the script's streams leads to.
func (r *row) stream(pattern []byte) string {
	if len(pattern) == 0 {
		return "/dev/null"
	}
	symbols := slurm.SymbolsOf(r.command.Getenv)
	symbols['j'], symbols['J'], symbols['A'], symbols['N'] = r.rawID(), r.rawID(), r.GetId(), append(r.hosts, "%N")[0]
	if r.folded != nil {
		delete(symbols, 'a')
	} else if r.isArray {
		symbols['a'] = r.index()
	}
	name, _ := symbols.Expand(string(pattern))
	return wire.Text(absolute(r.GetDir(), name))
}

func (r *row) stdin() string  { return r.stream(r.script().GetStdin()) }
func (r *row) stdout() string { return r.stream(r.script().GetStdout()) }

func (r *row) stderr() string {
	if pattern := r.script().GetStderr(); len(pattern) > 0 {
		return r.stream(pattern)
	}
	return r.stdout()
}
