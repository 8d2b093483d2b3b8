package spec

import (
	"strings"
	"testing"
	"time"
)

func TestParseBegin(t *testing.T) {
	now := time.Date(2030, 12, 31, 15, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"now": "2030-12-31 15:00:00", " 18:30 ": "2030-12-31 18:30:00", "9:00": "2031-01-01 09:00:00", "4pm": "2030-12-31 16:00:00",
		"Noon": "2031-01-01 12:00:00", "tomorrow": "2031-01-01 00:00:00", "+90m": "2030-12-31 16:30:00", "now+60": "2030-12-31 15:01:00",
		"now+1hour": "2030-12-31 16:00:00", "now+2weeks": "2031-01-14 15:00:00", "2031-01-15": "2031-01-15 00:00:00", "01/15/31": "2031-01-15 00:00:00",
		"2031-01-15 18:00": "2031-01-15 18:00:00", "2031-01-15T18:00:05": "2031-01-15 18:00:05", "2031-01-15T18:00:00Z": "2031-01-15 19:00:00",
		"": "is not a time", "25:00": "is not a time", "2031-02-30": "is not a time", "+": "is not a time", "2h": "is not a time",
		"2041-01-15": "more than a year", "now+999999999weeks": "more than a year",
	} {
		at, err := ParseBegin(text, now)
		got := at.In(now.Location()).Format(time.DateTime)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
