// Package swf reads the Standard Workload Format of the Parallel Workloads Archive, version 2.2.
package swf

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/text"
)

// What a trace may hold.
const (
	MaxLines      = 5_000_000
	MaxSeconds    = 4e9
	MaxProcessors = 10_000_000
)

// The fields that are used, and how many a line has.
const (
	submitTime, waitTime, runTime, allocated, requested, limit, status, user = 1, 2, 3, 4, 7, 8, 10, 11

	fields = 18
)

// Skip is why a line can't be replayed.
type Skip string

// The reasons that a line itself gives.
const (
	Part         Skip = "part of a job that has its own line"
	NeverRan     Skip = "cancelled before it ran"
	NoSubmitTime Skip = "unknown submit time"
	NoRunTime    Skip = "unknown run time"
	NoProcessors Skip = "unknown number of processors"
)

// Job is one that ran, whether or not it succeeded. Times are in seconds. Wait, Limit and User are negative if unknown.
type Job struct {
	Submit, Wait, Run, Limit float64
	Processors, User         int
}

// Trace is a log of jobs.
type Trace struct {
	Processors int   // the header's MaxProcs, else its MaxNodes, else 0
	Jobs       []Job // by submit time
	Skipped    map[Skip]int
}

// Read reads a trace, plain or gzipped. It stops after limit job lines, if that is above zero.
func Read(r io.Reader, limit int) (*Trace, error) {
	text, err := open(r)
	if err != nil {
		return nil, err
	}
	t, number, jobs := &Trace{Skipped: map[Skip]int{}}, 0, 0
	lines := bufio.NewScanner(text)
	for (limit <= 0 || jobs < limit) && lines.Scan() && lines.Err() == nil { // a failed read leaves half a line
		number++
		if number > MaxLines {
			return nil, fmt.Errorf("it has more than %d lines; replay its first jobs with --jobs", MaxLines)
		}
		data, comment, _ := strings.Cut(lines.Text(), ";")
		words := strings.Fields(data)
		if len(words) == 0 {
			t.header(comment)
		} else if err := t.add(words); err != nil {
			return nil, fmt.Errorf("line %d: %w; mend it, or begin it with a semicolon", number, err)
		} else {
			jobs++
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d is longer than %d bytes, so this is not the Standard Workload Format", number+1, bufio.MaxScanTokenSize)
	case err != nil:
		return nil, fmt.Errorf("it is damaged or cut short after line %d (%w); get another copy", number, err)
	case jobs == 0:
		return nil, fmt.Errorf("it has no jobs; each is a line of %d numbers that ends in LF or CRLF", fields)
	}
	slices.SortStableFunc(t.Jobs, func(a, b Job) int { return cmp.Compare(a.Submit, b.Submit) })
	return t, nil
}

func open(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r = buffered
	if string(magic) == "\x1f\x8b" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("it is damaged or cut short (%w); get another copy", err)
		}
	}
	return text.NewReader(r), nil
}

// header takes the machine's size from a comment. Partitions' sizes may follow it.
func (t *Trace) header(comment string) {
	label, value, _ := strings.Cut(comment, ":")
	label = strings.ToLower(strings.TrimSpace(label))
	if label != "maxprocs" && (label != "maxnodes" || t.Processors > 0) {
		return
	}
	var size int
	if _, err := fmt.Sscanf(value, "%d", &size); err == nil && size > 0 && size <= MaxProcessors {
		t.Processors = size
	}
}

func (t *Trace) add(words []string) error {
	if len(words) != fields {
		return fmt.Errorf("a job has %d fields with spaces or tabs between them, and this has %d", fields, len(words))
	}
	var v [fields]float64
	for i, word := range words {
		value, err := strconv.ParseFloat(word, 64)
		switch {
		case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
			return fmt.Errorf("field %d is %.30q, which is not a number (write -1 for unknown)", i+1, word)
		case i >= submitTime && i <= runTime && value > MaxSeconds:
			return fmt.Errorf("field %d is %.30s, which is more than %.0f seconds", i+1, word, MaxSeconds)
		case (i == allocated || i == requested) && (value > MaxProcessors || value != math.Trunc(value)):
			return fmt.Errorf("field %d is %.30s, which is not a whole number of processors up to %d", i+1, word, MaxProcessors)
		}
		v[i] = value
	}
	if v[allocated] <= 0 {
		v[allocated] = v[requested]
	}
	switch {
	case v[status] >= 2 && v[status] <= 4:
		t.Skipped[Part]++
	case v[status] == 5 && v[runTime] <= 0:
		t.Skipped[NeverRan]++
	case v[submitTime] < 0:
		t.Skipped[NoSubmitTime]++
	case v[runTime] < 0:
		t.Skipped[NoRunTime]++
	case v[allocated] <= 0:
		t.Skipped[NoProcessors]++
	default:
		t.Jobs = append(t.Jobs, Job{v[submitTime], v[waitTime], v[runTime], min(v[limit], MaxSeconds), int(v[allocated]), int(min(max(v[user], -1), math.MaxInt32))})
	}
	return nil
}
