//go:build linux

package test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// exchange is a command of a page, the machine that it is typed on, and the output that the page shows.
type exchange struct {
	machine, command string
	shown            []string
}

// transcript returns all the exchanges of a page. Every line of its code must belong to one.
func transcript(t testing.TB, path string) (all []exchange) {
	t.Helper()
	page, err := os.ReadFile(path)
	must(t, err)
	prompt := regexp.MustCompile(`^(\w+)\$ (.*)`)
	inBlock, inHereDocument := false, false
	for line := range strings.SplitSeq(string(page), "\n") {
		code, isCode := strings.CutPrefix(line, "    ")
		typed := prompt.FindStringSubmatch(code)
		switch {
		case !isCode:
		case inHereDocument:
			all[len(all)-1].command += "\n" + code
			inHereDocument = code != "EOF"
		case typed != nil:
			all = append(all, exchange{machine: typed[1], command: typed[2]})
			inHereDocument = strings.HasSuffix(code, "<<'EOF'")
		case inBlock:
			all[len(all)-1].shown = append(all[len(all)-1].shown, code)
		default:
			t.Fatalf("%s: no prompt comes before %q", path, code)
		}
		inBlock = isCode
	}
	return all
}

// What a machine measures differs from the page: durations, sizes, its address and its CPUs.
var measured = regexp.MustCompile(`\b[\d.]+(µs|ms|s)\b|\b[\d.]+ [KMG]iB|\S+:7465|\b\d+ CPUs?|\b\d+/\d+\b`)

// shows reports whether a page's lines stand for some output. In them, ... is any text within a line.
func shows(lines []string, output string) bool {
	plain := func(text string) string {
		return regexp.MustCompile(` +`).ReplaceAllString(measured.ReplaceAllString(strings.TrimSpace(text), "#"), " ")
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(plain(strings.Join(lines, "\n"))), `\.\.\.`, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(plain(output))
}

// TestTutorial types the tutorial, as an ordinary user of two machines that share only a network.
func TestTutorial(t *testing.T) {
	t.Parallel()
	network := newLAN(t)
	machines := map[string]*node{}
	for _, name := range []string{"ada", "bob"} {
		n := newSite(t, name, true, "").login(t)
		n.wrap = slices.Concat(network.node(name).wrap, n.wrap)
		machines[name] = n
	}
	ada, bob := machines["ada"], machines["bob"]

	exchanges := transcript(t, "../docs/tutorial.md")
	directory := map[string]string{"ada": ".", "bob": "."}
	var ours []string // pairs of the page's invitation or job ID, and the one of this test
	code := 0
	for i, e := range exchanges {
		command := strings.NewReplacer(ours...).Replace(e.command)
		r := machines[e.machine].sh(fmt.Sprintf("exec 2>&1; cd %s; (exit %d); %s", directory[e.machine], code, command))
		code = r.code
		if i+1 == len(exchanges) || exchanges[i+1].command != "echo $?" {
			r.exits(0)
		}
		switch {
		case strings.HasPrefix(command, "cd "):
			directory[e.machine] += "/" + strings.TrimPrefix(command, "cd ")
		case strings.HasPrefix(command, "lull invite"), strings.HasPrefix(command, "lull submit"):
			ours = append(ours, e.shown[0], strings.Fields(r.stdout)[0])
		case strings.Contains(command, "--join"):
			ada.sees(bob, "available")
			bob.needView()
		}
		for k, line := range e.shown {
			e.shown[k] = strings.NewReplacer(ours...).Replace(line)
		}
		if !shows(e.shown, r.stdout) {
			t.Errorf("%s$ %s\nprints:\n%s\nbut the tutorial shows:\n%s", e.machine, command, r.stdout, strings.Join(e.shown, "\n"))
		}
	}
	equal(t, "the results on ada", ada.sh("ls primes/counts | wc -l").ok(), "10")
	equal(t, "the files on bob", bob.sh("ls").ok(), "")
}
