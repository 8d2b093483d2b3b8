//go:build linux

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
)

// dashboard is a running `lull web`.
type dashboard struct {
	*process
	link, base, token string
}

func (n *node) web() *dashboard {
	n.t.Helper()
	d := &dashboard{process: n.start("web").await("#token=")}
	d.link = strings.TrimSpace(d.stdout.String())
	d.base, d.token, _ = strings.Cut(d.link, "/#token=")
	return d
}

// ask sends the token, unless the headers, which come in pairs, replace it.
func (d *dashboard) ask(method, path string, headers ...string) (code int, body string, header http.Header) {
	d.t.Helper()
	request, err := http.NewRequest(method, d.base+path, nil)
	must(d.t, err)
	request.Header.Set("Authorization", "Bearer "+d.token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	must(d.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(d.t, err)
	return response.StatusCode, string(data), response.Header
}

func fetched[T any](d *dashboard, path string) (value T) {
	d.t.Helper()
	code, body, _ := d.ask(http.MethodGet, "/api/"+path)
	if code != http.StatusOK {
		d.t.Fatalf("%s: %d %s", path, code, body)
	}
	must(d.t, json.Unmarshal([]byte(body), &value))
	return value
}

func TestWebGuards(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada")
	ada.lull("web").fails(1, "lull up")
	ada.up()
	ada.lull("web", "--listen", "0.0.0.0:0").fails(2, "loopback", "ssh -L")
	ada.lull("web", "--listen", "7780").fails(2, "HOST:PORT")
	d := ada.web()
	ada.lull("web", "--listen", strings.TrimPrefix(d.base, "http://")).fails(1, "in use", "another port")
	for _, c := range []struct {
		want    int
		request string
		headers []string
	}{
		{200, "GET /api/nodes", nil},
		{200, "GET /api/nodes", []string{"Host", "localhost:9", "Origin", "http://localhost:9"}}, // through a tunnel
		{200, "GET /", []string{"Authorization", ""}},
		{401, "GET /api/nodes", []string{"Authorization", ""}},
		{401, "GET /api/nodes?token=" + d.token, []string{"Authorization", "", "Cookie", "token=" + d.token}},
		{401, "POST /api/owner/pause", []string{"Authorization", "Bearer " + d.token[1:]}},
		{403, "GET /", []string{"Host", "other.test"}},
		{403, "GET /api/nodes", []string{"Host", "127.0.0.1.other.test"}},
		{403, "POST /api/owner/pause", []string{"Origin", "http://127.0.0.1:9"}},
		{403, "POST /api/owner/pause", []string{"Origin", "null"}},
		{404, "GET /api/owner/pause", nil},
		{400, "POST /api/owner/pause?for=-1h", nil},
		{400, "GET /api/jobs?state=asleep", nil},
		{400, "GET /api/jobs/none/tasks?start=-1", nil},
		{400, "GET /api/jobs?kind=service", nil},
		{400, "GET /api/usage?since=soon", nil},
		{400, "GET /api/jobs/none/logs?stream=stdin", nil},
		{400, "POST /api/jobs/none/fetch", nil},
		{400, "POST /api/jobs/none/retry?same=perhaps", nil},
		{400, "POST /api/jobs/none/retry?flags=--wait", nil},
		{400, "POST /api/jobs/none/retry?flags=--help", nil},
		{400, "POST /api/jobs/none/retry?flags=-h", nil},
		{400, "POST /api/jobs/none/retry?flags=--memory", nil},
		{400, "POST /api/jobs/none/retry?flags=--unheard-of", nil},
		{400, "POST /api/jobs/none/retry?flags=--same+other", nil},
		{400, "POST /api/jobs/none/retry?flags=--+other", nil},
		{400, "POST /api/jobs/none/retry?flags=--env+'A=b", nil},
		{409, "POST /api/jobs/--help/retry", nil},
		{409, "GET /api/jobs/none", nil},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		code, body, header := d.ask(method, path, c.headers...)
		equal(t, fmt.Sprint(c.request, c.headers, body), code, c.want)
		contains(t, header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
		equal(t, "a cookie or the token is sent", header.Get("Set-Cookie") != "" || strings.Contains(body, d.token), false)
	}
	equal(t, "a refused request paused the node", ada.nodes()["ada"].State == "paused", false)
	d.signal(syscall.SIGINT)
	d.wait().exits(0)
}

func TestWebPagesThroughALargeJob(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	d := ada.web()
	// Every tenth task fails, and all but the first of those succeed at the retry.
	job := ada.lull("submit", "--array", "1001-2100", "-c", `case {} in 1010) exit 1;; *0) test $LULL_ATTEMPT != 1;; esac`).ok()
	ada.lull("wait", job).exits(1)
	type page struct {
		Tasks          []struct{ Index int }
		Next, Previous *int
	}
	walk := func(state string) (indexes []int) {
		for start, before := new(0), 0; start != nil; {
			p := fetched[page](d, fmt.Sprintf("jobs/%s/tasks?state=%s&start=%d", job, state, *start))
			if len(indexes) > 0 && (p.Previous == nil || *p.Previous < before || *p.Previous >= *start) {
				t.Errorf("the page at %d does not lead back to the one at %d", *start, before)
			}
			for _, task := range p.Tasks {
				indexes = append(indexes, task.Index)
			}
			start, before = p.Next, *start
		}
		return indexes
	}
	agrees := func() {
		for _, state := range []string{"failed", "succeeded", "queued", "running", "cancelled"} {
			var want []int
			for _, task := range decode[[]struct{ Index int }](ada.lull("tasks", "--json", "--state", state, job)) {
				want = append(want, task.Index)
			}
			equal(t, state, fmt.Sprint(walk(state)), fmt.Sprint(want))
		}
	}
	agrees()
	equal(t, "all tasks", len(walk("")), 1100)
	equal(t, "a task by its index", fetched[page](d, "jobs/"+job+"/tasks?task=2000").Tasks[0].Index, 2000)
	chart := fetched[struct {
		Detailed bool
		Lanes    []struct {
			Host           string
			Busy, Failures []float64
		}
	}](d, "jobs/"+job+"/timeline")
	if chart.Detailed || len(chart.Lanes) != 1 || chart.Lanes[0].Host != "bob" || slices.Max(chart.Lanes[0].Busy) == 0 || len(chart.Lanes[0].Failures) == 0 {
		t.Errorf("the timeline is %+v", chart)
	}
	equal(t, "logs on a page", len(fetched[struct{ Logs []struct{} }](d, "jobs/"+job+"/logs?state=failed").Logs), 50)
	_, said, _ := d.ask(http.MethodPost, "/api/jobs/"+job+"/retry")
	contains(t, said, "queued 110 tasks again")
	ada.lull("wait", job).exits(1)
	agrees()
	equal(t, "what failed again", fmt.Sprint(walk("failed")), "[1010]")

	job = ada.lull("submit", "--array", "1-2", "-c", `seq 300000; test {} = 1 || sleep 600`).ok()
	for _, task := range []string{"1", "2"} { // one has ended, and one runs
		eventually(t, "the log's end shows", func() bool {
			log := fetched[struct {
				Text    string
				Skipped int
			}](d, "jobs/"+job+"/log?task="+task)
			return strings.HasSuffix(log.Text, "\n300000\n") && len(log.Text) == 64<<10 && log.Skipped+len(log.Text) == 1988895
		})
	}
	equal(t, "the ends of both", fmt.Sprint(fetched[struct{ Logs []struct{ Task, Skipped int } }](d, "jobs/"+job+"/logs").Logs), "[{1 1984799} {2 1984799}]")
	ada.lull("cancel", job).ok()
}

func TestWebInABrowser(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=document.title=1><b>&amp;</b>`
	b := newBrowser(t)
	ada := newNode(t, "ada").up(append(dedicated, "--label", "note="+markup)...)
	d := ada.web()
	asText := func() {
		t.Helper()
		equal(t, "elements made from users' text", b.eval(`document.querySelectorAll('main img, main b, dialog img').length`), "0")
	}

	b.do(chromedp.Navigate(d.base))
	b.shows("#banner", "needs a token")
	b.eval("location.href = %q", d.link)
	b.shows("main td", "ada", "available", "note="+markup)
	asText()
	equal(t, "the address", b.eval("location.hash + document.cookie"), "#/pool")
	b.click("header a", "Services")
	b.shows("main", "no services")
	ada.lull("service", "add", "/shop/cache", "--fact", "note="+markup, "--always", "--start-timeout", "10m", "--", "sh", "-c", `seq 99999; echo "$0"; exec sleep 600`, markup).ok()
	b.shows("main td", "starting", markup)
	asText()
	b.click("main td a", "/shop/cache")
	b.shows("pre", "99999\n"+markup)
	asText()
	ada.lull("service", "rm", "/shop/cache").ok()

	// A job appears by itself, and updates leave the filter's focus alone.
	b.click("header a", "Jobs")
	b.shows("main", "You have no jobs")
	b.do(chromedp.KeyEvent("/", chromedp.KeyModifiers(chromedp.ModifierAlt))) // without a modifier, chromedp types a key even if the page has taken it
	b.press("onerror")
	stuck := ada.lull("submit", "--cpus", "64", "true").ok()
	ada.write("items", markup+"\n")
	job := ada.lull("submit", "--name", markup, "--hold", "--each-line", "items", "--", "sh", "-c", `echo "$0"; printf '10%%\r\033]0;title\007\033[31m\033]8;;file:///x\033\\oops\033(B\033[0m\r\n' >&2; while sleep 0.2; do echo more; done`, "{}").ok()
	b.shows("main td", markup, "held")
	equal(t, "the filter", b.eval("[document.activeElement.value, document.querySelectorAll('tbody tr').length]"), "onerror,1")
	asText()

	b.click("main td a", markup)
	b.shows("[aria-label='Why it waits']", "It is held")
	b.click("main button", "Start")
	b.shows("pre", markup)
	b.shows(".lane", "ada")
	b.eval("getSelection().setBaseAndExtent(document.querySelector('pre').firstChild, 0, document.querySelector('pre').firstChild, 8)")
	b.until("document.querySelector('pre').textContent.length > %s", b.eval("document.querySelector('pre').textContent.length"))
	equal(t, "the selection", b.eval("getSelection()"), markup[:8])
	b.click(".choices a", "stderr")
	b.shows("pre", "oops")
	equal(t, "a log for a terminal", b.eval("document.querySelector('pre').textContent"), "oops\n")
	asText()

	b.click("header a", "Owner")
	b.shows("[aria-label=Guests] td", "running")
	b.shows("[aria-label=Overhead]", "cores")
	b.click("main button", "Pause lending")
	b.shows("[aria-label=Guests] td", "frozen")
	ada.sees(ada, "paused")
	b.click("main button", "Resume lending")
	ada.sees(ada, "available", "busy")

	b.click("header a", "Timeline")
	b.until("document.querySelector('.bars a')?.title.includes(%q)", markup)
	b.eval("location.hash = %q", "#/jobs/"+stuck)
	b.do(chromedp.Reload())
	b.shows("[aria-label='Why it waits'] li", "ada", "To change that")

	b.eval("location.hash = %q", "#/jobs/"+job)
	b.shows("h1", markup)
	b.click("main button", "Cancel job")
	b.shows("dialog", markup)
	asText()
	b.click("dialog button", "Cancel job")
	b.shows(".title", "cancelled")
	b.click("main button", "Retry")
	b.click("dialog button", "Retry")
	b.shows(".title", "running")

	b.do(chromedp.EmulateViewport(390, 800))
	for _, page := range []string{"pool", "jobs", "timeline", "services", "usage", "owner", "jobs/" + job} {
		b.eval("(document.querySelector('main').replaceChildren(), location.hash = %q)", "#/"+page)
		b.until("!!document.querySelector('h1')")
		equal(t, page+" is wider than a phone", b.eval("document.documentElement.scrollWidth > innerWidth"), "false")
	}

	ada.lull("cancel", job).ok()
	ada.lull("down").ok()
	b.shows("#banner", "is not running", "lull up")
	ada.up()
	b.until("document.querySelector('#banner').textContent === ''")
	d.signal(syscall.SIGINT)
	d.wait().exits(0)
	b.shows("#banner", "lull web is not running")
}
