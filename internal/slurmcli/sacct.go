package slurmcli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

func sacct(c *call) error {
	f, err := c.filter(c.list("jobs"))
	if err = cmp.Or(err, c.noOperands()); err != nil {
		return err
	}
	fields, err := c.sacctFields()
	if err != nil {
		return err
	} else if c.has("helpformat") {
		_, err = fmt.Fprintln(c.stdout, listFields(fields, func(f sacctField) string { return f.name }))
		return err
	}
	columns, err := c.sacctColumns(fields)
	if err != nil {
		return err
	}
	w, err := c.window(f, time.Now())
	if err != nil {
		return err
	}
	f.states = nil // the window has them
	return c.withQueue(func(q *queue) error {
		rows, err := q.rows(f, func(st *pb.JobStatus) bool {
			return !st.GetDelivered() || !describe.Moment(st.GetEnded()).Before(w.start)
		})
		if err != nil {
			return err
		}
		told := map[*job]bool{}
		for _, r := range rows {
			if r.state == completing { // which accounting doesn't have
				r.state = running
			} else if r.reason == filesNotBack && !told[r.job] {
				told[r.job] = true
				c.notice("job %s: %s", r.GetId(), strings.Join(notesOf(r.JobStatus), "; "))
			}
		}
		rows = slices.DeleteFunc(rows, func(r *row) bool { return !w.has(r) })
		if !c.has("array") && !slices.ContainsFunc(f.ids, func(id jobID) bool { return id.indexes != nil }) {
			rows = fold(rows)
		}
		return c.printAccounts(columns, c.withSteps(rows, f.ids))
	})
}

// withSteps follows each row that has started with one for its script, where people look for MaxRSS.
func (c *call) withSteps(rows []*row, ids []jobID) (all []*row) {
	onlySteps := len(ids) > 0 && !slices.ContainsFunc(ids, func(id jobID) bool { return id.step == "" })
	for _, r := range rows {
		if !onlySteps {
			all = append(all, r)
		}
		if !c.has("allocations") && !r.started().IsZero() && (!onlySteps || slices.ContainsFunc(ids, func(id jobID) bool { return id.step == "batch" && id.names(r) })) {
			step := *r
			step.step = true
			all = append(all, &step)
		}
	}
	return all
}

// sacctColumns reads a list of NAME[%[-]WIDTH]. As in Slurm, the start of a name will do.
func (c *call) sacctColumns(fields []sacctField) (columns []sacctField, err error) {
	words := c.list("format", "fields")
	switch {
	case c.has("brief"):
		words = append(splitList("JobID,State,ExitCode"), words...)
	case c.has("long"):
		words = append(splitList("JobID,JobIDRaw,JobName,Partition,MaxRSS,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES"), words...)
	case words == nil:
		words = splitList(cmp.Or(os.Getenv("SACCT_FORMAT"), "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"))
	}
	for _, word := range strings.Fields(strings.Join(words, " ")) {
		name, width, has := strings.Cut(strings.ToLower(word), "%")
		if name == "all" {
			columns = append(columns, fields...)
			continue
		}
		at := slices.IndexFunc(fields, func(f sacctField) bool { return strings.EqualFold(f.name, name) })
		if at < 0 {
			at = slices.IndexFunc(fields, func(f sacctField) bool { return name != "" && strings.HasPrefix(strings.ToLower(f.name), name) })
		}
		if at < 0 {
			return nil, fmt.Errorf("Invalid field requested: %q; `sacct --helpformat` lists those of a Lull pool", word) //nolint:staticcheck // Slurm's words
		}
		column := fields[at]
		if has {
			if column.width, err = strconv.Atoi(width); err != nil || column.width < -maxWidth || column.width > maxWidth {
				return nil, fmt.Errorf("%q has no width up to %d after its %%", word, maxWidth)
			}
		}
		columns = append(columns, column)
	}
	return columns, nil
}

func (c *call) printAccounts(columns []sacctField, rows []*row) error {
	out, parsable, delimiter := bufio.NewWriter(c.stdout), c.has("parsable", "parsable2"), cmp.Or(c.value("delimiter"), "|")
	line := func(text func(sacctField) string) {
		for i, column := range columns {
			value, width := text(column), max(column.width, -column.width)
			switch {
			case c.has("parsable2") && i == len(columns)-1:
				fmt.Fprint(out, value)
			case parsable:
				fmt.Fprint(out, value, delimiter)
			case width > 0 && utf8.RuneCountInString(value) > width:
				fmt.Fprintf(out, "%.*s+ ", width-1, value)
			default:
				fmt.Fprint(out, pad(value, width, column.width > 0), " ")
			}
		}
		fmt.Fprintln(out)
	}
	if !c.has("noheader") {
		line(func(f sacctField) string {
			if parsable {
				return f.name
			}
			return pad(f.name, max(f.width, -f.width), f.width > 0)
		})
		if !parsable {
			line(func(f sacctField) string { return strings.Repeat("-", max(f.width, -f.width)) })
		}
	}
	for _, r := range rows {
		line(func(f sacctField) string { return f.value(r) })
	}
	return out.Flush()
}
