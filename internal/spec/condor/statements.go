package condor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/rule"
)

// apply carries out a statement about nodes.
func (d *dag) apply(s *scope, st statement) error {
	words := strings.FieldsFunc(st.rest, isSpace)
	var change func(*node)
	var err error
	switch st.keyword {
	case "PARENT":
		return d.addEdges(s, st.place, words)
	case "SCRIPT":
		words, change, err = d.parseScript(st.place, words)
	case "VARS":
		_, rest := firstWord(st.rest)
		change, err = parseVars(st.place, rest)
	default:
		change, err = parseNumbers(st, words)
	}
	if err != nil {
		return err
	} else if len(words) == 0 {
		return errors.New("it names no node")
	}
	nodes := slices.DeleteFunc(slices.Clone(s.own), func(n *node) bool { return n.final })
	if !strings.EqualFold(words[0], "ALL_NODES") {
		if nodes, err = s.find(words[0]); err != nil {
			return err
		} else if nodes[0].scope != s && st.keyword != "DONE" && st.keyword != "PRIORITY" {
			return fmt.Errorf("%s is a DAG of its own, whose nodes run as a part of this one; say that of its nodes instead", words[0])
		}
	}
	for _, n := range nodes {
		change(n)
	}
	return d.spend(len(nodes) * (10 + len(st.rest)))
}

func (s *scope) find(name string) ([]*node, error) {
	if nodes := s.parts[name]; nodes != nil {
		return nodes, nil
	}
	if splice, _, ok := strings.Cut(name, "+"); ok { // as a rescue file names the node of a splice
		if i := slices.IndexFunc(s.parts[splice], func(n *node) bool { return n.name == s.prefix+name }); i >= 0 {
			return s.parts[splice][i : i+1], nil
		}
	}
	if near := rule.Nearest(name, slices.Sorted(maps.Keys(s.parts))); near != "" {
		return nil, fmt.Errorf("there is no node %.60s; did you mean %s?", name, near)
	}
	return nil, fmt.Errorf("there is no node %.60s; add a JOB line for it", name)
}

// addEdges reads PARENT NAME... CHILD NAME... A splice begins with its nodes that have no parent in it, and ends with those that have no child.
func (d *dag) addEdges(s *scope, at place, words []string) error {
	split := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, "CHILD") })
	if split < 1 || split == len(words)-1 {
		return errors.New("write PARENT and some nodes, then CHILD and some nodes")
	}
	var parents, children []*node
	for i, name := range slices.Delete(words, split, split+1) {
		nodes, err := s.find(name)
		if err != nil {
			return err
		} else if nodes[0].final {
			return fmt.Errorf("%s is the FINAL node, which has no parents or children", name)
		}
		inner := map[*node]bool{}
		for _, n := range nodes {
			for _, e := range n.parents {
				if len(nodes) > 1 && strings.HasPrefix(e.parent.name, s.prefix+name+"+") {
					inner[map[bool]*node{true: e.parent, false: n}[i < split]] = true
				}
			}
			d.work += len(n.parents) * min(len(nodes)-1, 1)
		}
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return inner[n] })
		if i < split {
			parents = append(parents, nodes...)
		} else {
			children = append(children, nodes...)
		}
		if err := d.spend(len(nodes)); err != nil {
			return err
		}
	}
	if d.edges += len(parents) * len(children); d.edges > maxEdges {
		return fmt.Errorf("the DAG has more than %d edges, which is the limit; put a NOOP node between many parents and many children", maxEdges)
	}
	for _, child := range children {
		for _, parent := range parents {
			child.parents = append(child.parents, edge{at, parent})
		}
	}
	return nil
}

