package slurmcli

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// clock writes [DAYS-]HH:MM:SS, as sacct and scontrol do.
func clock(d time.Duration) string {
	s := int64(d / time.Second)
	text := fmt.Sprintf("%02d:%02d:%02d", s/3600%24, s/60%60, s%60)
	if days := s / (24 * 3600); days > 0 {
		return fmt.Sprint(days, "-", text)
	}
	return text
}

// shortClock leaves out the zeros at the start, down to M:SS, as squeue does.
func shortClock(d time.Duration) string {
	text := clock(d)
	if d < time.Hour {
		text = text[len("00:"):]
	}
	return strings.TrimPrefix(text, "0")
}

// limit writes a time limit, of which 0 is none.
func limit(d time.Duration, write func(time.Duration) string) string {
	if d == 0 {
		return "UNLIMITED"
	}
	return write(d)
}

const timeLayout = "2006-01-02T15:04:05"

// moment writes a time, or else what the command has for none. Tools set SLURM_TIME_FORMAT to %s to get numbers.
func moment(t time.Time, none string) string {
	if t.IsZero() {
		return none
	} else if os.Getenv("SLURM_TIME_FORMAT") == "%s" {
		return strconv.FormatInt(t.Unix(), 10)
	}
	return t.Local().Format(timeLayout)
}

// size writes bytes in the largest unit that leaves a whole number, from K up.
func size(bytes int64) string {
	if bytes == 0 {
		return "0"
	}
	n, units := (bytes+1023)/1024, "KMGTP"
	for n%1024 == 0 && len(units) > 1 {
		n, units = n/1024, units[1:]
	}
	return fmt.Sprint(n, units[:1])
}

// ranges writes numbers as in 1-3,7. It uses no step, which submitit can't read.
func ranges(numbers []int64) string {
	var parts []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		if last == first {
			parts = append(parts, fmt.Sprint(numbers[first]))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", numbers[first], numbers[last]))
		}
		first = last + 1
	}
	return strings.Join(parts, ",")
}

func orNull(text string) string { return cmp.Or(text, "(null)") }

func gres(gpus int, none string) string {
	if gpus == 0 {
		return none
	}
	return fmt.Sprint("gpu:", gpus)
}

func always[T any](text string) func(T) string { return func(T) string { return text } }
