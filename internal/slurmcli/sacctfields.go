package slurmcli

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
)

// sacctField is something that sacct can print.
type sacctField struct {
	name  string
	width int // negative to justify it to the left
	value func(*row) string
}

// sacctFields has Slurm's widths, but for IDs, which are longer here.
func (c *call) sacctFields() ([]sacctField, error) {
	memory, err := c.units()
	either := func(ofJob, ofStep func(*row) string) func(*row) string {
		return func(r *row) string {
			if r.step {
				return ofStep(r)
			}
			return ofJob(r)
		}
	}
	blank := always[*row]("")
	ofJob := func(value func(*row) string) func(*row) string { return either(value, blank) }
	option := func(name string) func(*row) string { return ofJob(func(r *row) string { return r.option(name) }) }
	id := func(value func(*row) string) func(*row) string {
		return either(value, func(r *row) string { return value(r) + ".batch" })
	}
	cpus := func(r *row) string { return fmt.Sprint(r.cpus()) }
	nodes := func(r *row) string { return fmt.Sprint(r.nodes) }
	cpuTime := func(r *row) time.Duration { return r.elapsed().Truncate(time.Second) * time.Duration(r.cpus()) }
	return []sacctField{
		{"JobID", -22, id((*row).id)},
		{"JobIDRaw", -16, id((*row).rawID)},
		{"JobName", 10, either((*row).GetName, always[*row]("batch"))},
		{"State", 10, func(r *row) string { return string(r.state) }},
		{"ExitCode", 8, (*row).exitCode},
		{"DerivedExitCode", 15, ofJob((*row).exitCode)},
		{"Reason", 22, ofJob(func(r *row) string { return r.reason })},
		{"User", 9, ofJob((*row).user)},
		{"UID", 6, ofJob(func(r *row) string { return r.account().Uid })},
		{"Cluster", 10, always[*row](pool)},
		{"Partition", 10, ofJob((*row).partition)},
		{"Account", 10, option("account")},
		{"QOS", 10, option("qos")},
		{"Comment", 14, option("comment")},
		{"Constraints", 19, option("constraint")},
		{"WCKey", 10, option("wckey")},
		{"Priority", 10, ofJob(func(r *row) string { return fmt.Sprint(r.GetPriority()) })},
		{"Submit", 19, func(r *row) string { return moment(r.submitted(), "Unknown") }},
		{"SubmitLine", 20, ofJob(func(r *row) string { return wire.Text(string(r.request.GetBatch().GetCommandLine())) })},
		{"Eligible", 19, func(r *row) string { return moment(r.submitted(), "Unknown") }},
		{"Start", 19, func(r *row) string { return moment(r.started(), "Unknown") }},
		{"End", 19, func(r *row) string { return moment(r.ended(), "Unknown") }},
		{"Elapsed", 10, func(r *row) string { return clock(r.elapsed()) }},
		{"ElapsedRaw", 10, func(r *row) string { return fmt.Sprint(int64(r.elapsed().Seconds())) }},
		{"Timelimit", 10, ofJob(func(r *row) string { return limit(r.command.Time, clock) })},
		{"TimelimitRaw", 12, ofJob(func(r *row) string {
			return limit(r.command.Time, func(d time.Duration) string { return fmt.Sprint(int64(math.Ceil(d.Minutes()))) })
		})},
		{"CPUTime", 10, func(r *row) string { return clock(cpuTime(r)) }},
		{"CPUTimeRAW", 10, func(r *row) string { return fmt.Sprint(int64(cpuTime(r).Seconds())) }},
		{"TotalCPU", 10, func(r *row) string {
			used := time.Duration(describe.TaskOf(r.task).CPUSeconds * float64(time.Second))
			if used >= time.Hour {
				return clock(used)
			}
			return fmt.Sprintf("%s.%03d", clock(used)[len("00:"):], used.Milliseconds()%1000)
		}},
		{"MaxRSS", 10, either(blank, func(r *row) string {
			if r.isActive() {
				return ""
			}
			return memory(r.task.GetOutcome().GetPeakMemory())
		})},
		{"ReqMem", 10, ofJob(func(r *row) string { return memory(r.needs().GetMemory() * int64(r.nodes)) })},
		{"AllocCPUS", 10, cpus},
		{"NCPUS", 10, cpus},
		{"ReqCPUS", 8, func(r *row) string { return fmt.Sprint(r.requestedCPUs()) }},
		{"NNodes", 8, nodes},
		{"AllocNodes", 10, nodes},
		{"ReqNodes", 8, nodes},
		{"NTasks", 8, either(blank, always[*row]("1"))},
		{"NodeList", 15, func(r *row) string { return cmp.Or(r.nodeList(), "None assigned") }},
		{"AllocTRES", 10, (*row).tres},
		{"ReqTRES", 10, ofJob(func(r *row) string { return r.tresWith(r.requestedCPUs()) })},
		{"Restarts", 8, ofJob((*row).restarts)},
		{"WorkDir", 20, ofJob((*row).GetDir)},
		{"StdOut", 20, ofJob((*row).stdout)},
		{"StdErr", 20, ofJob((*row).stderr)},
		// Lull doesn't measure these. They are blank, as where Slurm doesn't, since many lists of fields have them.
		{"MaxVMSize", 10, blank}, {"AveVMSize", 10, blank}, {"AveRSS", 10, blank}, {"AveCPU", 10, blank}, {"UserCPU", 10, blank}, {"SystemCPU", 10, blank},
		{"MaxDiskRead", 12, blank}, {"MaxDiskWrite", 12, blank}, {"ConsumedEnergy", 14, blank},
	}, err
}

// units returns the way to write memory that --units asks for.
func (c *call) units() (func(bytes int64) string, error) {
	if !c.has("units") {
		return size, nil
	}
	unit := strings.ToUpper(c.value("units"))
	power := strings.Index("KMGTP", unit)
	if len(unit) != 1 || power < 0 {
		return nil, fmt.Errorf("--units: %q is none of K, M, G, T and P", unit)
	}
	return func(bytes int64) string {
		return strings.TrimSuffix(fmt.Sprintf("%.2f", math.Ldexp(float64(bytes), -10*(power+1))), ".00") + unit
	}, nil
}
