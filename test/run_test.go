//go:build linux

package test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // never fails
	return string(data)
}

// Each script runs twice: with $RUN empty, and with it as `lull run`.
var likeLocal = map[string]string{
	"streams apart":      `$RUN sh -c 'echo out; echo err >&2; exit 3'`,
	"merged in order":    `$RUN sh -c 'for i in $(seq 500); do echo o$i; echo e$i >&2; done' 2>&1`,
	"binary through":     `cat noise | $RUN cat | cmp - noise && $RUN cat <noise | sha256sum`,
	"binary on stderr":   `$RUN sh -c 'cat noise >&2' 2>&1 >/dev/null | sha256sum`,
	"exit codes":         `for c in 0 1 2 125 255; do $RUN sh -c "exit $c"; echo $?; done`,
	"own signal":         `{ $RUN sh -c 'kill -TERM $$'; echo $?; $RUN sh -c 'kill -KILL $$'; echo $?; } 2>/dev/null`,
	"closed pipe":        `$RUN yes | head -1; echo ${PIPESTATUS[@]}`,
	"closed merged pipe": `$RUN sh -c 'yes >&2' 2>&1 | head -1; echo ${PIPESTATUS[0]}`,
	"endless stdin":      `yes | $RUN head -2; echo ${PIPESTATUS[@]}`,
	"no stdin":           `$RUN cat </dev/null; $RUN cat <&- 2>/dev/null; : | $RUN wc -c`,
	"unread file":        `while read w; do $RUN echo got $w; done <words`,
	"partly read file":   `{ $RUN sh -c 'read a; echo first $a'; cat; } <words`,
	"streams by name":    `echo in | $RUN sh -c 'cat /dev/stdin >/dev/stdout; echo err >/dev/stderr' 2> >(cat >&2) | cat`,
	"argument quoting":   `$RUN printf '[%s]' '' 'a b' '"' "'" '$HOME' '*' $'\n' $'\xff' -- --on`,
	"background job":     `$RUN cat words & wait $!`,
	"pipeline of runs":   `$RUN cat words | $RUN sort | $RUN uniq -c`,
	"redirect in place":  `$RUN sort words >sorted 2>errors; $RUN wc -l sorted >>sorted`,
	"umask":              `umask 027; $RUN sh -c 'umask; touch new; mkdir newdir'`,
	"everyday tools": `$RUN gzip -9n words && $RUN gunzip -k words.gz && $RUN sed -i s/pear/plum/ words &&
		$RUN cp -a tree copy && $RUN mv copy/sub moved && $RUN rm -r tree && $RUN ln -s moved/leaf link && $RUN chmod 700 moved &&
		$RUN mkdir -p a/b/c && $RUN split -l1 words && $RUN grep -rl leaf . | sort && $RUN awk '{n++} END {print n}' words`,
	"archives":       `$RUN tar cf t.tar tree && rm -r tree && $RUN tar xf t.tar && $RUN rm t.tar`,
	"odd names":      `$RUN cp -- words '-a b é' && $RUN cat -- '-a b é' && $RUN mv -- '-a b é' $'--x\n\xff' && $RUN cat -- --x*`,
	"modes kept":     `chmod 751 words; chmod 555 tree; touch -d @1000000000 words; $RUN stat -c '%a %Y %s' words; $RUN stat -c %a tree`,
	"links kept":     `ln -s words near; ln -s nowhere dangling; $RUN sh -c 'readlink near dangling; cat near; rm near; ln -s tree near'`,
	"kinds swapped":  `$RUN sh -c 'rm -r tree words; echo x >tree; mkdir words; touch words/empty'`,
	"failure's work": `$RUN sh -c 'echo half >made; exit 1'`,
	"script":         `printf '#!/bin/sh\necho "$0" "$@"\n' >s; chmod +x s; $RUN ./s a; echo 'echo bare' >b; chmod +x b; $RUN ./b`,
	"parent's file":  `cd tree/sub; $RUN cat ../../words`,
	"odd directory":  `mkdir 'a,b:c é\d'; cd a,b*; echo x >in; $RUN cp in out`,
	"empty then add": `mkdir e; cd e; $RUN touch one; $RUN touch two; $RUN ls`,
}

func TestSameAsLocal(t *testing.T) {
	t.Parallel()
	pool, _ := newPool(t)
	newNode(t, "bob").join(pool, "--cpus", "3").needNamespaces() // one for each stage of a pipeline
	const tree = `find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f -print0 | sort -z | xargs -0 sha256sum`
	for name, script := range likeLocal {
		t.Run(name, func(t *testing.T) {
			attempt := func(run string) (result, string) {
				ada := pool.in(t)
				ada.env = append(ada.env, "RUN="+run)
				ada.write("words", "pear\napple\npear\n")
				ada.write("tree/sub/leaf", "leaf\n")
				if strings.Contains(script, "noise") {
					ada.write("noise", noise(5<<20))
				}
				return ada.sh(script), ada.sh(tree).ok()
			}
			local, localFiles := attempt("")
			remote, remoteFiles := attempt("lull run")
			equal(t, "exit code", remote.code, local.code)
			equal(t, "stdout", remote.stdout, local.stdout)
			equal(t, "stderr", remote.stderr, local.stderr)
			equal(t, "files", remoteFiles, localFiles)
		})
	}
}

