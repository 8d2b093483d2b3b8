//go:build linux

package test

import (
	"debug/buildinfo"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestFilesWithTooManyKeys(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada")
	const top, script = "command = 'true'\n", "#!/bin/sh\n"
	for _, c := range []struct{ name, text, says string }{
		{"at.toml", top + "[env]\n" + numbered("K%d = 'v'\n", 5000), ""},
		{"table.toml", top + "[env]\n" + numbered("K%d = 'v'\n", 50_000), "line 5003: this table has more than 5,000 keys"},
		{"inline.toml", top + "env = {" + numbered("K%d = 'v',", 50_000) + "}", "line 2: this table has more than 5,000 keys"},
		{"tables.toml", top + numbered("[jobs.j%d]\n", 50_000), "more than 20,000 tables"},
		{"graph.toml", top + "[jobs.j]\n" + numbered("# a line of comment, number %d\n", 50_000) + "env = ['K4999=v']", ""},
		{"keys.toml", numbered("[jobs.j%d.env]\n"+numbered("K%d = 1\n", 50), 2000), "more than 100,000 keys"},
		{"list.toml", top + "env = [" + numbered("'K%d=v',", 50_000) + "]", "line 2: env: the job has more than 10,000 values"},
		{"shared.toml", top + "env = [" + numbered("'K%d=v',", 201) + "]\n" + numbered("[jobs.j%d]\n", 1000), "the limit for so many jobs is 200"},
		{"directives.sh", script + numbered("#SBATCH -J j%d\n", 50_000), "line 5002: the script has more than 5,000 directives"},
		{"export.sh", script + "#SBATCH --export=" + numbered("K%d=v,", 50_000) + "\n", "more than 10,000 values"},
	} {
		ada.write(c.name, c.text)
		if r := ada.lull("submit", "--dry-run", "-f", c.name); c.says == "" {
			contains(t, r.ok(), "K4999")
		} else {
			r.fails(2, c.says)
		}
	}
	ada.sh(`yes "" | lull submit --each-line - echo`).fails(1, "16 MiB of blank lines")
	contains(t, ada.configure("[labels]\n"+numbered("k%d = 'v'\n", 50_000)).tryUp().stderr, "config.toml", "line 5002", "5,000 keys")
}

// needPlainBuild skips a test of memory if the binary has the race detector, which takes many times as much.
func needPlainBuild(t *testing.T) {
	info, err := buildinfo.ReadFile(binary())
	if must(t, err); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the binary has the race detector")
	}
}

func TestACommandIsQuietWithFewAddresses(t *testing.T) {
	t.Parallel()
	needPlainBuild(t)
	equal(t, "stderr", newNode(t, "ada").sh("ulimit -v 4000000; lull version").exits(0).stderr, "")
}

func TestManyLargeCallsAtOnce(t *testing.T) {
	t.Parallel()
	needPlainBuild(t)
	ada := newNode(t, "ada").up(dedicated...)
	const calls = 64
	large, answers := &pb.Secret{Text: make([]byte, 8*model.MiB-5)}, make(chan error)
	for range calls {
		c := ada.dial()
		go func() {
			_, err := c.ImportAuthority(t.Context(), large)
			answers <- client.Explain(err)
		}()
	}
	ada.lull("pause").ok()
	ada.lull("resume").ok()
	for range calls {
		contains(t, fmt.Sprint(<-answers), "not an authority") // so it waited, and was heard
	}
	ada.survived(500 * model.MiB)
}
