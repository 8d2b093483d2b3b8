//go:build linux

package test

import "testing"

func TestGzipAcrossThreeNamespaces(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada := lan.node("ada").up("--lend", "never")
	lan.node("bob").join(ada)
	lan.node("cy").join(ada)
	ada.write("corpus.txt", "a corpus\n")
	contains(t, ada.run("-v", "--on", "cy", "--", "gzip", "-9", "corpus.txt").exits(0).stderr, "running on cy")
	equal(t, "files", ada.list(), "corpus.txt.gz")
	equal(t, "contents", ada.sh("zcat corpus.txt.gz").ok(), "a corpus")
}

func TestGzipOnLoopback(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("corpus.txt", "a corpus\n")
	contains(t, ada.run("-v", "--", "gzip", "-9", "corpus.txt").exits(0).stderr, "running on bob")
	equal(t, "files", ada.list(), "corpus.txt.gz")
}
