package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func count(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
	}
	return n, nil
}

const (
	maxTasks = model.MaxHosts * model.MaxRanks
	maxGPUs  = 64 * model.MaxHosts
)

// parseTime reads M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Zero is no limit.
func parseTime(text string) (time.Duration, error) {
	if slices.Contains([]string{"-1", "infinite", "unlimited"}, strings.ToLower(text)) {
		return 0, nil
	}
	parts, units := strings.Split(strings.Replace(text, "-", ":", 1), ":"), []float64{24 * 3600, 3600, 60, 1}
	switch {
	case strings.HasPrefix(text, parts[0]+"-"):
	case len(parts) == 3:
		units = units[1:]
	default:
		units = units[2:]
	}
	var seconds float64
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 32)
		if err != nil || i >= len(units) || strings.Contains(text, "-") && len(units) < 4 {
			return 0, fmt.Errorf("%q is not a time; write MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]", text)
		}
		seconds += float64(n) * units[i]
	}
	if seconds > model.MaxDuration.Seconds() {
		return 0, fmt.Errorf("%q is too long; the limit is 3650 days", text)
	}
	return time.Duration(seconds) * time.Second, nil
}

// parseMemory takes a bare number as mebibytes, and rounds up to those.
func parseMemory(text string) (model.Bytes, error) {
	spelt := text
	if strings.Trim(text, "0123456789") == "" {
		spelt += "M"
	}
	size, err := model.ParseBytes(spelt)
	if err != nil || size > 1<<50 {
		return 0, fmt.Errorf("%q is not a size; write megabytes, or a number with K, M, G or T", text)
	}
	return (size + model.MiB - 1) / model.MiB * model.MiB, nil
}

// parseNodes returns the numbers of hosts that N, [LEAST]-MOST[:STEP] or a list of those allows, in rising order.
func parseNodes(text string) (sizes []int, err error) {
	var allowed [model.MaxHosts + 1]bool
	for part := range strings.SplitSeq(strings.TrimSpace(text), ",") {
		part, by, stepped := strings.Cut(part, ":")
		from, to, ranged := strings.Cut(part, "-")
		if ranged {
			from = cmp.Or(from, "1")
		} else {
			to = from
		}
		least, most, step := nodeCount(from), nodeCount(to), nodeCount(by)
		if !stepped {
			step = 1
		}
		if ranged && most == 0 { // as for sbatch, that is no limit
			most = max(least, model.MaxHosts)
		}
		if least < 0 || most < least || step < 1 {
			return nil, fmt.Errorf("%q is not a number of hosts; write N or LEAST-MOST, as in 2 or 2-4", text)
		}
		for n := least; n <= min(most, model.MaxHosts); n += step {
			allowed[n] = true
		}
	}
	for n, is := range allowed {
		if is && n > 0 {
			sizes = append(sizes, n)
		}
	}
	if sizes == nil {
		return nil, fmt.Errorf("%q is not a whole number from 1 to %d", text, model.MaxHosts)
	}
	return sizes, nil
}

// nodeCount reads a number that may end in k or m. It is -1 for anything else.
func nodeCount(text string) int {
	shift := 0
	if digits, ok := strings.CutSuffix(strings.ToLower(text), "k"); ok {
		text, shift = digits, 10
	} else if digits, ok := strings.CutSuffix(digits, "m"); ok {
		text, shift = digits, 20
	}
	n, err := count(text, 0, 1<<30)
	if err != nil {
		return -1
	}
	return n << shift
}

