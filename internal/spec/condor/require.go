package condor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// translator turns requirements and rank into Lull's expressions.
type translator struct {
	known attributes // those of the job, and those that are the same on every host
	rank  bool
}

func translate(text string, job attributes, rank bool) (string, error) {
	e, err := parseExpr(text)
	if err != nil {
		return "", err
	}
	// Every host shows a task its user's files, and runs images.
	t := translator{rank: rank, known: attributes{"opsys": "LINUX", "hasfiletransfer": true, "hasdocker": true, "hassingularity": true, "hascontainer": true}}
	maps.Copy(t.known, job)
	out, err := t.translate(e)
	if strings.HasPrefix(out, "(") { // all that begins with a bracket is enclosed in it
		out = out[1 : len(out)-1]
	}
	return out, err
}

func (t *translator) translate(e *expr) (string, error) {
	if e.stranger(t.known) == "" {
		value, err := e.evaluate(t.known)
		if text, ok := value.(string); ok {
			return strconv.Quote(text), err
		} else if value == nil && err == nil {
			err = errors.New("undefined has no counterpart")
		}
		return spell(value), err
	} else if e.name != "" {
		return t.quantity(e)
	} else if precedence(e.op) == precedence("==") || precedence(e.op) == precedence("<") {
		if out, ok := t.comparison(e.op, e.args[0], e.args[1]); ok {
			return out, nil
		} else if out, ok := t.comparison(strings.NewReplacer("<", ">", ">", "<").Replace(e.op), e.args[1], e.args[0]); ok {
			return out, nil
		}
	} else if e.op == "regexp(" && len(e.args) >= 2 && e.args[1].attribute() == "machine" {
		if pattern, ok := e.args[0].value.(string); ok {
			return "(host.name matches " + strconv.Quote("(?i)"+pattern) + ")", nil
		}
	}
	if out, ok := t.membership(e); ok {
		return out, nil
	}
	args := make([]string, len(e.args))
	var misused error // of an attribute that is known, which is to blame only if nothing else is
	for i, arg := range e.args {
		var err error
		if args[i], err = t.translate(arg); isText(arg.attribute()) {
			misused = cmp.Or(misused, err)
		} else if err != nil {
			return "", err
		}
	}
	if misused != nil && !strings.HasSuffix(e.op, "(") {
		return "", misused
	} else if misused != nil {
		return "", fmt.Errorf("this use of %.40s) has no counterpart", e.op)
	}
	switch op := strings.NewReplacer("=?=", "==", "=!=", "!=").Replace(e.op); {
	case op == "!":
		return "(not " + args[0] + ")", nil
	case op == "ifthenelse(" && len(args) == 3:
		return fmt.Sprintf("(%s ? %s : %s)", args[0], args[1], args[2]), nil
	case op == "&&" || op == "||":
		if decisive := strconv.FormatBool(op == "||"); slices.Contains(args, decisive) {
			return decisive, nil
		} else if i := slices.Index(args, strconv.FormatBool(op == "&&")); i >= 0 {
			return args[1-i], nil
		}
		fallthrough
	case precedence(op) > 0:
		return fmt.Sprintf("(%s %s %s)", args[0], op, args[1]), nil
	}
	return "", fmt.Errorf("%.40s has no counterpart", strings.TrimSuffix(e.op, "("))
}

// isText is true of the attributes that only comparison knows.
func isText(attribute string) bool {
	return isAmong("machine name utsnamenodename arch microarch opsysname opsysshortname opsysandver opsysmajorver", attribute)
}

// membership translates stringListMember of such an attribute and a constant list.
func (t *translator) membership(e *expr) (out string, ok bool) {
	if !isAmong("stringlistmember( stringlistimember(", e.op) || len(e.args) != 2 || e.args[1].stranger(t.known) != "" {
		return "", false
	}
	value, _ := e.args[1].evaluate(t.known) // it is then no text
	list, _ := value.(string)
	var tests []string
	for word := range strings.FieldsFuncSeq(list, isSeparator) {
		if out, ok = t.comparison("==", e.args[0], &expr{value: word}); !ok {
			return "", false
		}
		tests = append(tests, out)
	}
	if len(tests) > 1 {
		out = "(" + strings.Join(tests, " || ") + ")"
	}
	return out, ok
}

