package spec

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// maxBegin is how far ahead a job may begin. A later time is more likely a slip.
const maxBegin = 366 * 24 * time.Hour

// ParseBegin reads a time for --begin, in the zone of now. It takes sbatch's forms too. A time of day is the next such.
func ParseBegin(text string, now time.Time) (time.Time, error) {
	at, ok := parseBegin(strings.ToLower(strings.TrimSpace(text)), now)
	if !ok {
		return at, fmt.Errorf("%q is not a time; write one like 18:00, 2027-01-15, 2027-01-15T18:00, tomorrow or +2h", text)
	} else if at.Sub(now) > maxBegin {
		return at, fmt.Errorf("%q is more than a year from now; give an earlier time, or use --hold", text)
	}
	return at, nil
}

func parseBegin(text string, now time.Time) (time.Time, bool) {
	if at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
		return at, true
	}
	text = strings.ReplaceAll(text, "\t", " ")
	packed := strings.ReplaceAll(text, " ", "")
	if wait, relative := strings.CutPrefix(strings.TrimPrefix(packed, "now"), "+"); relative {
		return after(wait, now)
	} else if ago, past := strings.CutPrefix(packed, "now-"); past {
		_, ok := after(ago, now)
		return now, ok
	} else if seconds, unix := strings.CutPrefix(text, "uts"); unix {
		n, err := strconv.ParseUint(seconds, 10, 40)
		return time.Unix(int64(n), 0), err == nil
	} else if text == "now" {
		return now, true
	}
	clock, rest, timed := cutClock(text)
	on := func(year int, month time.Month, day int) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, now.Location())
	}
	year, month, day := now.Date()
	switch {
	case rest == "today", rest == "" && timed && !on(year, month, day).Before(now):
		return on(year, month, day), true
	case rest == "tomorrow", rest == "" && timed:
		return on(year, month, day+1), true
	}
	for _, layout := range []string{time.DateOnly, "1/2/06", "1.2.06", "010206", "1/2", "1.2", "0102"} {
		date, err := time.Parse(layout, rest)
		switch {
		case err != nil:
		case date.Year() > 0:
			return on(date.Date()), true
		case on(year, date.Month(), date.Day()).Before(now):
			return on(year+1, date.Month(), date.Day()), true
		default:
			return on(year, date.Month(), date.Day()), true
		}
	}
	return time.Time{}, false
}

// cutClock takes the time of day out of a text, where it may stand before or after the date.
func cutClock(text string) (clock time.Time, rest string, found bool) {
	text = strings.NewReplacer("midnight", " 0:00", "elevenses", " 11:00", "noon", " 12:00", "fika", " 15:00", "teatime", " 16:00").Replace(text)
	m := regexp.MustCompile(`^(.*?)[t -]*(\d\d?(?::\d\d){0,2} ?[ap]m|\d\d?(?::\d\d){1,2}) *(.*)$`).FindStringSubmatch(text)
	if m == nil || m[1] != "" && m[3] != "" {
		return clock, text, false
	}
	for _, layout := range []string{"15:04", "15:04:05", "3pm", "3:04pm", "3:04:05pm"} {
		if clock, err := time.Parse(layout, strings.ReplaceAll(m[2], " ", "")); err == nil {
			return clock, m[1] + m[3], true
		}
	}
	return clock, text, false
}

// after takes a duration, or as sbatch does a number of seconds, minutes, hours, days or weeks.
func after(wait string, now time.Time) (time.Time, bool) {
	if m := regexp.MustCompile(`^(\d{1,9})(?:(second|minute|hour|day|week)s?)?$`).FindStringSubmatch(wait); m != nil {
		unit := map[string]time.Duration{"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}[m[2]]
		seconds, _ := time.ParseDuration(m[1] + "s") // it is digits
		return now.Add(min(seconds, 2*maxBegin/unit) * unit), true
	}
	d, err := model.ParseDuration(wait)
	return now.Add(d), err == nil
}
