package condor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

// needs are what all the tasks of one of Lull's jobs have in common.
type needs struct {
	settings []jobfile.Setting
	getenv   []string
	image    bool
	retries  int
	final    []string // exit codes that are not worth a retry
}

func (n *needs) set(m *macro, flag string, value any) {
	n.settings = append(n.settings, jobfile.Setting{Flag: flag, Value: fmt.Sprint(value), As: m.about(m.name)})
}

// needsOf turns commands into submit's flags.
func (c *cluster) needsOf(v *values) *needs {
	n := &needs{}
	job := attributes{"requestcpus": int64(1), "requestgpus": int64(0), "requestmemory": int64(0), "requestdisk": int64(0)}
	for _, name := range slices.Sorted(maps.Keys(v.set)) {
		if attribute, ok := strings.CutPrefix(name, "my."); ok {
			job[attribute], _ = evaluate(v.text(name), nil) // it may need what only HTCondor knows, and is then undefined
			c.warn(v.set[name].place, v.set[name].name+" is ignored, as it is for the rules of an HTCondor pool")
		}
	}
	request := func(name string, unit model.Bytes, flag, format string) {
		amount := parsed(v, name, 0, func(text string) (int64, error) { return parseAmount(text, unit, job) })
		if amount > 0 {
			n.set(v.set[name], flag, fmt.Sprintf(format, amount))
			job[strings.ReplaceAll(name, "_", "")] = amount
		}
	}
	request("request_cpus", 0, "cpus", "%d")
	request("request_gpus", 0, "gpus", "%d")
	request("request_memory", model.MiB, "memory", "%dM")
	request("request_disk", model.KiB, "require", "host.disk >= %dK")
	request("gpus_minimum_memory", model.MiB, "require", "host.gpu_memory >= %dM")
	request("max_materialize", 0, "limit", "%d")
	request("allowed_job_duration", 0, "time", "%ds")
	request("allowed_execute_duration", 0, "time", "%ds")
	if priority := v.whole("priority", 0); priority != 0 {
		n.set(v.set["priority"], "priority", priority)
	}
	if v.flag("hold", false) {
		n.set(v.set["hold"], "hold", true)
	}
	if v.has("batch_name") && c.node == nil {
		n.set(v.set["batch_name"], "name", unquoted(v.text("batch_name")))
	}
	if v.has("deferral_time") {
		at, err := evaluateNumber(strings.ReplaceAll(v.text("deferral_time"), "time()", "CurrentTime"), attributes{"currenttime": c.Now.Unix()})
		v.check("deferral_time", err)
		n.set(v.set["deferral_time"], "begin", time.Unix(int64(at), 0).Format("2006-01-02T15:04:05"))
	}
	c.steer(n, v, job)
	n.readImage(v)
	n.readGetenv(v)
	c.readRetries(n, v)
	return n
}

// parseAmount reads a count, or with a unit a size: a number with K, M, G or T, or an expression. It rounds up.
func parseAmount(text string, unit model.Bytes, known attributes) (int64, error) {
	digits := strings.TrimRight(text, "KMGTBkmgtbi \t")
	x, err := strconv.ParseFloat(digits, 64)
	if suffix := strings.ToUpper(trim(text[len(digits):])); err == nil && unit > 0 && suffix != "" {
		power := strings.Index("BKMGT", suffix[:1])
		if power < 0 || !slices.Contains([]string{"", "B", "IB"}, suffix[1:]) {
			return 0, fmt.Errorf("%.40q is not a size; write one like 512MB or 4GB", text)
		}
		x *= math.Pow(1024, float64(power)) / float64(unit)
	} else if strings.EqualFold(text, "undefined") {
		return 0, nil
	} else if x, err = evaluateNumber(text, known); err != nil {
		return 0, err
	}
	if !(x >= 0 && x < 1<<50) {
		return 0, fmt.Errorf("%.40q is out of range", text)
	}
	return int64(math.Ceil(x)), nil
}

// steer translates what bears on the choice of hosts.
func (c *cluster) steer(n *needs, v *values, job attributes) {
	for _, name := range []string{"requirements", "require_gpus"} {
		if !v.has(name) {
			continue
		}
		switch text, err := translate(v.text(name), job, false); {
		case err != nil:
			v.check(name, fmt.Errorf("%w; take that part out, and if it matters give --require, as in --require 'host.labels.site == \"lab\"'", err))
		case text == "false":
			v.check(name, errors.New("no host can meet them, as all run Linux"))
		case text != "true":
			n.set(v.set[name], "require", text)
		}
	}
	if m := v.set["rank"]; m != nil {
		text, err := translate(m.value, job, true)
		if err == nil {
			_, err = rule.Number(text)
		}
		if err != nil {
			c.warn(m.place, fmt.Sprintf("%s is ignored: %v", m.name, err))
		} else if strings.Contains(text, "host.") {
			n.set(m, "rank", text)
		}
	}
}