// microarch compares a host's level of x86-64 with one, by the features that mark each.
func microarch(op, level string) (out string, ok bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(level, "x86_64-v"))
	if err != nil || n < 1 || n > 4 {
		return "", false
	}
	from := func(n int) string {
		if n > 4 {
			return "false"
		}
		tests := []string{`host.arch == "amd64"`}
		for feature := range strings.FieldsSeq([]string{"", "sse4_2 popcnt", "avx2 bmi2 fma", "avx512f avx512bw avx512dq avx512vl"}[n-1]) {
			tests = append(tests, fmt.Sprintf("%q in host.features", feature))
		}
		return "(" + strings.Join(tests, " && ") + ")"
	}
	between := func(least, above int) string { return fmt.Sprintf("(%s && (not %s))", from(least), from(above)) }
	switch op {
	case ">=":
		return from(n), true
	case ">":
		return from(n + 1), true
	case "<":
		return between(1, n), true
	case "<=":
		return between(1, n+1), true
	case "==", "=?=":
		return between(n, n+1), true
	}
	return "(not " + between(n, n+1) + ")", true
}

// quantity translates an attribute that is a number, or true or false.
func (t *translator) quantity(e *expr) (string, error) {
	switch name := e.attribute(); name {
	case "memory", "totalmemory", "totalslotmemory", "detectedmemory":
		return "(host.memory / 1M)", nil
	case "disk", "totaldisk":
		return "(host.disk / 1K)", nil
	case "cpus", "totalcpus", "totalslotcpus", "detectedcpus":
		return "host.cpus", nil
	case "gpus", "totalgpus":
		return "host.gpus", nil
	case "globalmemorymb", "cudaglobalmemorymb", "gpus_globalmemorymb":
		return "(host.gpu_memory / 1M)", nil
	case "loadavg", "totalloadavg":
		return "host.load1", nil
	case "mips", "kflops":
		if t.rank { // only the order counts
			return "host.power", nil
		}
	default:
		if feature, ok := strings.CutPrefix(name, "has_"); ok && slices.Contains(model.Features, feature) {
			return fmt.Sprintf("(%q in host.features)", feature), nil
		}
	}
	if isText(e.attribute()) {
		return "", fmt.Errorf("this use of %.60s has no counterpart, though a comparison with one of its values has", e.name)
	}
	return "", fmt.Errorf("%.60s has no counterpart", e.name)
}

// comparison translates one of an attribute with a constant, where their forms differ from Lull's.
func (t *translator) comparison(op string, attribute, other *expr) (out string, ok bool) {
	name, equality := attribute.attribute(), precedence(op) == precedence("==")
	if equality && name == other.attribute() && (name == "filesystemdomain" || name == "uiddomain") {
		return strconv.FormatBool(!strings.Contains(op, "!")), true
	}
	value, err := other.evaluate(t.known)
	if name == "" || err != nil || value == nil || other.stranger(t.known) != "" {
		return "", false
	}
	text := strings.ToLower(spell(value))
	switch major, _ := value.(int64); {
	case name == "microarch":
		return microarch(op, text)
	case name == "opsysmajorver" && (op == ">=" || op == "<"):
		return fmt.Sprintf(`(host.os_version %s "%d")`, op, major), true
	case name == "opsysmajorver" && !equality:
		return t.comparison(map[string]string{">": ">=", "<=": "<"}[op], attribute, &expr{value: major + 1})
	case !equality:
		return "", false
	case name == "opsysmajorver":
		out = isRelease(text)
	case name == "arch":
		out = fmt.Sprintf("(host.arch == %q)", strings.NewReplacer("x86_64", "amd64", "intel", "386", "aarch64", "arm64").Replace(text))
	case name == "machine" || name == "name" || name == "utsnamenodename": // a node's name seldom has its domain
		text = text[strings.Index(text, "@")+1:]
		if short, _, dotted := strings.Cut(text, "."); dotted {
			out = fmt.Sprintf("(lower(host.name) in [%q, %q])", short, text)
		} else {
			out = fmt.Sprintf("(lower(host.name) == %q)", text)
		}
	case name == "opsysname" || name == "opsysshortname":
		out = isSystem(text)
	case name == "opsysandver":
		system := strings.TrimRight(text, "0123456789")
		out = fmt.Sprintf("(%s && %s)", isSystem(system), isRelease(text[len(system):]))
	default:
		return "", false
	}
	if strings.Contains(op, "!") {
		out = "(not " + out + ")"
	}
	return out, true
}

func isSystem(name string) string {
	return fmt.Sprintf("(host.os == %q)", strings.ReplaceAll(name, "redhat", "rhel"))
}

func isRelease(major string) string {
	return fmt.Sprintf(`(host.os_version + "." startsWith %q)`, major+".")
}
