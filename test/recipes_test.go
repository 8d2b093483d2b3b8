//go:build linux

package test

import (
	"os"
	"strings"
	"testing"
)

// recipe returns the block of code in docs/recipes.md that holds some text. Of a session, it returns only the commands.
func recipe(t testing.TB, part string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/recipes.md")
	must(t, err)
	for block := range strings.SplitSeq(string(page), "\n\n") {
		if !strings.HasPrefix(block, "    ") || !strings.Contains(block, part) {
			continue
		}
		code := strings.ReplaceAll(block[4:], "\n    ", "\n")
		if !strings.HasPrefix(code, "$ ") {
			return code
		}
		commands := ""
		for line := range strings.Lines(code) {
			if command, is := strings.CutPrefix(line, "$ "); is {
				commands += command
			}
		}
		return commands
	}
	t.Fatalf("docs/recipes.md has no code with %q", part)
	return ""
}

// ranOnAHost insists that a task's $LULL_NODE is the first word of the text.
func ranOnAHost(t testing.TB, text string) {
	t.Helper()
	if words := strings.Fields(text); len(words) == 0 || words[0] != "bob" && words[0] != "cy" {
		t.Errorf("%q doesn't begin with a host's name", text)
	}
}

func TestMakeRecipe(t *testing.T) {
	t.Parallel()
	needProgram(t, "make")
	needProgram(t, "cc")
	pool, _ := newPool(t, "bob", "cy")
	build := recipe(t, "make -j")

	t.Run("rebuilds only what changed", func(t *testing.T) {
		ada := pool.in(t)
		ada.write("a.c", "int a(void) { return 1; }\n")
		ada.write("main.c", "int a(void);\nint main(void) { return a(); }\n")
		ada.write("Makefile", "prog: a.o main.o\n\tcc -o $@ $^\n%.o: %.c\n\tcc -c $<\n\t@echo $$LULL_NODE >$*.host\n")
		equal(t, "messages", ada.sh(build).exits(0).stderr, "")
		ada.sh("./prog").exits(1)
		ranOnAHost(t, ada.read("a.host"))
		ranOnAHost(t, ada.read("main.host"))
		equal(t, "the second make", ada.sh(build).ok(), "make: 'prog' is up to date.")
		ada.write("a.c", "int a(void) { return 2; }\n")
		equal(t, "after an edit", ada.sh(build).ok(), "cc -c a.c\ncc -o prog a.o main.o")
		ada.sh("./prog").exits(2)
	})
	t.Run("a recipe fails", func(t *testing.T) {
		ada := pool.in(t)
		ada.write("Makefile", "all: bad\n\ttouch all\nbad:\n\t@echo $$LULL_NODE >bad.log; echo broken >&2; exit 3\n")
		contains(t, ada.sh(build).exits(2).stderr, "broken\n", "bad] Error 3")
		equal(t, "files", ada.list(), "Makefile bad.log")
		ranOnAHost(t, ada.read("bad.log"))
	})
	t.Run("the shell function, and a file above", func(t *testing.T) {
		ada := pool.in(t)
		ada.write("../config.h", "#define VERSION 7\n")
		ada.write("version.c", "#include \"../config.h\"\nVERSION\n")
		ada.write("Makefile", "V := $(shell echo $$LULL_NODE; cc -E -P version.c)\n$(info $(V))\nall: ; @:\n")
		out := ada.sh(build).ok()
		ranOnAHost(t, out)
		contains(t, out, " 7")
	})
	for name, c := range map[string]struct {
		settings string
		tasks    int
	}{"a sub-make is one task": {"", 1}, "a sub-make that is kept here": {recipe(t, "private override"), 3}} {
		t.Run(name, func(t *testing.T) {
			ada := pool.in(t)
			ada.write("Makefile", ".PHONY: lib\nlib:\n\t$(MAKE) -C lib\n"+c.settings+"\n")
			ada.write("lib/Makefile", "all: a b c\na b c:\n\techo $$LULL_NODE $$LULL_JOB >$@\n")
			equal(t, "messages", ada.sh(build).exits(0).stderr, "")
			tasks := map[string]bool{}
			for _, name := range []string{"lib/a", "lib/b", "lib/c"} {
				ranOnAHost(t, ada.read(name))
				tasks[ada.read(name)] = true
			}
			equal(t, "tasks", len(tasks), c.tasks)
			contains(t, ada.sh(build).ok(), "Nothing to be done")
		})
	}
}

func TestGNUParallelRecipe(t *testing.T) {
	t.Parallel()
	needProgram(t, "parallel")
	needProgram(t, "jq")
	ada, hosts := newPool(t, "bob", "cy")
	for _, host := range hosts {
		ada.sees(host, "available")
	}
	logs := []string{"a.log", "b c.log", `it's "$HOME";.log`, "é.log"}
	for _, name := range logs {
		ada.write(name, name)
	}
	equal(t, "messages", ada.sh("set -e\n"+recipe(t, "--sshloginfile")).exits(0).stderr, "")
	equal(t, "hosts", ada.read("hosts"), "2/bob\n2/cy\n")
	equal(t, "what was packed", ada.sh("zcat *.log.gz").ok(), strings.Join(logs, ""))
	equal(t, "a log stayed", exists(ada.path("a.log")), false)
	equal(t, "hosts and codes in the job log", ada.sh("tail -n +2 jobs.tsv | cut -f2,7 | sort -u").ok(), "bob\t0\ncy\t0")

	// Exit code 2 is parallel's count of failures.
	r := ada.sh(`parallel --ssh 'lull rsh' --sshloginfile ./hosts --joblog jobs.tsv 'echo {#} $LULL_NODE {}; exit {}' ::: 0 3 255 | sort; exit $PIPESTATUS`).exits(2)
	equal(t, "the job log", ada.sh("tail -n +2 jobs.tsv | cut -f1,2,7 --output-delimiter ' ' | sort").ok()+"\n", r.stdout)

	counts := strings.Fields(ada.sh("seq 100000 >big.txt; " + recipe(t, "--pipe")).ok())
	equal(t, "there were several blocks", len(counts) > 1, true)
	equal(t, "lines", ada.sh("echo $(("+strings.Join(counts, "+")+"))").ok(), "100000")

	ada.write("../data/x y", "12345")
	equal(t, "a file elsewhere", ada.sh(recipe(t, "-q lull run")).ok(), "5 ../data/x y")
}
