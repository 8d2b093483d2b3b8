package condor

import (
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
	args := make([]string, len(e.args))
	for i, arg := range e.args {
		var err error
		if args[i], err = t.translate(arg); err != nil {
			return "", err
		}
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
