package cas

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// atomicfile.Move says how a rename between directories can stop the whole disk.
func TestNothingIsRenamedBetweenDirectories(t *testing.T) {
	source, c := shelf{}, newCache(t, Options{})
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	check(t, err)
	defer unix.Close(events)
	for _, dir := range []string{tempDir, partialDir} {
		_, err := unix.InotifyAddWatch(events, c.dir+"/"+dir, unix.IN_MOVED_FROM)
		check(t, err)
	}

	blobs := []model.Blob{source.add(noise(1, 8<<10)), source.add(noise(2, 2<<20))}
	check(t, os.WriteFile(c.Path(blobs[0].Hash), []byte("in the way"), 0o600))
	check(t, c.Fetch(t.Context(), serve(t, source), "job", blobs, nil))
	put, err := c.Put(bytes.NewReader(noise(3, 8<<10)))
	check(t, err)
	c.mu.Lock()
	c.saveCredits()
	c.mu.Unlock()

	for _, b := range append(blobs, put) {
		if c.Doubt(b.Hash); !c.Sound(b) {
			t.Errorf("the content of %d bytes is not in place", b.Size)
		}
	}
	for dir, want := range map[string]int{tempDir: 0, partialDir: 0, blobDir: 3} {
		if left, _ := os.ReadDir(c.dir + "/" + dir); len(left) != want {
			t.Errorf("%s has %v", dir, left)
		}
	}
	if _, err := unix.Read(events, make([]byte, 4096)); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("a file was renamed out of its directory (%v)", err)
	}
}
