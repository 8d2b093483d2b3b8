package mirror

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/wire/filespb"
)

const (
	// A file of up to wholeBlocks is fetched when it is opened, so that it may then change freely.
	wholeBlocks = viewrpc.MaxInline / viewrpc.BlockSize
	// A file of up to inlineSize comes with its hash, which saves a round trip.
	inlineSize = 32 << 10
	maxTries   = 4
)

// content is what is known of the bytes of one version of a file, or a link's target. It is under Mirror.mu.
type content struct {
	target string
	input  *model.Blob // of a file that is fixed
	first  model.Hash  // of block 0, or zero
	rest   map[int64]model.Hash
	opened uint32       // the epoch in which it was
	cached [mounts]bool // the kernel's pages are of this version
	stream *stream
}

// span is some blocks of one version of a file.
type span struct {
	*content
	path         string
	version      uint64
	size         int64
	first, count int64
}

// spanOf needs mu.
func spanOf(n *node, first, count int64) span {
	if n.content == nil {
		n.content = &content{}
	}
	return span{n.content, n.path(), n.version, n.size, first, min(count, viewrpc.Blocks(n.size)-first)}
}

func (c *content) hash(index int64) model.Hash {
	if index == 0 {
		return c.first
	}
	return c.rest[index]
}

func (c *content) learn(a *filespb.FileAnswer) {
	for i, b := range viewrpc.Blobs(a) {
		switch index := a.GetFirst() + int64(i); {
		case c.hash(index) != model.Hash{}: // a block that differs now won't pass for this one
		case index == 0:
			c.first = b.Hash
		case c.rest == nil:
			c.rest = map[int64]model.Hash{index: b.Hash}
		default:
			c.rest[index] = b.Hash
		}
	}
}

// blobs returns the span's blocks, if all their hashes are known. It needs mu.
func (s span) blobs() (blobs []model.Blob, known bool) {
	for i := s.first; i < s.first+s.count; i++ {
		if s.hash(i) == (model.Hash{}) {
			return nil, false
		}
		blobs = append(blobs, viewrpc.Block(s.size, i, s.hash(i)))
	}
	return blobs, true
}

