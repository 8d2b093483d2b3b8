// Package slurm reads what people write for Slurm: batch scripts, and srun's arguments.
package slurm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/rule"
)

// Options are listed as getopt has them: NAME, then = if it needs a value or ? if it
// may have one, then its letter after a slash. These mean nothing in a pool, in sbatch or srun.
const idleOptions = `account=/A acctg-freq= cluster= cluster-constraint= clusters=/M comment= constraint=/C context= contiguous core-spec=/S
	cores-per-socket= cpu-freq= delay-boot= extra-node-info=/B gpu-bind= gpu-freq= gres-flags= hint= licenses=/L mail-type= mail-user=
	mcs-label= mem-bind= network= no-kill?/k ntasks-per-core= ntasks-per-socket= oversubscribe/s partition=/p power= prefer= priority=
	profile= propagate? qos=/q reboot reservation= sockets-per-node= spread-job switches= thread-spec= threads-per-core= time-min= tmp=
	tres-bind= use-min-nodes wckey= extra= oom-kill-step? segment= stepmgr `

const sharedOptions = idleOptions + `bb= bbf= begin=/b chdir=/D container= cpus-per-gpu= cpus-per-task=/c deadline= dependency=/d
	distribution=/m error=/e exclude=/x exclusive? export= gid= gpus=/G gpus-per-node= gpus-per-socket= gpus-per-task= gres= help/h hold/H
	input=/i job-name=/J mem= mem-per-cpu= mem-per-gpu= mincpus= nice? nodefile=/F nodelist=/w nodes=/N ntasks=/n ntasks-per-gpu=
	ntasks-per-node= ntasks-per-tres= open-mode= output=/o overcommit/O quiet/Q signal= tasks-per-node= test-only time=/t tres-per-task=
	uid= usage verbose/v version/V `

const sbatchOptions = sharedOptions + `array=/a batch= export-file= get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue parsable
	requeue? wait/W wait-all-nodes= workdir= wrap=`

const srunOptions = sharedOptions + `accel-bind= bcast? cpu-bind= cpu_bind= disable-status/X epilog= exact het-group= immediate?/I jobid=
	kill-on-bad-exit?/K label/l mpi= msg-timeout= multi-prog overlap preserve-env/E prolog= pty quit-on-interrupt relative=/r resv-ports?
	slurmd-debug= task-epilog= task-prolog= threads=/T unbuffered/u wait=/W x11?`

type option struct {
	name, letter string
	needs, may   bool // a value
}

func table(list string) (all []option) {
	for word := range strings.FieldsSeq(list) {
		word, letter, _ := strings.Cut(word, "/")
		all = append(all, option{strings.TrimRight(word, "=?"), letter, strings.HasSuffix(word, "="), strings.HasSuffix(word, "?")})
	}
	return all
}

// EachOption lists sbatch's options. letter may be empty; needs says that it must have a value.
func EachOption(visit func(name, letter string, needs bool)) {
	for _, o := range table(sbatchOptions) {
		visit(o.name, o.letter, o.needs)
	}
}

func isIdle(name string) bool {
	return slices.ContainsFunc(table(idleOptions), func(o option) bool { return o.name == name })
}

// countsTasks reports whether an idle option may yet give a host's tasks, as in countSockets.
func countsTasks(name string) bool { return name == "sockets-per-node" || name == "ntasks-per-socket" }

// given is an option as it was used.
type given struct {
	name, value string
	as          string // for messages
}

// getopt reads options up to the first word that is none, and returns the words from there.
func getopt(words []string, known []option) (all []given, rest []string, err error) {
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' {
		word := words[0]
		words = words[1:]
		if word == "--" {
			break
		}
		var o option
		var value, as string
		var attached bool
		if long, ok := strings.CutPrefix(word, "--"); ok {
			long, value, attached = strings.Cut(long, "=")
			if o, err = byName(long, known); err != nil {
				return nil, nil, err
			}
			as = "--" + o.name
			if attached && !o.needs && !o.may {
				return nil, nil, fmt.Errorf("%s takes no value", as)
			}
		} else {
			i := slices.IndexFunc(known, func(o option) bool { return o.letter == word[1:2] })
			if i < 0 {
				return nil, nil, fmt.Errorf("there is no option %q", word)
			}
			o, value, attached = known[i], word[2:], len(word) > 2
			as = fmt.Sprintf("-%s (--%s)", o.letter, o.name)
			if attached && !o.needs && !o.may { // more letters follow
				words, value = append([]string{"-" + value}, words...), ""
			}
		}
		if o.needs && !attached {
			if len(words) == 0 {
				return nil, nil, fmt.Errorf("%s needs a value", as)
			}
			value, words = words[0], words[1:]
		}
		all = append(all, given{o.name, value, as})
	}
	return all, words, nil
}

// byName takes a whole name, or a beginning that only one has. Which options there are varies with
// Slurm's version, so it also takes a beginning of several if they are all ignored, and written alike.
func byName(name string, known []option) (found option, err error) {
	var names, begun []string
	alike := true
	for _, o := range known {
		names = append(names, o.name)
		if o.name == name {
			return o, nil
		} else if name != "" && strings.HasPrefix(o.name, name) {
			if begun == nil {
				found = o
			}
			begun, alike = append(begun, "--"+o.name), alike && isIdle(o.name) && !countsTasks(o.name) && o.needs == found.needs
		}
	}
	if len(begun) == 1 || len(begun) > 1 && alike {
		return found, nil
	} else if len(begun) > 1 {
		return found, fmt.Errorf("--%s could be %s; write it out", name, strings.Join(begun, " or "))
	} else if near := rule.Nearest(name, names); near != "" {
		return found, fmt.Errorf("there is no option %q; did you mean --%s?", "--"+name, near)
	}
	return found, fmt.Errorf("there is no option %q", "--"+name)
}

// unsupported is the error for an option that would change the result.
func unsupported(remedy string) error {
	return errors.New("this is not supported, and the job would not be the same without it; " + remedy)
}
