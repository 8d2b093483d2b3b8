package condor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// queueing is a statement: queue [COUNT] [VARIABLES] [in|from|matching [files|dirs] [SLICE] ITEMS].
type queueing struct {
	count     int
	variables []string
	form      string // "", in, from or matching
	kind      string // of matching: files or dirs
	slice     string
	items     []string
}

// queue adds the jobs of a queue statement, whose list may go on in the following lines.
func (c *cluster) queue(at place, text string, following *lines) error {
	c.hasQueue = true
	for _, m := range c.node.appended() {
		if err := c.define(m.place, m.name, m.value); err != nil {
			return err
		}
	}
	q, err := c.parseQueue(text, following)
	if err != nil {
		return at.errorf("queue: %v", err)
	}
	first, end, step, err := q.rows()
	if err != nil {
		return at.errorf("queue: %v", err)
	} else if rows := max(end-first+step-1, 0) / step; q.count > 0 && rows > (c.maxTasks-c.tasks)/q.count {
		return at.errorf("queue: that makes more than %d jobs, which is the limit; submit them in parts, or use --array", c.maxTasks)
	}
	defer clear(c.live)
	set := func(value string, names ...string) {
		for _, name := range names {
			c.live[name] = &macro{value: value, literal: true}
		}
	}
	commands := c.commands(q.variables)
	for row := first; row < end && q.count > 0; row += step {
		set(strconv.Itoa(row), "row", "itemindex")
		for i, value := range q.values(q.items[row]) {
			c.live[keyOf(q.variables[i])] = &macro{place: at, name: q.variables[i], value: value, literal: q.form == "matching"}
		}
		for n := range q.count {
			set(strconv.Itoa(n), "step")
			set(strconv.Itoa(c.queued), "process", "procid")
			set(fmt.Sprintf("%d.%d", c.id, c.queued), "jobid")
			if err := c.addJob(at, commands); err != nil {
				return err
			}
			c.queued++
			c.tasks++
		}
	}
	return nil
}

func (c *cluster) parseQueue(text string, following *lines) (*queueing, error) {
	text, err := c.expand(text)
	if err != nil {
		return nil, err
	}
	q, head, list := &queueing{count: 1, items: []string{""}}, text, ""
	for rest := text; rest != "" && q.form == ""; {
		end := strings.IndexFunc(rest+" ", func(r rune) bool { return isSeparator(r) || r == '(' || r == '[' })
		if word := strings.ToLower(rest[:end]); word == "in" || word == "from" || word == "matching" {
			q.form, head, list = word, text[:len(text)-len(rest)], trim(rest[end:])
		}
		rest = rest[min(end+1, len(rest)):]
	}
	if q.form != "" {
		words := strings.FieldsFunc(head, isSeparator)
		first := len(words)
		for first > 0 && isName(words[first-1]) && isLetter(rune(words[first-1][0])) {
			first--
		}
		if head, q.variables = strings.Join(words[:first], " "), words[first:]; len(q.variables) == 0 {
			q.variables = []string{"Item"}
		}
	}
	if head != "" {
		count, err := evaluateNumber(head, nil)
		if err != nil || count < 0 {
			return nil, fmt.Errorf("%.60q is not a number of jobs; write queue 10, queue NAME in (a, b), queue NAME from FILE or queue NAME matching *.dat", head)
		}
		q.count = int(count)
	}
	if q.form == "" {
		return q, nil
	}
	return q, c.readItems(q, list, following)
}

