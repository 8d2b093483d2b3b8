// Package cas owns contents by hash: storing them (Cache), moving them between nodes
// (Register, Cache.Fetch), and finding out when a stored copy is damaged (Guard).
//
// Whoever registers the service decides what a caller may read, and whatever is fetched
// is checked against its hash. A hash that another node names must be fetched through the
// Cache of its Supplier, or that node would get whatever is here under that name.
package cas

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// Options set a Cache's bounds and promises.
type Options struct {
	// Limit bounds the bytes held. With 0, only the disk does.
	Limit int64
	// Durable makes Fetch and Put return only after fsync, and stops eviction.
	Durable bool
	// Evicting is called before contents are evicted, so that whoever holds
	// links to them can let go. It may release pins, but must not add contents.
	Evicting func()
	// MakeRoom is called when the disk is that many bytes short even after eviction,
	// to free what else it can. It must not add contents.
	MakeRoom func(short int64)
}

// Stats describe a Cache.
type Stats struct {
	Bytes    int64 // on the disk, so without holes
	Files    int
	Limit    int64
	Received int64 // bytes of content fetched since it was opened
	Damaged  int   // contents found damaged since it was opened
}

// Cache stores contents by hash in a directory that it owns. It is safe for concurrent use.
//
// Has, Open and the fetches go by what its supplier has, and what is put in is credited to them.
// Read and Path are for contents that have been fetched, and go by what is here.
type Cache struct {
	*store
	supplier Supplier
	pinned   map[model.Hash]int // through this Cache; under mu, and nil for the node itself
}

// store is what the Caches of one directory share.
type store struct {
	dir      string
	options  Options
	received atomic.Int64
	tempSeq  atomic.Int64
	writes   writeWatch

	mu       sync.Mutex
	items    map[model.Hash]item
	pins     map[model.Hash]int
	links    map[model.Hash]int // by Guards
	fetching map[model.Hash]*arrival
	bytes    int64 // of all items
	reserved int64 // promised to writes under way
	clock    int64 // of the latest use, in Unix nanoseconds; it never repeats
	damaged  int

	credits, mostCredits int // records in the list of suppliers, and how many it may have before it is rewritten
}

type item struct {
	size    int64
	disk    int64 // the size less any holes
	used    int64
	stamp   stamp
	partial bool // the start of a broken transfer

	suppliers []Supplier // of a whole content
	begunBy   Supplier   // a partial one, which no one else may go on from
}

// The subdirectories of a cache.
const (
	blobDir    = "blobs"
	partialDir = "partial"
	tempDir    = "tmp"
	goneDir    = "gone"
)

// Open opens or creates the cache in dir.
func Open(dir string, o Options) (*Cache, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cache{store: &store{
		dir: dir, options: o,
		items: map[model.Hash]item{}, pins: map[model.Hash]int{}, links: map[model.Hash]int{}, fetching: map[model.Hash]*arrival{},
	}}
	if err := c.load(); err != nil {
		return nil, fmt.Errorf("open the file cache: %w; make %s writable or choose another LULL_DIR", err, dir)
	}
	return c, nil
}

func (c *Cache) load() error {
	// The directory itself stays, since a full disk might not give it back.
	temps, _ := os.ReadDir(filepath.Join(c.dir, tempDir))
	for _, temp := range temps {
		if err := os.RemoveAll(filepath.Join(c.dir, tempDir, temp.Name())); err != nil {
			return err
		}
	}
	if err := c.makeDirs(); err != nil {
		return err
	}
	if err := errors.Join(c.index(partialDir), c.index(blobDir)); err != nil {
		return err
	}
	c.loadCredits()
	if c.options.Durable {
		return syncEach([]string{c.dir, filepath.Dir(c.dir)})
	}
	c.dropUnflushed()
	return nil
}

func (c *Cache) makeDirs() error {
	for _, sub := range []string{tempDir, partialDir, blobDir} {
		if err := os.MkdirAll(filepath.Join(c.dir, sub), 0o700); err != nil {
			return err
		}
	}
	c.writes.restart(c)
	return nil
}