// perTask respells --tres-per-task as the options that it stands for.
func perTask(o given) (options []given, err error) {
	var gpus []string
	rest, _ := lessScratch(o.value)
	for part := range strings.SplitSeq(rest, ",") {
		name := strings.Replace(strings.ToLower(part), "=", ":", 1)
		name = strings.TrimPrefix(strings.TrimPrefix(name, "gres/"), "gres:")
		switch kind, n, _ := strings.Cut(name, ":"); {
		case kind == "cpu":
			options = append(options, given{"cpus-per-task", n, o.as})
		case kind == "gpu":
			gpus = append(gpus, gpuCount(n))
		case strings.HasPrefix(kind, "license/"):
			options = append(options, given{"licenses", n, o.as + ": " + part})
		case part != "":
			return nil, fmt.Errorf("%q: %w", part, unsupported("a task can have cpu=N and gres/gpu=N"))
		}
	}
	if gpus != nil {
		options = append(options, given{"gpus-per-task", strings.Join(gpus, ","), o.as})
	}
	return options, nil
}

// gpuCount completes what follows gpu: in a resource, which may lack its number.
func gpuCount(text string) string {
	if !strings.Contains(text, ":") && strings.Trim(text, "0123456789") != "" {
		return text + ":1"
	}
	return cmp.Or(text, "1")
}

// parseGPUs reads [TYPE:]N, or several with commas between.
func parseGPUs(text string) (total int, typed bool, err error) {
	for part := range strings.SplitSeq(text, ",") {
		i := strings.LastIndexByte(part, ':')
		n, err := count(part[i+1:], 0, maxGPUs)
		if err != nil {
			return 0, false, err
		}
		total, typed = total+n, typed || i >= 0
	}
	return total, typed, nil
}

// parseGres reads gpu[:TYPE][:N], the only resource that hosts have.
func parseGres(text string) (total int, typed bool, err error) {
	text, _ = lessScratch(text)
	if text == "" || strings.EqualFold(text, "none") {
		return 0, false, nil
	}
	var gpus []string
	for part := range strings.SplitSeq(text, ",") {
		kind, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(part, "gres:"), "gres/"), ":")
		if kind != "gpu" {
			return 0, false, fmt.Errorf("%q: %w", part, unsupported("hosts have only gpu, so ask for others with #LULL --require"))
		}
		gpus = append(gpus, gpuCount(rest))
	}
	return parseGPUs(strings.Join(gpus, ","))
}

// lessScratch takes out of a list of resources those by which clusters hand out local disk, or choose GPUs by their memory.
func lessScratch(text string) (rest, scratch string) {
	return strings.Join(slices.DeleteFunc(strings.Split(text, ","), func(part string) bool {
		kind, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(part), "gres:"), ":")
		is := slices.ContainsFunc([]string{"scratch", "tmp", "disk", "ssd", "nvme", "gpumem", "gpu_mem", "vram"}, func(word string) bool { return strings.Contains(kind, word) })
		if is {
			scratch = part
		}
		return is
	}), ","), scratch
}

// linuxSignals are by number, which is the host's and may not be the submitter's.
const linuxSignals = "0 HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH"

// parseSignal reads [R][B]:SIGNAL[@SECONDS]. R is about reservations.
func parseSignal(text string) (w model.Warning, err error) {
	spec := strings.ToUpper(text)
	if to, rest, has := strings.Cut(spec, ":"); has && strings.Trim(to, "RB") == "" {
		w.Script, spec = strings.Contains(to, "B"), rest
	}
	name, seconds, _ := strings.Cut(strings.TrimPrefix(spec, "SIG"), "@")
	names := strings.Fields(linuxSignals)
	if n, err := count(name, 1, len(names)-1); err == nil {
		name = names[n]
	}
	before, err := count(cmp.Or(seconds, "60"), 0, 65535)
	if err != nil || !slices.Contains(names[1:], name) {
		return w, fmt.Errorf("%q is not [B:]SIGNAL[@SECONDS], as in B:USR1@60", text)
	}
	w.Signal, w.Before = "SIG"+name, time.Duration(before)*time.Second
	return w, nil
}