func (c *cluster) readItems(q *queueing, list string, following *lines) error {
	if word, rest := firstWord(list); q.form == "matching" && slices.Contains([]string{"files", "dirs", "any"}, strings.ToLower(word)) {
		q.kind, list = strings.ToLower(word), rest
	}
	if slice, rest, closed := strings.Cut(list, "]"); closed && strings.HasPrefix(slice, "[") && strings.Trim(slice[1:], "0123456789-: ") == "" && (q.form != "matching" || strings.Contains(slice, ":")) {
		q.slice, list = slice[1:], trim(rest)
	}
	rows := []string{list}
	switch inner, enclosed := strings.CutPrefix(list, "("); {
	case list == "":
		return fmt.Errorf("there is nothing after %s", q.form)
	case enclosed && strings.HasSuffix(inner, ")"):
		rows[0] = strings.TrimSuffix(inner, ")")
	case enclosed:
		block, closed := following.until(func(line string) bool { return strings.HasPrefix(line, ")") })
		if !closed {
			return errors.New("its list has no end; put the ) on a line of its own")
		}
		rows = append([]string{inner}, slices.DeleteFunc(block, func(line string) bool { return strings.HasPrefix(line, "#") })...)
	case q.form == "from":
		text, err := c.source(list)
		if err != nil {
			return err
		}
		rows = strings.Split(text, "\n")
	}
	q.items = nil
	for _, row := range rows {
		if q.form != "from" {
			q.items = append(q.items, strings.FieldsFunc(row, isSeparator)...)
		} else if row = trim(row); row != "" {
			q.items = append(q.items, row)
		}
	}
	if q.form != "matching" {
		return nil
	} else if c.node.waits() {
		return fmt.Errorf("matching: %w", errTooEarly)
	}
	return q.match(Join(c.Dir, c.dir))
}

// match replaces the patterns by what they match in a directory. As in HTCondor, a directory's name ends in a slash.
func (q *queueing) match(dir string) error {
	patterns, seen := q.items, map[string]bool{}
	q.items = nil
	for _, pattern := range patterns {
		paths := []string{""}
		if filepath.IsAbs(pattern) {
			paths[0] = "/"
		}
		// Step by step, since filepath.Glob would tidy the paths and match hidden names.
		for step := range strings.SplitSeq(strings.Trim(pattern, "/"), "/") {
			var err error
			if paths, err = matchStep(dir, paths, strings.ReplaceAll(step, "[!", "[^")); err != nil {
				return fmt.Errorf("%.100q: %w", pattern, err)
			}
		}
		for _, path := range paths {
			info, err := os.Stat(Join(dir, path))
			if err != nil || info.IsDir() && q.kind == "files" || !info.IsDir() && (q.kind == "dirs" || strings.HasSuffix(pattern, "/")) {
				continue
			} else if info.IsDir() {
				path = strings.TrimSuffix(path, "/") + "/"
			}
			if !seen[path] {
				q.items, seen[path] = append(q.items, path), true
			}
		}
	}
	return nil
}

func matchStep(dir string, parents []string, pattern string) (paths []string, err error) {
	for _, parent := range parents {
		if !strings.ContainsAny(pattern, `*?[\`) {
			paths = append(paths, Join(parent, pattern))
			continue
		}
		entries, _ := os.ReadDir(Join(dir, parent)) // what can't be listed has no matches
		for _, entry := range entries {
			matches, err := filepath.Match(pattern, entry.Name())
			if err != nil {
				return nil, err
			} else if matches && (entry.Name()[0] != '.' || pattern[0] == '.') {
				paths = append(paths, Join(parent, entry.Name()))
			}
		}
		if len(paths) > maxTasks {
			return nil, fmt.Errorf("it matches more than %d paths", maxTasks)
		}
	}
	return paths, nil
}

// rows returns which items the slice, as Python's, selects.
func (q *queueing) rows() (first, end, step int, err error) {
	bounds := []int{0, len(q.items), 1}
	for i, part := range strings.Split(q.slice, ":") {
		n, err := strconv.Atoi(cmp.Or(trim(part), strconv.Itoa(bounds[min(i, 2)])))
		if err != nil || i > 2 || i == 2 && n < 1 {
			return 0, 0, 0, fmt.Errorf("[%.40s] is not a slice; write [START:END:STEP], with a step from 1", q.slice)
		}
		bounds[i] = n
	}
	return fromEnd(bounds[0], len(q.items)), fromEnd(bounds[1], len(q.items)), min(bounds[2], len(q.items)+1), nil
}

// values splits an item among the variables, at commas or spaces. The last gets all that is left.
func (q *queueing) values(item string) []string {
	values := make([]string, len(q.variables))
	for i := range values {
		end := strings.IndexFunc(item, isSeparator)
		if end < 0 || i == len(values)-1 || q.form == "matching" {
			values[i] = item
			break
		}
		values[i], item = item[:end], trim(strings.TrimPrefix(trim(item[end:]), ","))
	}
	return values
}