// create opens a file of the cache's for writing, also if its directory was deleted by hand.
func (c *Cache) create(name string, flags int) (*os.File, error) {
	f, err := createFile(name, flags)
	if errors.Is(err, fs.ErrNotExist) && c.makeDirs() == nil {
		return createFile(name, flags)
	}
	return f, err
}

// index lists one subdirectory. After a restart, the time of writing stands in for the last use.
func (c *Cache) index(sub string) error {
	d, err := os.Open(filepath.Join(c.dir, sub))
	if err != nil {
		return err
	}
	defer d.Close()
	names, err := d.Readdirnames(-1)
	for _, name := range names {
		var st unix.Stat_t
		h, by, ok := parseName(name)
		if ok && unix.Fstatat(int(d.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && userfs.StatusOf(&st).IsFile() {
			c.drop(h)
			c.set(h, item{size: st.Size, disk: diskUse(&st), used: st.Mtim.Nano(), partial: sub == partialDir, begunBy: by})
			c.clock = max(c.clock, st.Mtim.Nano())
		}
	}
	return err
}

// parseName is the inverse of Path and partialPath.
func parseName(name string) (h model.Hash, by Supplier, ok bool) {
	name, suffix, _ := strings.Cut(name, ".")
	raw, _ := hex.DecodeString(suffix)
	copy(by[:], raw)
	h, ok = parseHash(name)
	return h, by, ok
}

func parseHash(name string) (h model.Hash, ok bool) {
	raw, err := hex.DecodeString(name)
	copy(h[:], raw)
	return h, err == nil && len(raw) == len(h)
}

// dropUnflushed spares the cache an fsync per file: after a reboot, it forgets
// the last contents written, whose data a power cut may have lost.
func (c *Cache) dropUnflushed() {
	marker, boot := filepath.Join(c.dir, "boot"), bootID()
	if last, _ := os.ReadFile(marker); string(last) == boot {
		return
	}
	for h, it := range c.items {
		if !it.partial && it.used > c.clock-int64(2*time.Minute) {
			c.drop(h)
		}
	}
	_ = os.WriteFile(marker, []byte(boot), 0o600) // if the disk is full, the next start drops a little more
}

// Path returns where a content is, if the cache has it: a plain, read-only file.
func (c *Cache) Path(h model.Hash) string { return c.dir + "/" + blobDir + "/" + h.String() }

func (c *Cache) partialPath(h model.Hash) string { return c.partialOf(h, c.supplier) }

func (c *Cache) partialOf(h model.Hash, by Supplier) string {
	path := c.dir + "/" + partialDir + "/" + h.String()
	if by != (Supplier{}) {
		path += "." + hex.EncodeToString(by[:])
	}
	return path
}

// set records an item. Like drop, touch and has, it needs c.mu.
func (c *Cache) set(h model.Hash, it item) {
	c.bytes += it.disk - c.items[h].disk
	c.items[h] = it
}

// drop deletes an item and its file, if there is one.
func (c *Cache) drop(h model.Hash) {
	it, ok := c.items[h]
	if !ok {
		return
	}
	if it.partial {
		os.Remove(c.partialOf(h, it.begunBy))
	} else {
		os.Remove(c.Path(h))
	}
	c.bytes -= it.disk
	delete(c.items, h)
	if len(c.items) == 0 && c.credits > 0 { // so that a cache that was purged says nothing of what it had
		c.credits = 0
		os.Remove(c.creditsPath())
	}
}

func (c *Cache) touch(h model.Hash) {
	if it, ok := c.items[h]; ok {
		c.clock = max(c.clock+1, time.Now().UnixNano())
		it.used = c.clock
		c.items[h] = it
	}
}

func (c *Cache) has(b model.Blob) bool {
	it := c.items[b.Hash]
	return b.Inline() || c.supplied(it) && it.size == b.Size
}

// Has reports whether b can be read without fetching.
func (c *Cache) Has(b model.Blob) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.has(b)
}

// Pin keeps blobs, also ones that are yet to come, until release is first called.
func (c *Cache) Pin(blobs []model.Blob) (release func()) {
	hashes := make([]model.Hash, 0, len(blobs))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range blobs {
		if !b.Inline() {
			hashes = append(hashes, b.Hash)
			c.pins[b.Hash]++
			c.countPin(b.Hash, 1)
		}
	}
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		freed := false
		for _, h := range hashes {
			c.touch(h)
			c.countPin(h, -1)
			c.pins[h]--
			if c.pins[h] == 0 {
				delete(c.pins, h)
				freed = freed || c.items[h].size > 0
			}
		}
		if freed && c.excess() > 0 {
			go c.trim() // the caller may hold a lock that Evicting takes
		}
	})
}

