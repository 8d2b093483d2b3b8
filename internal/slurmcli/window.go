package slurmcli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// window is the time that sacct is asked about, and the states that a job must have had in it.
type window struct {
	start, end time.Time // a zero end is none, since the home's clock may be ahead
	states     []state
}

// window has the defaults that sacct's manual gives.
func (c *call) window(f *filter, now time.Time) (w window, err error) {
	w.states = f.states
	switch {
	case c.has("starttime"):
		if w.start, err = parseTime(c.value("starttime"), now); err != nil {
			return w, err
		} else if w.states != nil {
			w.end = w.start
		}
	case f.ids != nil:
	case w.states != nil:
		w.start = now
	default:
		w.start, _ = parseTime("today", now)
	}
	if c.has("endtime") {
		w.end, err = parseTime(c.value("endtime"), now)
	}
	return w, err
}

func (w window) has(r *row) bool {
	// A zero end is still to come.
	overlaps := func(from, to time.Time) bool {
		return !from.IsZero() && (w.end.IsZero() || !from.After(w.end)) && (to.IsZero() || !to.Before(w.start))
	}
	if w.states == nil {
		return overlaps(r.submitted(), r.ended())
	}
	return slices.ContainsFunc(w.states, func(s state) bool {
		switch {
		case s == r.state && r.isActive():
			return overlaps(cmp.Or(r.started(), r.submitted()), time.Time{})
		case s == r.state:
			return overlaps(r.ended(), r.ended())
		case w.start.IsZero() && w.end.IsZero(): // with no time given, it is the state now that is meant
			return false
		case s == running:
			return overlaps(r.started(), r.ended())
		}
		return s == pending && overlaps(r.submitted(), cmp.Or(r.started(), r.ended()))
	})
}

// parseTime reads the forms of time that sacct's manual lists.
func parseTime(text string, now time.Time) (time.Time, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	today := func(hour, minute, second int) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day(), hour, minute, second, 0, now.Location())
	}
	if hour, ok := map[string]int{"TODAY": 0, "MIDNIGHT": 0, "NOON": 12, "FIKA": 15, "TEATIME": 16, "TOMORROW": 24}[upper]; ok {
		return today(hour, 0, 0), nil
	}
	if offset, relative := strings.CutPrefix(upper, "NOW"); relative {
		count := strings.TrimRight(offset, "ACDEHIKMNORSTUWY")
		unit := map[string]int64{"": 1, "SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400, "WEEK": 7 * 86400}[strings.TrimSuffix(offset[len(count):], "S")]
		if n, err := strconv.ParseInt(cmp.Or(count, "0"), 10, 32); err == nil && unit > 0 {
			return time.Unix(now.Unix()+n*unit, int64(now.Nanosecond())), nil
		}
	}
	for _, day := range []string{"2006-01-02", "01/02/06", "01/02", "01.02.06", "01.02", "010206", "0102", ""} {
		for _, hour := range []string{"", "15:04:05", "15:04", "3:04:05PM", "3:04PM"} {
			for _, between := range []string{"", "T", "-", " "} {
				t, err := time.ParseInLocation(day+between+hour, strings.NewReplacer(" AM", "AM", " PM", "PM").Replace(upper), now.Location())
				switch {
				case err != nil || day+hour == "":
				case day == "":
					return today(t.Clock()), nil
				case t.Year() == 0:
					return t.AddDate(now.Year(), 0, 0), nil
				default:
					return t, nil
				}
			}
		}
	}
	return time.Time{}, fmt.Errorf("Invalid time specification: %q; write YYYY-MM-DD[THH:MM[:SS]], HH:MM or now-2days", text) //nolint:staticcheck // Slurm's words
}
