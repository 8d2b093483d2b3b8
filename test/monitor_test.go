//go:build linux

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/statedir"
)

// metrics returns each sample's value, by its name and label.
func (n *node) metrics() map[string]float64 {
	n.t.Helper()
	samples := map[string]float64{}
	for line := range strings.Lines(n.lull("metrics").ok()) {
		if fields := strings.Fields(line); fields[0] != "#" {
			value, err := strconv.ParseFloat(fields[1], 64)
			must(n.t, err)
			samples[fields[0]] = value
		}
	}
	return samples
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	ada.lull("submit", "--wait", "--name", "secret-name", "--array", "1-5", "-c", "test {} != 3").exits(1)
	ada.lull("submit", "--hold", "--array", "1-7", "true").ok()
	bob.lull("pause").ok()
	for n, want := range map[*node]map[string]float64{
		ada: {
			`lull_home_tasks_ended_total{state="succeeded"}`: 4, `lull_home_tasks_ended_total{state="failed"}`: 1, `lull_home_jobs_ended_total{state="failed"}`: 1,
			`lull_home_tasks{state="queued"}`: 7, `lull_home_jobs{state="queued"}`: 1, `lull_cluster_nodes{state="up"}`: 2,
		},
		bob: {
			`lull_host_attempts_total{ending="succeeded"}`: 4, `lull_host_attempts_total{ending="failed"}`: 1, `lull_host_attempt_seconds_bucket{le="+Inf"}`: 5,
			`lull_host_state{state="paused"}`: 1, `lull_host_cpus{kind="lent"}`: 2, `lull_node_info{node="bob"}`: 1,
		},
	} {
		got := n.metrics()
		for sample, value := range want {
			equal(t, sample, got[sample], value)
		}
	}

	ada.configure("[metrics]\nlisten = \"127.0.0.1:0\"\n")
	url := regexp.MustCompile(`http://[^;]+`).FindString(ada.doctor("metrics"))
	scrape := func() (int, string) {
		reply, err := http.Get(url)
		if err != nil {
			return 0, ""
		}
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		must(t, err)
		return reply.StatusCode, string(page)
	}
	_, page := scrape()
	contains(t, page, `lull_home_tasks{state="queued"} 7`)
	equal(t, "it names a job", strings.Contains(page, "secret-name"), false)
	ada.write("page", page)
	equal(t, "Prometheus's complaints", ada.sh(needProgram(t, "promtool")+" check metrics <page 2>&1").ok(), "")
	manual, err := os.ReadFile("../docs/reference/metrics.md")
	must(t, err)
	for _, name := range regexp.MustCompile(`(?m)^# TYPE (\S+)`).FindAllStringSubmatch(page, -1) {
		contains(t, string(manual), "`"+name[1])
	}
	code := 0
	for i := 0; i < 2000 && code != http.StatusTooManyRequests; i++ {
		code, page = scrape()
	}
	contains(t, page, "the limit is 10 scrapes a second")

	bob.configure(fmt.Sprintf("[metrics]\nlisten = %q\n", strings.Split(url, "/")[2]))
	contains(t, bob.doctor("metrics"), "address already in use", "set another listen")
	ada.configure("")
	eventually(t, "the port is closed", func() bool { code, _ := scrape(); return code == 0 })

	private := newNode(t, "private").configure("[metrics]\nlisten = \"127.0.0.1:0\"\n")
	private.run("true").ok()
	equal(t, "a private node's port", private.doctor("metrics"), "")
}

func TestStructuredLogs(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").configure("[log]\nformat = \"json\"\nlevel = \"debug\"\n").up(dedicated...)
	name := `a "name" with=signs`
	id := ada.lull("submit", "--wait", "--name", name, "--array", "7-7", "-c", "exit 3").exits(1).stdout
	path := statedir.Dir(ada.state).Log()
	type entry struct {
		Level, Msg, Job, Name, State string
		Task, Code                   int
	}
	entries := map[string]entry{}
	eventually(t, "the job's end is logged", func() bool {
		log, err := os.ReadFile(path)
		must(t, err)
		for line := range strings.Lines(string(log[:strings.LastIndexByte(string(log), '\n')+1])) {
			var e entry
			must(t, json.Unmarshal([]byte(line), &e))
			entries[e.Msg] = e
		}
		return entries["job ended"].Job != ""
	})
	id = strings.TrimSpace(id)
	equal(t, "accepted", entries["job accepted"], entry{Level: "INFO", Msg: "job accepted", Job: id, Name: name})
	equal(t, "admitted", entries["guest admitted"].Job, id)
	equal(t, "the task", entries["task ended"], entry{Level: "DEBUG", Msg: "task ended", Job: id, Task: 7, Code: 3})
	equal(t, "ended", entries["job ended"].State, "failed")

	must(t, os.Truncate(path, 9<<20))
	eventually(t, "the log is set aside", func() bool { return exists(path + ".old") })
	ada.configure("[log]\nformat = \"text\"\n")
	eventually(t, "the new log is text", func() bool {
		ada.lull("pause").ok()
		log, _ := os.ReadFile(path)
		return strings.Contains(string(log), "level=INFO msg=paused by=")
	})

	ada.configure("[log]\nlevel = \"loud\"\n")
	ada.lull("policy", "check").fails(1, "line 2", "choose debug, info, warn or error")
}
