package spec

import (
	"fmt"
	"regexp"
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
	if wait, relative := strings.CutPrefix(strings.TrimPrefix(text, "now"), "+"); relative {
		return after(wait, now)
	}
	switch text {
	case "now", "today":
		return now, true
	case "tomorrow", "midnight":
		text = "0:00"
	case "noon":
		text = "12:00"
	}
	text = strings.ToUpper(text)
	for _, layout := range []string{"15:04", "15:04:05", "3PM", "3:04PM", "3 PM", "3:04 PM"} {
		if t, err := time.Parse(layout, text); err == nil {
			on := func(day int) time.Time {
				return time.Date(now.Year(), now.Month(), day, t.Hour(), t.Minute(), t.Second(), 0, now.Location())
			}
			if on(now.Day()).Before(now) {
				return on(now.Day() + 1), true
			}
			return on(now.Day()), true
		}
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339, "01/02/06", "010206"} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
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
