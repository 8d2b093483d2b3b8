package slurm

import (
	"cmp"
	"strings"
)

// Symbols gives what each letter stands for in a file's name.
type Symbols map[byte]string

// noIndex is what Slurm puts for %a outside an array.
const noIndex = "4294967294"

// SymbolsOf reads them from the variables of a script or a task.
func SymbolsOf(getenv func(string) string) Symbols {
	job, step, index := getenv("SLURM_JOB_ID"), getenv("SLURM_STEP_ID"), cmp.Or(getenv("SLURM_ARRAY_TASK_ID"), noIndex)
	return Symbols{
		'j': job, 'J': strings.TrimSuffix(job+"."+step, "."), 's': cmp.Or(step, "batch"),
		'A': cmp.Or(getenv("SLURM_ARRAY_JOB_ID"), job), 'a': index, 'b': index[len(index)-1:],
		'x': getenv("SLURM_JOB_NAME"), 'u': getenv("SLURM_JOB_USER"),
		'N': getenv("SLURMD_NODENAME"), 'n': cmp.Or(getenv("SLURM_NODEID"), "0"), 't': cmp.Or(getenv("SLURM_PROCID"), "0"),
	}
}

// Expand makes a file's name of a pattern. At a symbol that stands for "" it stops, and whole is false.
func (s Symbols) Expand(pattern string) (name string, whole bool) {
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, ""), true
	}
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(pattern, "%")
		b.WriteString(before)
		if !found {
			return b.String(), true
		}
		width, i := 0, 0
		for ; i < len(rest) && rest[i] >= '0' && rest[i] <= '9'; i++ {
			width = min(10*width+int(rest[i]-'0'), 10)
		}
		if i == len(rest) {
			return b.String() + "%" + rest, true
		}
		switch value, known := s[rest[i]]; {
		case rest[i] == '%':
			b.WriteByte('%')
		case !known:
			b.WriteString("%" + rest[:i+1])
		case value == "":
			return b.String(), false
		case strings.Contains("jJAabsnt", rest[i:i+1]) && value != "batch":
			number, _, _ := strings.Cut(value, ".")
			b.WriteString(strings.Repeat("0", max(width-len(number), 0)) + value)
		default:
			b.WriteString(value)
		}
		pattern = rest[i+1:]
	}
}

// NamesTask reports whether a pattern gives each task of an array a file of its own.
func NamesTask(pattern string) bool {
	_, whole := Symbols{'j': "", 'J': "", 'a': ""}.Expand(pattern)
	return !whole
}