// Open makes the cache a Source. It doesn't verify a content, as whoever
// fetches it does that. The error for one that is gone is a LostError.
func (c *Cache) Open(h model.Hash) (io.ReadSeekCloser, error) {
	if c.supplier != (Supplier{}) && !c.Offers(h) {
		return nil, c.lost(h)
	}
	f, err := os.Open(c.Path(h))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		c.Doubt(h)
		return nil, c.lost(h)
	} else if err != nil {
		return nil, fmt.Errorf("read from the file cache: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.touch(h)
	return f, nil
}

// Read opens a blob that is inline, empty or cached. The error for one that is
// damaged or gone is a LostError.
func (c *Cache) Read(b model.Blob) (io.ReadSeekCloser, error) {
	if b.Inline() {
		return InMemory(b.Data), nil
	}
	if err := c.verify(b.Hash); err != nil {
		return nil, err
	}
	return c.ofAll().Open(b.Hash)
}

// Manifest decodes and validates a manifest that is inline or cached.
func (c *Cache) Manifest(b model.Blob) (model.Manifest, error) {
	m, _, err := c.Changes(b)
	return m, err
}

// Changes is Manifest, with the files that the task opened.
func (c *Cache) Changes(b model.Blob) (model.Manifest, manifest.Opened, error) {
	if b.Inline() {
		return manifest.DecodeChanges(b.Data)
	}
	if b.Size > manifest.MaxEncoded {
		return model.Manifest{}, nil, manifest.TooLarge()
	}
	r, err := c.Read(b)
	if err != nil {
		return model.Manifest{}, nil, err
	}
	defer r.Close()
	if !c.ofAll().Has(b) {
		return model.Manifest{}, nil, errWrongSize(b)
	}
	data := make([]byte, b.Size)
	if _, err := io.ReadFull(r, data); err != nil {
		return model.Manifest{}, nil, fmt.Errorf("read %s: %w", c.Path(b.Hash), err)
	}
	return manifest.DecodeChanges(data)
}

func errWrongSize(b model.Blob) error {
	return fmt.Errorf("content %.12s is not %d bytes long, as the other node says", b.Hash, b.Size)
}

// Sweep deletes every content that is neither pinned nor wanted by keep.
func (c *Cache) Sweep(keep func(model.Hash) bool) error {
	if c.options.Durable {
		c.sweepGone(keep)
	}
	return c.sweep(c.unpinned(), keep)
}

// SweepAmong is Sweep for some contents.
func (c *Cache) SweepAmong(hashes []model.Hash, keep func(model.Hash) bool) error {
	used := map[model.Hash]int64{}
	for _, h := range hashes {
		if keep(h) {
			continue
		}
		c.mu.Lock()
		it, ok := c.items[h]
		if ok && c.pins[h] == 0 {
			used[h] = it.used
		}
		c.mu.Unlock()
		if !ok {
			os.Remove(c.gonePath(h))
		}
	}
	return c.sweep(used, keep)
}

func (c *Cache) sweep(used map[model.Hash]int64, keep func(model.Hash) bool) error {
	dropped := false
	for h, last := range used {
		if keep(h) { // may be slow, so not under the lock
			continue
		}
		c.mu.Lock()
		// What was used meanwhile may belong to a job that keep hasn't heard of.
		if c.pins[h] == 0 && c.items[h].used == last {
			c.drop(h)
			dropped = true
		}
		c.mu.Unlock()
	}
	if c.options.Durable && dropped {
		return syncEach([]string{filepath.Join(c.dir, blobDir)})
	}
	return nil
}

// Stats describes the cache now.
func (c *Cache) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Bytes: c.bytes, Files: len(c.items), Limit: c.options.Limit, Received: c.received.Load(), Damaged: c.damaged}
}