// parseNumbers reads RETRY, PRE_SKIP, PRIORITY and DONE, each of which begins with a node.
func parseNumbers(st statement, words []string) (change func(*node), err error) {
	var number, unless int
	switch {
	case st.keyword == "DONE" && len(words) == 1:
		return func(n *node) { n.done = true }, nil
	case st.keyword == "PRIORITY" && len(words) == 2:
		_, err = wholeNumber(words[1], math.MinInt32)
		return func(n *node) { n.priority = &macro{place: st.place, name: st.keyword, value: words[1]} }, err
	case st.keyword == "PRE_SKIP" && len(words) == 2:
		number, err = wholeNumber(words[1], 1)
		return func(n *node) { n.preSkip = number }, err
	case st.keyword == "RETRY" && len(words) == 4 && strings.EqualFold(words[2], "UNLESS-EXIT"):
		unless, err = wholeNumber(words[3], math.MinInt32)
		fallthrough
	case st.keyword == "RETRY" && len(words) == 2:
		number, wrong := wholeNumber(words[1], 0)
		return func(n *node) { n.retries, n.unlessExit = number, unless }, cmp.Or(wrong, err)
	}
	return nil, errors.New("write " + map[string]string{
		"DONE": "DONE NODE", "PRIORITY": "PRIORITY NODE NUMBER", "PRE_SKIP": "PRE_SKIP NODE CODE", "RETRY": "RETRY NODE COUNT [UNLESS-EXIT CODE]",
	}[st.keyword])
}

// parseScript reads [DEFER CODE SECONDS] [DEBUG FILE STREAM] PRE|POST|HOLD NODE PROGRAM ARG..., and returns the words from NODE on.
func (d *dag) parseScript(at place, words []string) (rest []string, change func(*node), err error) {
	sc := &script{place: at}
	if len(words) > 3 && strings.EqualFold(words[0], "DEFER") {
		_, wrong := wholeNumber(words[1], 0)
		_, err = wholeNumber(words[2], 0)
		sc.deferral, words, err = words[1:3], words[3:], cmp.Or(wrong, err)
	}
	if len(words) > 3 && strings.EqualFold(words[0], "DEBUG") {
		d.warn(at, "DEBUG is ignored; `lull logs` has what a script prints")
		words = words[3:]
	}
	if len(words) < 3 || !isAmong("PRE POST HOLD", strings.ToUpper(words[0])) {
		return nil, nil, errors.New("write SCRIPT PRE or POST, a node, and a program with its arguments")
	}
	sc.argv = words[2:]
	const ofWholeDAG = "$DAG_STATUS $FAILED_COUNT $NODE_COUNT $QUEUED_COUNT $DONE_COUNT $FUTILE_COUNT $EXIT_CODES $EXIT_CODE_COUNTS $JOB_ABORT_COUNT"
	for _, word := range sc.argv {
		if isAmong(ofWholeDAG, strings.ToUpper(word)) {
			err = fmt.Errorf("%s is not known to a node; let the script look at the nodes' files", word)
		}
	}
	switch strings.ToUpper(words[0]) {
	case "PRE":
		return words[1:], func(n *node) { n.pre = sc }, err
	case "POST":
		return words[1:], func(n *node) { n.post = sc }, err
	}
	d.warn(at, "SCRIPT HOLD is ignored, as a task that goes wrong fails and is not held")
	return words[1:], func(*node) {}, nil
}

// parseVars reads [PREPEND|APPEND] NAME="VALUE"..., where a backslash keeps a quote or another backslash.
func parseVars(at place, text string) (change func(*node), err error) {
	word, rest := firstWord(text)
	if isAmong("PREPEND APPEND", strings.ToUpper(word)) && !strings.HasPrefix(rest, "=") {
		text = rest
	}
	later := text == rest && strings.EqualFold(word, "APPEND")
	var vars []*macro
	for text != "" || vars == nil {
		name, quoted, ok := assignment(text)
		if !ok || !strings.HasPrefix(quoted, `"`) {
			return nil, fmt.Errorf(`write NAME="VALUE", with the quotes, in place of %.40q`, text)
		}
		var value []byte
		i := 1
		for ; i < len(quoted) && quoted[i] != '"'; i++ {
			if strings.HasPrefix(quoted[i:], `\"`) || strings.HasPrefix(quoted[i:], `\\`) {
				i++
			}
			value = append(value, quoted[i])
		}
		if i == len(quoted) {
			return nil, fmt.Errorf("the value of %s has no closing quote", name)
		}
		vars, text = append(vars, &macro{place: at, name: name, value: string(value)}), trim(quoted[i+1:])
	}
	return func(n *node) {
		if later {
			n.later = append(n.later, vars...)
		} else {
			n.vars = append(n.vars, vars...)
		}
	}, nil
}
