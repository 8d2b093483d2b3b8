//go:build linux

package test

import "testing"

func TestMakeSeesAnEditMadeWhileABatchWaited(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("Makefile", "a.out b.out: %.out: %.in\n\tcp $< $@\nb.end: b.out\n\tcp $< $@\n")
	ada.sh("echo old | tee a.in >b.in").ok()
	first := ada.submit("--hold", "make", "a.out", "b.out")
	second := ada.submit("--after", first, "make", "b.end")
	ada.write("a.in", "new\n")
	ada.lull("start", first).exits(0)
	ada.lull("wait", second).exits(0)
	equal(t, "what the batch made", ada.read("a.out"), "old\n")
	contains(t, ada.sh("make a.out").ok(), "cp a.in a.out")
	ada.sh("make -q b.out").exits(0)
}
