package slurmcli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

// minJobAge is how long squeue and scontrol list a job that has ended, unless it is named. It is Slurm's default.
const minJobAge = 300 * time.Second

// Slurm's answer for a job that it doesn't have.
const errNoJob = verbatim("slurm_load_jobs error: Invalid job id specified")

func isRecent(st *pb.JobStatus) bool {
	return !st.GetDelivered() || time.Since(describe.Moment(st.GetEnded())) < minJobAge
}

func squeue(c *call) error {
	// The list after -j is optional, so in "-j 1,2" it is an operand.
	f, err := c.filter(append(c.list("jobs"), c.operands...))
	if err != nil {
		return err
	}
	standard, wanted := "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R", isRecent
	if c.has("long") {
		standard = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
	}
	switch {
	case c.has("start"):
		standard, f.states = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R", []state{pending}
	case !c.has("states"):
		f.states, wanted = []state{pending, running, completing}, undelivered
	case f.ids != nil:
		wanted = anyJob
	}
	fields := squeueFields()
	columns, err := columnsOf(c, os.Getenv, standard, fields)
	if err != nil {
		return err
	}
	return c.withQueue(func(q *queue) error {
		rows, err := q.rows(f, wanted)
		if err != nil {
			return err
		} else if len(f.ids) == 1 && !f.found {
			return errNoJob
		}
		if !c.has("array") && !slices.ContainsFunc(f.ids, func(id jobID) bool { return id.indexes != nil }) {
			rows = fold(rows)
		}
		slices.SortStableFunc(rows, func(a, b *row) int {
			return strings.Index(stateCodes, string(a.state)) - strings.Index(stateCodes, string(b.state))
		})
		if err := sortRows(rows, c.value("sort"), fields); err != nil {
			return err
		}
		if c.has("long") && !c.has("noheader") {
			fmt.Fprintln(c.stdout, time.Now().Format(time.ANSIC))
		}
		return printTable(c.stdout, columns, rows, !c.has("noheader"))
	})
}

func squeueFields() []field[*row] {
	option := func(name string) func(*row) string { return func(r *row) string { return orNull(r.option(name)) } }
	return []field[*row]{
		{"i", "JobArrayID", "JOBID", (*row).id},
		{"A", "JobID", "JOBID", (*row).rawID},
		{"F", "ArrayJobID", "ARRAY_JOB_ID", (*row).GetId},
		{"K", "ArrayTaskID", "ARRAY_TASK_ID", (*row).index},
		{"j", "Name", "NAME", (*row).GetName},
		{"u", "UserName", "USER", (*row).user},
		{"U", "UserID", "UID", func(r *row) string { return r.account().Uid }},
		{"t", "StateCompact", "ST", func(r *row) string { return r.state.code() }},
		{"T", "State", "STATE", func(r *row) string { return string(r.state) }},
		{"r", "Reason", "REASON", func(r *row) string { return r.reason }},
		{"R", "ReasonList", "NODELIST(REASON)", func(r *row) string {
			if r.reason != "None" && (r.state != running || r.hosts == nil) {
				return "(" + r.reason + ")"
			}
			return r.nodeList()
		}},
		{"N", "NodeList", "NODELIST", (*row).nodeList},
		{"B", "BatchHost", "EXEC_HOST", func(r *row) string { return append(r.hosts, "n/a")[0] }},
		{"D", "NumNodes", "NODES", func(r *row) string { return fmt.Sprint(r.nodes) }},
		{"C", "NumCPUs", "CPUS", func(r *row) string { return fmt.Sprint(r.cpus()) }},
		{"c", "MinCpus", "MIN_CPUS", func(r *row) string { return fmt.Sprint(r.requestedCPUs() / r.nodes) }},
		{"m", "MinMemory", "MIN_MEMORY", func(r *row) string { return size(r.needs().GetMemory()) }},
		{"b", "tres-per-node Gres", "TRES_PER_NODE", func(r *row) string {
			if gpus := r.needs().GetGpus(); gpus > 0 {
				return fmt.Sprint("gres:gpu:", gpus)
			}
			return "N/A"
		}},
		{"M", "TimeUsed", "TIME", func(r *row) string { return shortClock(r.elapsed()) }},
		{"l", "TimeLimit", "TIME_LIMIT", func(r *row) string { return limit(r.command.Time, shortClock) }},
		{"L", "TimeLeft", "TIME_LEFT", func(r *row) string {
			return limit(r.command.Time, func(d time.Duration) string { return shortClock(max(d-r.elapsed().Truncate(time.Second), 0)) })
		}},
		{"V", "SubmitTime", "SUBMIT_TIME", func(r *row) string { return moment(r.submitted(), "N/A") }},
		{"S", "StartTime", "START_TIME", func(r *row) string { return moment(r.started(), "N/A") }},
		{"e", "EndTime", "END_TIME", func(r *row) string { return moment(r.due(), "N/A") }},
		{"o", "Command", "COMMAND", func(r *row) string { return orNull(r.commandLine()) }},
		{"Z", "WorkDir", "WORK_DIR", (*row).GetDir},
		{"P", "Partition", "PARTITION", (*row).partition},
		{"Q", "PriorityLong", "PRIORITY", func(r *row) string { return fmt.Sprint(r.GetPriority()) }},
		{"p", "Priority", "PRIORITY", func(r *row) string { return fmt.Sprint(r.GetPriority()) }},
		{"y", "Nice", "NICE", func(r *row) string { return fmt.Sprint(-r.GetPriority()) }},
		{"n", "ReqNodes", "REQ_NODES", func(r *row) string { return strings.Join(r.needs().GetOn(), ",") }},
		{"x", "ExcNodes", "EXC_NODES", func(r *row) string { return strings.Join(r.needs().GetNotOn(), ",") }},
		{"Y", "SchedNodes", "SCHEDNODES", always[*row]("(null)")},
		{"E", "Dependency", "DEPENDENCY", (*row).dependency},
		{"a", "Account", "ACCOUNT", option("account")},
		{"q", "QOS", "QOS", option("qos")},
		{"k", "Comment", "COMMENT", option("comment")},
		{"f", "Feature", "FEATURES", option("constraint")},
		{"v", "Reservation", "RESERVATION", option("reservation")},
		{"w", "WCKey", "WCKEY", option("wckey")},
		{"W", "Licenses", "LICENSES", option("licenses")},
		{"", "Cluster", "CLUSTER", always[*row](pool)},
		{"", "NumTasks", "TASKS", func(r *row) string { return fmt.Sprint(max(r.script().GetTasks(), 1)) }},
		{"", "cpus-per-task", "CPUS_PER_TASK", func(r *row) string { return fmt.Sprint(max(r.script().GetCpus(), 1)) }},
		{"", "tres-alloc tres", "TRES_ALLOC", (*row).tres},
		{"", "RestartCnt", "RESTART_COUNT", (*row).restarts},
		{"", "STDIN", "STDIN", (*row).stdin},
		{"", "STDOUT", "STDOUT", (*row).stdout},
		{"", "STDERR", "STDERR", (*row).stderr},
		{"", "exit_code", "EXIT_CODE", func(r *row) string { // as wait(2) gives it
			code, signal := r.exit()
			return fmt.Sprint(code<<8 | signal)
		}},
	}
}

// dependency is what a row still waits for.
func (r *row) dependency() string {
	if r.reason != "Dependency" {
		return "(null)"
	}
	return cmp.Or(r.option("dependency"), "afterok:"+strings.Join(r.GetAfter(), ":")) + "(unfulfilled)"
}
