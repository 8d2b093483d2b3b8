package condor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// lines are what is left to read of a file.
type lines struct {
	place // of the latest
	rest  []string
	taken int
}

func linesOf(file, text string) *lines {
	return &lines{place: place{file: file}, rest: strings.Split(text, "\n")}
}

// raw returns the next line as it is, less the spaces around it.
func (l *lines) raw() (line string, ok bool) {
	if len(l.rest) == 0 {
		return "", false
	}
	line, l.rest = trim(l.rest[0]), l.rest[1:]
	l.taken++
	return line, true
}

// next returns the next line that says something, joined with those that continue it.
func (l *lines) next() (line string, ok bool) {
	var joined strings.Builder
	for line, ok := l.raw(); ok; line, ok = l.raw() {
		if strings.HasPrefix(line, "#") || line == "" && joined.Len() == 0 {
			continue
		} else if joined.Len() == 0 {
			l.line = l.taken
		}
		line, continued := strings.CutSuffix(line, `\`)
		if joined.WriteString(line); !continued {
			break
		}
	}
	return trim(joined.String()), joined.Len() > 0
}

// until returns the lines up to one that ends a block.
func (l *lines) until(isEnd func(line string) bool) (block []string, closed bool) {
	for line, ok := l.raw(); ok; line, ok = l.raw() {
		if isEnd(line) {
			return block, true
		}
		block = append(block, line)
	}
	return nil, false
}

// cluster is one submit description, and the jobs that it has queued.
type cluster struct {
	macros
	id        int
	node      *node // nil outside a DAG
	queued    int
	hasQueue  bool
	groups    []*group
	byNeeds   map[string]*group
	sources   []string // the files that were read, each followed by its digest
	including int
}

func (r *reader) newCluster(id int, path, dir string) (*cluster, error) {
	r.dir = dir
	c := &cluster{id: id, byNeeds: map[string]*group{}}
	// A retry has the same ID, and so the same random choices.
	c.macros = macros{reader: r, defined: map[string]*macro{}, live: map[string]*macro{}, random: rand.New(rand.NewPCG(uint64(id), 0))}
	now := r.Now
	host, _ := os.Hostname() // HTCondor's configuration has these, and gives nothing for what it can't find
	short, _, _ := strings.Cut(host, ".")
	login := os.Getenv("USER")
	if u, err := user.Current(); err == nil {
		login = u.Username
	}
	for pair := range slices.Chunk([]string{
		"username", login, "full_hostname", host, "hostname", short,
		"cluster", strconv.Itoa(id), "clusterid", strconv.Itoa(id), "submit_file", path, "submit_time", strconv.FormatInt(now.Unix(), 10),
		"year", now.Format("2006"), "month", now.Format("01"), "day", now.Format("02"),
		"arch", strings.NewReplacer("amd64", "X86_64", "arm64", "aarch64").Replace(runtime.GOARCH), "opsys", "LINUX", "islinux", "1", "iswindows", "0",
	}, 2) {
		c.defined[pair[0]] = &macro{name: pair[0], value: pair[1], used: true, literal: true}
	}
	for _, arg := range r.Args {
		name, value, ok := assignment(arg)
		if !ok {
			return nil, fmt.Errorf("the argument %.60q is not NAME=VALUE; flags go before those", arg)
		} else if err := c.define(place{file: "the command line"}, name, value); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func assignment(line string) (name, value string, ok bool) {
	name, value, ok = strings.Cut(line, "=")
	name = trim(name)
	return name, trim(value), ok && isName(strings.TrimPrefix(name, "+"))
}

// branch is an if that is being read.
type branch struct {
	place
	taken, done bool // this arm is; one has been
}

// read carries out the lines of a submit description.
func (c *cluster) read(l *lines) error {
	var open []branch
	for line, ok := l.next(); ok; line, ok = l.next() {
		at := l.place
		word, rest := firstWord(line)
		word = strings.ToLower(word)
		name, value, assigns := assignment(line)
		if head, tag, found := strings.Cut(line, "@="); found && isName(strings.TrimPrefix(trim(head), "+")) {
			block, closed := l.until(func(line string) bool { return line == "@"+trim(tag) })
			if !closed {
				return at.errorf("there is no line @%s to end this value", trim(tag))
			}
			name, value, assigns = trim(head), strings.Join(block, "\n"), true
		}
		var err error
		switch {
		case !assigns && slices.Contains([]string{"if", "elif", "else", "endif"}, word):
			open, err = c.branch(open, at, word, rest)
		case len(open) > 0 && !open[len(open)-1].taken:
		case assigns:
			err = c.define(at, name, value)
		case word == "queue":
			err = c.queue(at, rest, l)
		default:
			err = c.directive(at, line)
		}
		if err != nil {
			return err
		}
	}
	if len(open) > 0 {
		return open[len(open)-1].errorf("this if has no endif")
	}
	return nil
}

func (c *cluster) branch(open []branch, at place, word, condition string) ([]branch, error) {
	switch {
	case word == "if" && len(open) == maxNesting:
		return nil, at.errorf("ifs are nested more than %d deep", maxNesting)
	case word == "if":
		open = append(open, branch{place: at, done: len(open) > 0 && !open[len(open)-1].taken})
	case len(open) == 0:
		return nil, at.errorf("this %s has no if", word)
	case word == "endif":
		return open[:len(open)-1], nil
	case word == "else":
		condition = "true"
	}
	b := &open[len(open)-1]
	if b.taken = false; !b.done {
		var err error
		if b.taken, err = c.holds(condition); err != nil {
			return nil, at.errorf("%s: %v", word, err)
		}
		b.done = b.taken
	}
	return open, nil
}

// holds evaluates the condition of an if.
func (c *cluster) holds(condition string) (bool, error) {
	condition, negated := strings.CutPrefix(condition, "!")
	condition, err := c.expand(condition)
	if err != nil {
		return false, err
	}
	var holds bool
	switch word, rest := firstWord(condition); strings.ToLower(word) {
	case "":
	case "defined":
		found := c.find(rest)
		if holds = rest != "" && !isName(rest); found != nil {
			holds, found.used = found.value != "", true
		}
	case "version": // all that is read here is in 23.9
		op, version := firstWord(rest)
		var parts [3]int64
		given, _ := fmt.Sscanf(version, "%d.%d.%d", &parts[0], &parts[1], &parts[2])
		if given == 0 || precedence(op) == 0 {
			return false, errors.New("write version >= 9.0, with spaces")
		}
		value, _ := operate(op, int64(slices.Compare([]int64{23, 9, 6}[:given], parts[:given])), int64(0))
		holds = isTrue(value)
	default:
		holds, err = parseBool(condition)
	}
	return holds != negated, err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(trim(text)) {
	case "true", "yes", "t":
		return true, nil
	case "false", "no", "f", "":
		return false, nil
	}
	x, err := evaluateNumber(text, nil)
	if err != nil {
		return false, fmt.Errorf("%.60q is neither true nor false", text)
	}
	return x != 0, nil
}

// directive carries out a line of the form WORDS : TEXT.
func (c *cluster) directive(at place, line string) error {
	head, text, found := strings.Cut(line, ":")
	kind := strings.Join(strings.Fields(strings.ToLower(head)), " ")
	if !found || !slices.Contains([]string{"include", "include ifexist", "include command", "error", "warning"}, kind) {
		return at.errorf("%.60q is neither NAME = VALUE nor a queue statement", line)
	}
	text, err := c.expand(trim(text))
	switch {
	case err != nil:
		return at.errorf("%s: %v", kind, err)
	case kind == "error":
		return at.errorf("%s", text)
	case kind == "warning":
		c.warn(at, text)
		return nil
	case c.including == maxNesting:
		return at.errorf("includes are nested more than %d deep; does a file include itself?", maxNesting)
	case kind == "include command":
		text = strings.TrimSuffix(text, "|") + "|"
	}
	included, err := c.source(text)
	if errors.Is(err, os.ErrNotExist) && kind == "include ifexist" {
		return nil
	} else if err != nil {
		return at.errorf("include: %v", err)
	}
	c.texts = append(c.texts, included)
	c.including++
	defer func() { c.including-- }()
	return c.read(linesOf(text, included))
}

// source returns the text of a file, or what a command prints if its name ends in |.
func (c *cluster) source(name string) (string, error) {
	command, isCommand := strings.CutSuffix(name, "|")
	if !isCommand {
		text, err := c.readFile(Join(c.dir, name))
		c.sources = append(c.sources, Join(c.dir, name), Digest(text))
		c.Sources = append(c.Sources, filepath.Clean(within(c.Dir, Join(c.dir, name))))
		return text, err
	} else if c.node.waits() {
		return "", errTooEarly
	}
	return c.output(trim(command))
}

var errTooEarly = errors.New("that would be looked at now, and not after the node's parents and PRE script as by DAGMan; list the items in the file, or submit this part of the DAG later")
