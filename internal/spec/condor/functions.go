package condor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// call expands $FUNCTION(BODY), if there is such a function.
func (m *macros) call(function, body string) (value string, known bool, err error) {
	function = strings.NewReplacer("BASENAME", "Fnx", "DIRNAME", "Fp").Replace(function)
	options, ofFile := strings.CutPrefix(function, "F")
	ofFile = ofFile && strings.Trim(options, "fpdnxbqauw") == ""
	if !ofFile && !slices.Contains([]string{"$", "ENV", "INT", "REAL", "STRING", "EVAL", "SUBSTR", "CHOICE", "RANDOM_CHOICE", "RANDOM_INTEGER"}, function) {
		return "", false, nil
	}
	if body, err = m.expand(body); err != nil {
		return "", true, err
	}
	switch {
	case ofFile:
		value, err = m.fileParts(options, body)
	case function == "$":
		value, err = m.matched(body)
	default:
		value, err = m.compute(function, body)
	}
	if err != nil && m.depth == 1 {
		err = fmt.Errorf("$%s(%.100s): %w", function, body, err)
	}
	return value, true, err
}

// named returns the value of the macro that an argument names, or else the argument.
func (m *macros) named(arg string) (string, error) {
	if m.find(arg) == nil {
		return arg, nil
	}
	return m.value(arg)
}

func (m *macros) number(arg string) (float64, error) {
	text, err := m.named(arg)
	if err != nil {
		return 0, err
	} else if strings.Contains(text, RetryMark) {
		return 0, errors.New("$(RETRY) is known only when the node runs; pass it to the program as it is")
	}
	return evaluateNumber(text, nil)
}

func commaList(text string) []string {
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

func (m *macros) compute(function, body string) (string, error) {
	args := commaList(body)
	switch function {
	case "ENV":
		name, fallback, defaulted := strings.Cut(body, ":")
		if value, set := os.LookupEnv(name); set {
			return value, nil
		} else if defaulted {
			return fallback, nil
		}
		return "UNDEFINED", nil
	case "INT", "REAL":
		name, format := body, ""
		if i := strings.LastIndex(body, ","); i >= 0 && closing(body[i:]) < 0 {
			name, format = body[:i], strings.TrimSpace(body[i+1:])
		}
		x, err := m.number(strings.TrimSpace(name))
		if err != nil {
			return "", err
		}
		return printf(cmp.Or(format, map[string]string{"INT": "%d", "REAL": "%.16G"}[function]), x)
	case "STRING", "EVAL":
		text, err := m.named(body)
		if err != nil {
			return "", err
		}
		value, err := evaluate(text, nil)
		if _, isText := value.(string); function == "STRING" && !isText {
			return text, nil
		}
		return spell(value), err
	case "RANDOM_CHOICE":
		return m.choose(args, m.random.IntN)
	}
	if len(args) < 2 {
		return "", errors.New("it needs at least two arguments")
	} else if function == "CHOICE" {
		index, err := m.number(args[0])
		if err != nil {
			return "", err
		}
		return m.choose(args[1:], func(int) int { return int(index) })
	}
	if function == "RANDOM_INTEGER" {
		n, err := m.numbers(append(args, "1"))
		if err != nil || n[0] > n[1] || n[2] < 1 {
			return "", cmp.Or(err, errors.New("give the least, the most, and perhaps a step from 1"))
		}
		return fmt.Sprint(n[0] + n[2]*m.random.IntN((n[1]-n[0])/n[2]+1)), nil
	}
	text, err := m.value(args[0])
	n, wrong := m.numbers(append(args[1:], fmt.Sprint(len(text))))
	if err != nil || wrong != nil {
		return "", cmp.Or(err, wrong)
	}
	text = text[fromEnd(n[0], len(text)):]
	return text[:fromEnd(n[1], len(text))], nil
}

func (m *macros) numbers(args []string) (numbers []int, err error) {
	for _, arg := range args {
		x, err := m.number(arg)
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, int(x))
	}
	return numbers, nil
}

