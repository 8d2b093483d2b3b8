//go:build linux

package test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/chromedp/chromedp"
)

// browser is a tab of a headless Chromium that can reach only 127.0.0.1.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func newBrowser(t testing.TB) *browser {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(needProgram(t, "chromium")), chromedp.UserDataDir(tempDir(t)), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun,
		chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it won't start otherwise
	}
	for _, flag := range []string{"no-proxy-server", "disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

// eval returns the value of some JavaScript, as a string.
func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	must(b.t, err)
	return value
}

// until waits for some JavaScript to be true.
func (b *browser) until(format string, args ...any) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Logf("the page: %s", b.eval("document.body.innerText"))
		}
	}()
	eventually(b.t, fmt.Sprintf(format, args...), func() bool { return b.eval(format, args...) == "true" })
	held = true
}

// shows waits until some element that a selector finds has each text.
func (b *browser) shows(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text)
	}
}

// click uses the mouse on the element with that text.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	b.shows(selector, text)
	b.do(chromedp.Click(chromedp.JSPath(fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q))", selector, text))))
}

// press types on the keyboard. Unlike setting a field's value, that goes through the page's handlers.
func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// focusIs waits until the element with the focus matches a selector and has that text.
func (b *browser) focusIs(selector, text string) {
	b.t.Helper()
	b.until("document.activeElement.matches(%q) && document.activeElement.textContent.includes(%q)", selector, text)
}

// text returns that of the first element that a selector finds.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return b.eval("document.querySelector(%q)?.textContent", selector)
}

// visit goes to a page of the dashboard that is open.
func (b *browser) visit(page string) {
	b.t.Helper()
	b.eval("location.hash = %q", "#/"+page)
}