func TestProgramThatCannotStart(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("plain", "text\n")
	ada.write("dos", "#!/bin/sh\r\necho hello\r\n")
	ada.write("orphan", "#!/usr/bin/no-such-interpreter\n")
	ada.run("no-such-program").fails(127, "no-such-program")
	ada.run("ls -l | wc").fails(127, "-c")
	ada.run("./absent").fails(127, "absent")
	ada.run("./plain").fails(126, "plain", "chmod")
	ada.run("./dos").fails(127, "CRLF")
	ada.run("./orphan").fails(127, "no-such-interpreter")
}

func TestBadRunFlags(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	for flags, says := range map[string]string{
		"":                      "no command",
		"--frob true":           "--frob",
		"--cpus 0 true":         "whole number",
		"--memory 4 true":       "unit",
		"--time soon true":      "90s",
		"--mount data true":     "absolute",
		"--env =x true":         "NAME",
		"--in absent.csv true":  "absent.csv",
		"--on bbo true":         "bob",
		"--on ada true":         "lends nothing",
		"--not-on bob true":     "lends nothing",
		"--cpus 64 true":        "fewer --cpus",
		"--memory 900T true":    "less --memory",
		"--needs /opt/no! true": "/opt/no!",
		"--mount /srv/no true":  "/srv/no",
	} {
		ada.run(strings.Fields(flags)...).fails(125, says)
	}
	ada.sh("mkdir gone; cd gone; rmdir ../gone; lull run true").fails(125, "working directory")
	ada.sh("lull run cat <(echo hello)").fails(125, "/dev/fd/63", "-c")
}

func TestEnvironment(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.env = []string{"PLAIN=a b\nc", "GITHUB_TOKEN=hush", "HF_TOKEN=wanted", "SSH_AUTH_SOCK=/hush", "DISPLAY=hush", "MKL_NUM_THREADS=7"}
	env := "\x00" + ada.run("--cpus", "2", "--env", "HF_TOKEN", "--env", "SET=1=2", "env", "-0").ok()
	for _, pair := range []string{
		"PLAIN=a b\nc", "HF_TOKEN=wanted", "SET=1=2", "LULL_NODE=bob", "LULL_TASK=0", "LULL_ATTEMPT=1", "LULL_CPUS=2",
		"OMP_NUM_THREADS=2", "MKL_NUM_THREADS=7",
	} {
		contains(t, env, "\x00"+pair+"\x00")
	}
	equal(t, "a secret or the login is passed on", strings.Contains(env, "hush"), false)
	equal(t, "all CPUs", ada.run("--cpus", "all", "-c", "echo $LULL_CPUS").ok(), "2")
}

func TestBrokenStreamsAreReported(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.sh("lull run echo hello >/dev/full").fails(125, "no space left")
	ada.sh("lull invite >/dev/full").fails(1, "no space left")
	ada.sh("lull run cat <.").fails(0, "cut short", "is a directory")
}

func TestStreamsUseConstantMemory(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	const size = 256 << 20
	equal(t, "bytes", ada.sh(fmt.Sprintf("head -c %d /dev/zero | lull run cat | wc -c", size)).ok(), strconv.Itoa(size))
	for _, n := range []*node{ada, bob} {
		peak, err := strconv.Atoi(n.sh(fmt.Sprintf("awk '/VmHWM/ {print $2}' /proc/%d/status", n.pid())).ok())
		if must(t, err); peak<<10 > size/2 {
			t.Errorf("%s used %d KiB", n.name, peak)
		}
	}
}

func TestParallelMake(t *testing.T) {
	t.Parallel()
	needProgram(t, "make")
	needProgram(t, "cc")
	ada, _ := newPool(t, "bob", "cy")
	for _, name := range []string{"a", "b", "c", "d"} {
		ada.write("src/"+name+".c", fmt.Sprintf("#include \"all.h\"\nint %s(void) { return '%[1]s'; }\n", name))
	}
	ada.write("src/all.h", "int a(void), b(void), c(void), d(void);\n")
	ada.write("src/main.c", "#include <stdio.h>\n#include \"all.h\"\nint main(void) { printf(\"%c%c%c%c\", a(), b(), c(), d()); }\n")
	ada.write("Makefile", "prog: obj/a.o obj/b.o obj/c.o obj/d.o obj/main.o\n\tcc -o $@ $^\n\tmake -s stamp\n"+
		"obj/%.o: src/%.c src/all.h\n\tmkdir -p obj && cc -c -o $@ $<\nstamp:\n\techo $$LULL_NODE >$@\n")
	const build = "make -j4 SHELL=lull .SHELLFLAGS='run -c'"
	ada.sh(build + " >log 2>&1 || { cat log; false; }").ok()
	equal(t, "the program's output", ada.sh("./prog").ok(), "abcd")
	equal(t, "files", ada.list(), "Makefile log obj prog src stamp")
	contains(t, "bob\ncy\n", ada.read("stamp"))
	equal(t, "make warned", strings.Contains(ada.read("log"), "warning"), false)
	contains(t, ada.sh(build).ok(), "up to date")
}

func TestPipelineLongerThanThePool(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "bob").join(ada, "--cpus", "1")
	equal(t, "lines", ada.sh("lull run seq 3000000 | lull run cat | lull run cat | lull run wc -l").ok(), "3000000")
}
