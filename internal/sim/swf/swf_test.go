package swf

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func line(submit, run, allocated, requested, status string) string {
	return fmt.Sprintf("1 %s 7 %s %s -1 -1 %s 60 -1 %s 3 -1 -1 -1 -1 -1 -1\n", submit, run, allocated, requested, status)
}

var sample = "; MaxNodes: 4\n; MaxProcs: 8 (4 4)\n;\n\n" +
	line("20", "1.5", "-1", "4", "0") + line("10", "0", "2", "4", "-1") + line("30", "9", "1", "1", "5") +
	line("-1", "5", "1", "1", "1") + line("40", "-1", "1", "1", "1") + line("40", "5", "-1", "-1", "1") +
	line("40", "-1", "-1", "1", "5") + line("40", "5", "1", "1", "2") + line("45", "5", "1", "1", "3")

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	want := &Trace{8, []Job{{10, 7, 0, 60, 2, 3}, {20, 7, 1.5, 60, 4, 3}, {30, 7, 9, 60, 1, 3}},
		map[Skip]int{NoSubmitTime: 1, NoRunTime: 1, NoProcessors: 1, NeverRan: 1, Part: 2}}
	for name, text := range map[string]string{
		"plain": sample, "gzip": zipped("\ufeff" + sample), "BOM": "\ufeff" + sample, "no last newline": strings.TrimSpace(sample),
		"CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "tabs": strings.ReplaceAll(sample, " ", "\t"), "remarks": strings.ReplaceAll(sample, "-1\n", "-1 ; why\n"),
	} {
		if got, err := Read(strings.NewReader(text), 0); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	if got, err := Read(strings.NewReader(sample+"bad"), 2); err != nil || len(got.Jobs) != 2 || len(got.Skipped) != 0 {
		t.Errorf("the first two: %+v, %v", got, err)
	}
}

func TestWhatIsWrongIsNamed(t *testing.T) {
	long := zipped(strings.Repeat(sample, 100))
	for want, text := range map[string]string{
		"line 14: a job has 18 fields": sample + "1 2 3",
		`line 1: field 4 is "NaN"`:     line("0", "NaN", "1", "1", "1"),
		"line 1: field 2 is 1e30":      line("1e30", "1", "1", "1", "1"),
		"line 1: field 5 is 1.5":       line("0", "1", "1.5", "1", "1"),
		"line 2 is longer":             "\n" + strings.Repeat("1", 1<<17),
		"no jobs":                      "; MaxProcs: 4\n",
		"cut short after":              long[:len(long)-20],
	} {
		if _, err := Read(strings.NewReader(text), 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add(zipped(sample))
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := Read(strings.NewReader(text), 0)
		if err != nil {
			return
		}
		last := 0.0
		for _, j := range trace.Jobs {
			if sound := j.Submit >= last && j.Run >= 0 && j.Run <= MaxSeconds && j.Processors > 0 && j.Processors <= MaxProcessors; !sound {
				t.Fatalf("%+v follows one at %v", j, last)
			}
			last = j.Submit
		}
	})
}