// fromEnd returns an index within a length, counting from the end if it is negative.
func fromEnd(index, length int) int {
	if index < 0 {
		index += length
	}
	return min(max(index, 0), length)
}

// choose picks from a list, or from the one in the macro that is its only item.
func (m *macros) choose(list []string, pick func(length int) int) (string, error) {
	if len(list) == 1 {
		text, err := m.named(list[0])
		if err != nil {
			return "", err
		}
		list = commaList(text)
	}
	i := pick(len(list))
	if i < 0 || i >= len(list) {
		return "", fmt.Errorf("the list has no item %d", i)
	}
	return list[i], nil
}

var numberFormat = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([^%]*%[-+ #0]*\d{0,3}(?:\.\d{0,3})?)l*([diuoxXeEfgG])([^%]*)$`)
})

// printf formats one number as C does.
func printf(format string, x float64) (string, error) {
	parts := numberFormat().FindStringSubmatch(format)
	if parts == nil {
		return "", fmt.Errorf("%.40q is not a format for one number, such as %%03d", format)
	}
	head, verb, tail := parts[1], parts[2], parts[3]
	if strings.Contains("diuoxX", verb) {
		return fmt.Sprintf(head+strings.NewReplacer("i", "d", "u", "d").Replace(verb)+tail, int64(x)), nil
	} else if !strings.Contains(head[strings.Index(head, "%"):], ".") {
		head += ".6"
	}
	return fmt.Sprintf(head+verb+tail, x), nil
}

// fileParts is $F, whose options choose parts of a path.
func (m *macros) fileParts(options, arg string) (string, error) {
	path, err := m.named(arg)
	has := func(option string) bool { return strings.Contains(options, option) }
	path = unquoted(path)
	if has("f") && err == nil {
		var dir string
		dir, err = m.value("initialdir")
		path = Join(Join(m.Dir, Join(m.dir, dir)), path)
	}
	if has("u") {
		path = strings.ReplaceAll(path, `\`, "/")
	}
	if strings.ContainsAny(options, "pdnx") {
		dir, file := filepath.Split(path)
		extension := filepath.Ext(file)
		if !has("p") {
			steps := strings.SplitAfter(dir, "/") // the last is empty
			dir = strings.Join(steps[max(len(steps)-1-strings.Count(options, "d"), 0):], "")
		}
		switch path = dir; {
		case has("n") && has("x"):
			path += file
		case has("n"):
			path += strings.TrimSuffix(file, extension)
		case has("x") && has("b"):
			path += strings.TrimPrefix(extension, ".")
		case has("x"):
			path += extension
		case has("b"):
			path = strings.TrimSuffix(path, "/")
		}
	}
	if has("q") && has("a") {
		return "'" + path + "'", err
	} else if has("q") {
		return `"` + path + `"`, err
	}
	return path, err
}

func unquoted(text string) string {
	if len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"' {
		return text[1 : len(text)-1]
	}
	return text
}

// matched is $$(), which HTCondor fills in once the job has a host.
func (m *macros) matched(body string) (string, error) {
	if strings.HasPrefix(body, "[") && strings.HasSuffix(body, "]") {
		e, err := parseExpr(body[1 : len(body)-1])
		if err != nil {
			return "", err
		}
		known := attributes{}
		for _, name := range []string{"procid", "clusterid"} {
			text, _ := m.value(name) // these are literal
			known[name], _ = evaluate(text, nil)
		}
		if e.stranger(known) == "" {
			value, err := e.evaluate(known)
			return spell(value), err
		}
	} else if strings.EqualFold(body, "opsys") {
		return "LINUX", nil
	}
	return "", errors.New("a host's attributes can't be put in a job; let the program find that out, as from $LULL_NODE or uname")
}
