package slurm

import "strings"

// Given is an option of one of Slurm's commands, by its long name.
type Given struct{ Name, Value string }

// Getopt reads a command's arguments, whose options may come anywhere before "--". list is written as idleOptions is.
func Getopt(list string, words []string) (options []Given, operands []string, err error) {
	for known := table(list); len(words) > 0; {
		some, rest, err := getopt(words, known)
		if err != nil {
			return nil, nil, err
		}
		options = append(options, exported(some)...)
		if read := len(words) - len(rest); len(rest) == 0 || read > 0 && words[read-1] == "--" {
			return options, append(operands, rest...), nil
		}
		operands, words = append(operands, rest[0]), rest[1:]
	}
	return options, operands, nil
}

// SbatchArguments reads sbatch's, whose options end at the script.
func SbatchArguments(words []string) (options []Given, script []string, err error) {
	some, script, err := getopt(words, table(sbatchOptions))
	return exported(some), script, err
}

func exported(options []given) (all []Given) {
	for _, o := range options {
		all = append(all, Given{o.name, o.value})
	}
	return all
}

// ParseSignal returns a signal's name, as SIGUSR1, from that, USR1 or its number on Linux.
func ParseSignal(text string) (name string, ok bool) {
	w, err := parseSignal(text)
	return w.Signal, err == nil && !strings.ContainsAny(text, ":@")
}