func (n *needs) readImage(v *values) {
	for _, name := range []string{"docker_image", "container_image"} {
		image := unquoted(v.text(name))
		reference, ofDocker := strings.CutPrefix(image, "docker://")
		switch {
		case image == "":
			continue
		case name == "container_image" && !ofDocker && (!strings.Contains(image, ".tar") || strings.Contains(image, "://")):
			v.check(name, fmt.Errorf("%.100s is not an OCI image; give docker://NAME, or a .tar from docker save", image))
		}
		n.image = true
		n.set(v.set[name], "image", reference)
	}
	if v.oneOf("docker_network_type", "none host bridge nat") == "none" {
		n.set(v.set["docker_network_type"], "offline", true)
	}
}

func (n *needs) readGetenv(v *values) {
	if all, err := parseBool(v.text("getenv")); err == nil && all {
		n.getenv = []string{"*"}
	} else if err != nil {
		n.getenv = strings.FieldsFunc(unquoted(v.text("getenv")), func(r rune) bool { return isSeparator(r) || r == ';' })
	}
	for _, name := range n.getenv {
		if isName(name) && Passes(n.getenv, name) { // so it goes even if it looks like a secret
			n.set(v.set["getenv"], "env", name)
		}
	}
}

// readRetries works out how often a job is run again, and for which exit codes.
func (c *cluster) readRetries(n *needs, v *values) {
	if v.has("max_retries") || v.has("retry_until") || v.has("success_exit_code") {
		n.retries = max(v.whole("max_retries", 2), 0) // that is HTCondor's default
	}
	until := v.text("retry_until")
	if _, err := strconv.Atoi(until); err == nil {
		n.final = []string{until}
	} else if until != "" {
		n.final, _ = endings(v, "retry_until", until)
	}
	if v.has("on_exit_remove") {
		final, retries := endings(v, "on_exit_remove", v.text("on_exit_remove"))
		if n.final = append(n.final, final...); !v.has("max_retries") {
			n.retries = retries
		}
		if v.err == nil && !v.has("max_retries") && !slices.Contains(final, "0") {
			v.check("on_exit_remove", errors.New("a task that succeeds is never run again; loop in the program"))
		}
	}
	success := strconv.Itoa(v.whole("success_exit_code", 0))
	n.final = slices.DeleteFunc(n.final, func(code string) bool { return code == success })
	if n.retries > model.MaxRetries {
		m := cmp.Or(v.set["max_retries"], v.set["on_exit_remove"])
		c.warn(m.place, fmt.Sprintf("%s: a task is tried again at most %d times", m.name, model.MaxRetries))
		n.retries = model.MaxRetries
	}
	if n.retries == 0 || len(n.final) == 0 {
		n.final = nil
	}
}

// endings tries an expression on each way that a job can end. It returns the exit codes for which
// it holds after the first run, and the retries after which it holds for all.
func endings(v *values, name, text string) (final []string, retries int) {
	e, err := parseExpr(text)
	ended := func(runs, code int) attributes {
		job := attributes{"exitbysignal": false, "exitcode": int64(code), "exitsignal": nil, "numjobstarts": int64(runs), "numjobcompletions": int64(runs), "jobruncount": int64(runs)}
		if code < 0 {
			job["exitbysignal"], job["exitcode"], job["exitsignal"] = true, nil, int64(-code)
		}
		return job
	}
	if err == nil && e.stranger(ended(1, 0)) != "" {
		err = fmt.Errorf("%s is not known here; say it with max_retries and success_exit_code", e.stranger(ended(1, 0)))
	}
	if v.check(name, err); err != nil {
		return nil, 0
	}
	holds := func(runs, code int) bool {
		value, err := e.evaluate(ended(runs, code))
		v.check(name, err)
		return isTrue(value)
	}
	for code := -31; code <= 255; code++ {
		if holds(1, code) {
			final = append(final, strconv.Itoa(code))
		}
		for retries <= model.MaxRetries && !holds(retries+1, code) {
			retries++
		}
	}
	return final, retries
}
