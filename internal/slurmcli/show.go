package slurmcli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/slurm"
)

// show serves `scontrol show ENTITY [ID]`, and ENTITY=ID.
func (c *call) show(words []string) error {
	entity, which, _ := strings.Cut(strings.Replace(strings.Join(words, " "), "=", " ", 1), " ")
	switch strings.TrimSuffix(strings.ToLower(entity), "s") {
	case "job", "jobid":
		return c.showJobs(strings.Fields(which))
	case "node", "nodename":
		return c.withQueue(func(q *queue) error { return c.showNodes(q, which) })
	case "partition", "part", "partitionname":
		return c.withQueue(func(q *queue) error { return c.showPartition(q, cmp.Or(which, pool)) })
	case "config", "conf":
		c.showConfig()
		return nil
	case "hostname":
		return c.showHosts(cmp.Or(which, os.Getenv("SLURM_JOB_NODELIST")), "\n")
	case "hostlist":
		return c.showHosts(which, ",")
	}
	return fmt.Errorf("`scontrol show %s` is not supported in a Lull pool, which has %s", entity, scontrolCommands)
}

func (c *call) showHosts(list, between string) error {
	if list == "" {
		return errors.New("host list is empty")
	}
	names, err := slurm.Hosts(list)
	if err == nil {
		_, err = fmt.Fprintln(c.stdout, strings.Join(names, between))
	}
	return err
}

// record prints lines of KEY=VALUE.
func (c *call) record(lines ...string) {
	if c.has("oneliner") {
		fmt.Fprintln(c.stdout, strings.Join(lines, " "))
	} else {
		fmt.Fprint(c.stdout, strings.Join(lines, "\n   "), "\n\n")
	}
}

func (c *call) showJobs(words []string) error {
	ids, err := parseJobIDs(words)
	if err != nil {
		return err
	}
	wanted := isRecent
	if ids != nil {
		wanted = anyJob
	}
	return c.withQueue(func(q *queue) error {
		rows, err := q.rows(&filter{ids: ids}, wanted)
		switch {
		case err != nil:
			return err
		case len(rows) == 0 && ids != nil:
			return errNoJob
		case len(rows) == 0:
			fmt.Fprintln(c.stdout, "No jobs in the system")
		case len(rows) > 1:
			rows = fold(rows)
		}
		for _, r := range rows {
			c.record(r.record()...)
		}
		return nil
	})
}

func (r *row) record() []string {
	array, requeue, user := "", 1, r.account()
	if r.isArray {
		array = fmt.Sprintf(" ArrayJobId=%s ArrayTaskId=%s", r.GetId(), r.index())
	}
	if r.request.GetOnce() {
		requeue = 0
	}
	lines := []string{
		fmt.Sprintf("JobId=%s%s JobName=%s", r.rawID(), array, r.GetName()),
		fmt.Sprintf("UserId=%s(%s)", user.Username, user.Uid),
		fmt.Sprintf("Priority=%d Nice=%d Account=%s QOS=%s", r.GetPriority(), -r.GetPriority(), orNull(r.option("account")), orNull(r.option("qos"))),
		fmt.Sprintf("JobState=%s Reason=%s Dependency=%s", r.state, r.reason, r.dependency()),
		fmt.Sprintf("Requeue=%d Restarts=%s BatchFlag=1 Reboot=0 ExitCode=%s", requeue, r.restarts(), r.exitCode()),
		fmt.Sprintf("RunTime=%s TimeLimit=%s TimeMin=N/A", clock(r.elapsed()), limit(r.command.Time, clock)),
		fmt.Sprintf("SubmitTime=%s EligibleTime=%[1]s", moment(r.submitted(), "Unknown")),
		fmt.Sprintf("StartTime=%s EndTime=%s Deadline=N/A", moment(r.started(), "Unknown"), moment(r.due(), "Unknown")),
		"Partition=" + r.partition(),
		fmt.Sprintf("ReqNodeList=%s ExcNodeList=%s", orNull(strings.Join(r.needs().GetOn(), ",")), orNull(strings.Join(r.needs().GetNotOn(), ","))),
		"NodeList=" + orNull(r.nodeList()),
	}
	if r.hosts != nil {
		lines = append(lines, "BatchHost="+r.hosts[0])
	}
	lines = append(lines,
		fmt.Sprintf("NumNodes=%d NumCPUs=%d NumTasks=%d CPUs/Task=%d", r.nodes, r.cpus(), max(r.script().GetTasks(), 1), max(r.script().GetCpus(), 1)),
		"TRES="+r.tres(),
		fmt.Sprintf("MinCPUsNode=%d MinMemoryNode=%s MinTmpDiskNode=0", r.requestedCPUs()/r.nodes, size(r.needs().GetMemory())),
		"Command="+orNull(r.commandLine()),
		"WorkDir="+r.GetDir())
	if notes := notesOf(r.JobStatus); notes != nil {
		lines = append(lines, "SystemComment="+strings.Join(notes, "; "))
	}
	if comment := r.option("comment"); comment != "" {
		lines = append(lines, "Comment="+comment)
	}
	return append(lines, "StdErr="+r.stderr(), "StdIn="+r.stdin(), "StdOut="+r.stdout())
}

func (c *call) showNodes(q *queue, list string) error {
	hosts, err := q.hosts(list)
	if err == nil && len(hosts) == 0 && list != "" {
		return verbatim("Node " + list + " not found")
	}
	for _, h := range hosts {
		state, _ := h.state()
		c.record("NodeName="+h.Name,
			fmt.Sprintf("CPUAlloc=%d CPUEfctv=%d CPUTot=%[2]d CPULoad=%.2f", h.GuestCPUs, h.CPUs, h.Load[0]),
			"AvailableFeatures="+h.features(),
			"Gres="+gres(h.GPUs, "(null)"),
			fmt.Sprintf("NodeAddr=%s NodeHostName=%s", h.address(), h.Name),
			fmt.Sprintf("RealMemory=%d FreeMem=%d", h.Memory/model.MiB, h.FreeMemory/model.MiB),
			fmt.Sprintf("State=%s ThreadsPerCore=1 TmpDisk=%d", strings.ToUpper(state), h.Disk/model.MiB),
			"Partitions="+pool)
	}
	return err
}

func (c *call) showPartition(q *queue, name string) error {
	hosts, err := q.hosts("")
	if err != nil {
		return err
	}
	cpus := 0
	for _, h := range hosts {
		cpus += h.CPUs
	}
	c.record("PartitionName="+name,
		"AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
		"AllocNodes=ALL Default=YES QoS=N/A",
		"DefaultTime=NONE MaxNodes=UNLIMITED MaxTime=UNLIMITED",
		"Nodes="+orNull(group(hosts).names()),
		fmt.Sprintf("State=UP TotalCPUs=%d TotalNodes=%d", cpus, len(hosts)))
	return nil
}

// showConfig has the settings by which tools size their arrays and time their polls.
func (c *call) showConfig() {
	for _, pair := range [][2]any{
		{"ClusterName", pool}, {"JobRequeue", 1}, {"MaxArraySize", model.MaxTasks}, {"MaxTasksPerNode", model.MaxRanks},
		{"MinJobAge", fmt.Sprint(minJobAge.Seconds(), " sec")}, {"SelectType", "select/cons_tres"}, {"SLURM_VERSION", version},
	} {
		fmt.Fprintf(c.stdout, "%-23s = %v\n", pair[0], pair[1])
	}
}