// parseArray respells an array for --array, whose parts may not overlap.
func parseArray(text string) (string, error) {
	list, limit, limited := strings.Cut(text, "%")
	list, tail := strings.Trim(list, "[]"), ""
	if limited && limit != "0" && limit != "" {
		tail = "%" + limit
	}
	_, _, refusal := model.ParseArray(list + tail)
	if refusal == nil {
		return list + tail, nil
	}
	var indexes []int64
	for part := range strings.SplitSeq(list, ",") {
		array, _, err := model.ParseArray(part + tail)
		if err != nil || len(indexes)+array.Len() > model.MaxRanges {
			return "", cmp.Or(err, refusal)
		}
		for task := range array.Len() {
			index, _ := array.At(task)
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(slices.Compact(indexes)), "[]"), " ", ",") + tail, nil
}

// parseDistribution reports whether tasks go round the hosts. What follows a colon is about sockets.
func parseDistribution(text string) (cyclic bool, err error) {
	first, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(text), ",", ":"), ":")
	if !slices.Contains([]string{"block", "cyclic", "*", "pack", "nopack"}, first) {
		return false, unsupported("use block or cyclic")
	}
	return first == "cyclic", nil
}

func parseOpenMode(text string) (appending bool, err error) {
	if text == "" || !strings.Contains("aAtT", text[:1]) {
		return false, fmt.Errorf("%q is neither append nor truncate", text)
	}
	return strings.EqualFold(text[:1], "a"), nil
}

// Hosts spells out a list such as ada,node[01-03,7].
func Hosts(text string) (names []string, err error) {
	for text != "" {
		some := []string{""}
		for {
			i := strings.IndexAny(text+",", ", [")
			for k := range some {
				some[k] += text[:i]
			}
			text = text[i:]
			if !strings.HasPrefix(text, "[") {
				break
			}
			list, rest, closed := strings.Cut(text[1:], "]")
			numbers, _, err := model.ParseArray(list)
			if err != nil || !closed || len(names)+len(some)*numbers.Len() > 10*model.MaxHosts {
				return nil, fmt.Errorf("give up to %d names, as in ada,node[01-03]", 10*model.MaxHosts)
			}
			var longer []string
			for _, start := range some {
				for k := range numbers.Len() {
					_, number := numbers.At(k)
					longer = append(longer, start+number)
				}
			}
			some, text = longer, rest
		}
		text = strings.TrimLeft(text, ", ")
		if some[0] != "" {
			names = append(names, some...)
		}
	}
	if len(names) > 0 && strings.Contains(names[0], "/") {
		return nil, errors.New("give the hosts' names; a file of them is not supported")
	}
	return names, nil
}

// Export says which variables go to a job or a step. The zero Export passes all.
type Export struct {
	Only  bool
	Named []string // NAME or NAME=VALUE
}

func parseExport(text string) (e Export, err error) {
	e.Only = true
	var quote rune
	for _, word := range strings.FieldsFunc(text, func(r rune) bool {
		if r == quote {
			quote = 0
		} else if quote == 0 && (r == '"' || r == '\'') {
			quote = r
		}
		return r == ',' && quote == 0
	}) {
		word = strings.Trim(word, "'")
		switch strings.ToUpper(word) {
		case "ALL":
			e.Only = false
		case "NONE", "NIL", "":
		default:
			if word[0] == '=' {
				return e, fmt.Errorf("%q has no name; write NAME or NAME=VALUE", word)
			}
			e.Named = append(e.Named, word)
		}
	}
	return e, nil
}

// ofLogin are the variables that Slurm gets from a login when it passes none.
var ofLogin = []string{"HOME", "USER", "LOGNAME", "SHELL", "PWD"}

// Passes reports whether a variable goes.
func (e Export) Passes(name string) bool {
	return !e.Only || strings.HasPrefix(name, "SLURM_") || slices.Contains(ofLogin, name) ||
		slices.ContainsFunc(e.Named, func(word string) bool { return word == name || strings.HasPrefix(word, name+"=") })
}