// open settles which version of a file the task sees. The error is an Errno. ESTALE says
// that it is not the one that the kernel has looked up, and makes the kernel start over.
func (m *Mirror) open(r request, n *node) error {
	m.mu.Lock()
	m.use(n)
	s, looked := spanOf(n, 0, wholeBlocks), n.version
	_, primed := s.blobs()
	done := n.flags&fixed != 0 || s.opened == m.epoch
	ask, live := !primed || n.access != uint8(filespb.Access_OPEN), m.job.Workspace.Live
	m.mu.Unlock()
	ask = !done && (ask || !model.InPackages(s.path) && (!live || !m.trusts(r, n)))
	for try := 0; !done; try++ {
		var err error
		if ask || try > 0 {
			s, err = m.refresh(r, n, s, try)
		}
		if err == nil && viewrpc.Blocks(s.size) <= wholeBlocks {
			err = m.gather(r, s)
		}
		if answer, is := errors.AsType[refusal](err); is {
			return unix.Errno(answer)
		} else if err != nil && (!worthAsking(err) || try == maxTries && !Transient(err)) {
			return m.fail(r, s.path, err)
		} else if Transient(err) {
			try = 0
		}
		done = err == nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if n.content != nil {
		n.content.opened = m.epoch
	}
	if n.version != looked {
		return unix.ESTALE
	}
	return nil
}

// refusal is the origin's own answer to opening a file, which the task gets as it is.
type refusal unix.Errno

func (r refusal) Error() string { return unix.Errno(r).Error() }

// refresh moves a file that has not been opened to the origin's version, and returns its start.
func (m *Mirror) refresh(r request, n *node, s span, try int) (span, error) {
	q := &filespb.FileQuery{Path: []byte(s.path)}
	if viewrpc.Blocks(s.size) <= wholeBlocks {
		q.Count, q.Inline = wholeBlocks, inlineSize
	}
	if try > 0 { // it may be changing faster than two round trips
		q.Inline = viewrpc.MaxInline
	}
	a, err := m.queryFile(r, q)
	if err != nil {
		return s, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch stat := a.GetStat(); {
	case n.content != nil && n.content.opened == m.epoch: // by another process, meanwhile
	case stat.GetAccess() == filespb.Access_UNREADABLE:
		return s, refusal(unix.EACCES)
	case stat.GetAccess() == filespb.Access_ABSENT || stat.GetAccess() == filespb.Access_WITHHELD:
		return s, refusal(unix.ENOENT)
	case a.GetChanged() || stat.GetMode()&unix.S_IFMT != unix.S_IFREG:
		return s, cas.ErrChanged
	default:
		m.update(n, stat)
		spanOf(n, 0, 0).learn(a)
	}
	return spanOf(n, 0, wholeBlocks), nil
}

// queryFile asks for hashes, and keeps a content that comes with them.
func (m *Mirror) queryFile(r request, q *filespb.FileQuery) (*filespb.FileAnswer, error) {
	path := string(q.GetPath())
	for range maxAsks {
		answer, err := m.query(r, path, &filespb.ViewQuery{Files: []*filespb.FileQuery{q}}, func(a *filespb.ViewAnswer) bool { return len(a.GetFiles()) > 0 })
		if err != nil {
			return nil, err
		}
		a := answer.GetFiles()[0]
		if a.GetStat().GetAccess() != filespb.Access_BEYOND || r.ahead {
			return a, m.keep(a)
		}
		if err := m.insist(r, path); err != nil {
			return nil, err
		}
		q.Version = 0 // that of a file beyond reach is not its own
	}
	return nil, errNoAnswer
}

func (m *Mirror) keep(a *filespb.FileAnswer) error {
	blobs, i := viewrpc.Blobs(a), 0
	for data := range slices.Chunk(a.GetData(), viewrpc.BlockSize) {
		if i < len(blobs) && !m.cache.Has(blobs[i]) {
			if _, err := m.cache.Put(bytes.NewReader(data)); err != nil {
				return err
			}
		}
		i++
	}
	return nil
}

// worthAsking reports whether a fetch that failed may work after its file has been queried again.
func worthAsking(err error) bool {
	return errors.Is(err, cas.ErrChanged) || errors.Is(err, cas.ErrCorrupt) || errors.Is(err, cas.ErrDamaged) || status.Code(err) == codes.NotFound || Transient(err)
}

// gather makes sure that a span's blocks can be read here. Their hashes must be known.
func (m *Mirror) gather(r request, s span) error {
	m.mu.Lock()
	blobs, known := s.blobs()
	here := m.job.Here
	m.mu.Unlock()
	if !known {
		return cas.ErrChanged
	}
	missing := m.missing(s, blobs, here)
	if len(missing) == 0 {
		return nil
	}
	return m.wait(r, func(ctx context.Context, job *Job) error {
		err := job.Home.Fetch(ctx, missing, r.ahead)
		if Transient(err) {
			_ = sleep(ctx, firstPause) // the query that follows does the waiting
		}
		return err
	})
}

// missing returns those of a span's blocks that are neither in the cache nor in the host's own file at that path.
func (m *Mirror) missing(s span, blobs []model.Blob, here bool) (missing []model.Blob) {
	own := here && viewrpc.Blocks(s.size) > wholeBlocks
	for i, b := range blobs {
		if !m.cache.Has(b) && !m.local.find(s.path, s.size, s.first+int64(i), b, m.cache.Key(b.Hash), own) {
			missing = append(missing, b)
		}
	}
	return missing
}

// bring is gather for a version that the task has begun to read.
func (m *Mirror) bring(r request, s span) error {
	m.mu.Lock()
	_, known := s.blobs()
	m.mu.Unlock()
	for try := 0; ; try++ {
		if !known || try > 0 {
			a, err := m.queryFile(r, &filespb.FileQuery{Path: []byte(s.path), Version: s.version, First: s.first, Count: s.count, Inline: inlineSize})
			if err != nil {
				return err
			} else if a.GetChanged() || a.GetFirst() != s.first || a.GetStat().GetSize() != s.size {
				return cas.ErrChanged
			}
			m.mu.Lock()
			s.learn(a)
			m.mu.Unlock()
		}
		switch err := m.gather(r, s); {
		case Transient(err) && !r.ahead:
			try = 0
		case errors.Is(err, cas.ErrCorrupt) && try == maxTries:
			return cas.ErrChanged
		case !worthAsking(err) || try == maxTries || r.ahead:
			return err
		}
	}
}

// readAt fills as much of buf as the file has. The error is an Errno.
func (m *Mirror) readAt(r request, n *node, buf []byte, offset int64) (int, error) {
	m.mu.Lock()
	s := spanOf(n, 0, 0)
	m.mu.Unlock()
	buf = buf[:max(min(int64(len(buf)), s.size-offset), 0)]
	if s.input != nil {
		if err := m.readCached(*s.input, buf, offset); err != nil {
			return 0, m.fail(r, s.path, err)
		}
		return len(buf), nil
	}
	for rest := buf; len(rest) > 0; {
		s.first, s.count = offset/viewrpc.BlockSize, 1
		part := rest[:min(int64(len(rest)), viewrpc.BlockSize-offset%viewrpc.BlockSize)]
		if err := m.readBlock(r, s, part, offset%viewrpc.BlockSize); err != nil {
			return 0, m.fail(r, s.path, err)
		}
		rest, offset = rest[len(part):], offset+int64(len(part))
	}
	return len(buf), nil
}

// readBlock reads part of the one block of a span.
func (m *Mirror) readBlock(r request, s span, buf []byte, offset int64) (err error) {
	if err := m.readAhead(r, s); err != nil {
		return err
	}
	for range 2 * maxTries { // a small cache may lose the block to those that are read ahead
		m.mu.Lock()
		blobs, known := s.blobs()
		m.mu.Unlock()
		if known {
			defer m.cache.Pin(blobs)()
			if m.cache.Has(blobs[0]) && m.readCached(blobs[0], buf, offset) == nil ||
				m.local.readAt(blobs[0].Hash, buf, offset) || m.local.readAt(m.cache.Key(blobs[0].Hash), buf, offset) {
				return nil
			}
		}
		if err = m.bring(r, s); errors.Is(err, cas.ErrNoSpace) {
			m.stopReadingAhead(r, s)
		} else if err != nil {
			return err
		}
	}
	return cmp.Or(err, errors.New("this host's cache does not keep it"))
}

func (m *Mirror) readCached(b model.Blob, buf []byte, offset int64) error {
	if b.Inline() {
		copy(buf, b.Data[min(offset, b.Size):])
		return nil
	}
	from, err := m.cache.Read(b)
	if err != nil {
		return err
	}
	defer from.Close()
	if _, err = from.(io.ReaderAt).ReadAt(buf, offset); errors.Is(err, io.EOF) {
		return &cas.LostError{Hash: b.Hash, Why: cas.ErrDamaged}
	}
	return err
}
