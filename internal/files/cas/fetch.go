package cas

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/zeebo/blake3"
	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/sparse"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// ErrChanged means that a file no longer holds what was captured. Capturing again helps.
var ErrChanged = errors.New("an input changed while it was being sent")

var (
	// ErrCorrupt means that what came does not have the hash that was asked for.
	ErrCorrupt = errors.New("the other node sent something other than the file asked for")
	// ErrStalled means that the sender has fallen silent.
	ErrStalled = errors.New("the other node sent nothing for two minutes; check the network")
)

// stallTimeout frees the fetches that wait for a content from a silent sender.
const stallTimeout = 2 * time.Minute

// leastIdle is the smallest content that an idle fetch writes in the idle I/O class. Smaller
// writes don't wait for the disk, and changing class for each would slow a tree of them.
const leastIdle = 1 << 20

// Fetch brings those of blobs that the cache lacks from the Files service at
// conn. After an error, calling it again goes on from where it stopped.
func (c *Cache) Fetch(ctx context.Context, conn grpc.ClientConnInterface, scope string, blobs []model.Blob, p Progress) error {
	f := fetch{c: c, sender: remote{filespb.NewFilesClient(conn), scope, stallTimeout}}
	return f.fetchAll(ctx, blobs, p)
}

// FetchToRelay is Fetch for small contents that a host has asked this node for. It never waits for an
// ordinary fetch of the same content, since that may be the very one that is asking.
func (c *Cache) FetchToRelay(ctx context.Context, conn grpc.ClientConnInterface, scope string, blobs []model.Blob) error {
	f := fetch{c: c, sender: remote{filespb.NewFilesClient(conn), scope, stallTimeout}, relays: true}
	return f.fetchAll(ctx, blobs, nil)
}

// CheckOffered fails unless the Files service at conn still serves a scope to this node.
func CheckOffered(ctx context.Context, conn grpc.ClientConnInterface, scope string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, ErrStalled)
	defer cancel()
	stream, err := filespb.NewFilesClient(conn).Read(ctx, &filespb.FilesReadRequest{Scope: scope})
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return (&receiver{ctx: ctx}).explain(err)
}

func (f *fetch) fetchAll(ctx context.Context, blobs []model.Blob, p Progress) error {
	var total int64
	for _, b := range blobs {
		if b.Size < 0 || b.Size > manifest.MaxBytes-total {
			return errWrongSize(b)
		}
		total += b.Size
	}
	defer f.c.Pin(blobs)()
	for _, b := range blobs {
		f.c.dropIfDamaged(b)
		if f.known != nil && !f.c.Has(b) && f.c.ofAll().Has(b) && f.known(b.Hash) {
			f.c.mu.Lock()
			f.c.credit(b.Hash)
			f.c.mu.Unlock()
		}
	}
	f.meter = Meter{Report: p}
	f.doubted = map[model.Hash]bool{}
	for {
		mine, others, err := f.assign(blobs)
		if err != nil || len(mine)+len(others) == 0 {
			return err
		}
		// A content with the wrong hash gets a second try. The fault may lie in the start kept
		// from a broken transfer, which is now deleted, or in the sender's copy, which it then checks.
		if err := f.pull(ctx, mine); errors.Is(err, ErrCorrupt) && !f.doubted[f.current] {
			f.doubted[f.current] = true
			continue
		} else if errors.Is(err, errHolder) {
			continue
		} else if err != nil {
			return err
		}
		// If another fetch fails, the next round takes over from it.
		for _, done := range others {
			select {
			case <-done:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// remote is a node to read from.
type remote struct {
	client   filespb.FilesClient
	scope    string
	patience time.Duration // with its silence
}

type fetch struct {
	c      *Cache
	sender remote
	locate Locator               // may be nil
	known  func(model.Hash) bool // may be nil
	failed []model.NodeID
	pace   Pace
	idle   bool
	relays bool
	meter  Meter

	current model.Hash // being received
	doubted map[model.Hash]bool
}

// onDisk runs work on w's file at the fetch's I/O priority.
func (f *fetch) onDisk(w wanted, work func()) {
	if f.idle && w.Size >= leastIdle {
		atIdleIO(work)
	} else {
		work()
	}
}

// wanted is a content that this fetch is bringing.
type wanted struct {
	model.Blob
	offset  int64
	arrival *arrival
	twice   bool // another fetch is bringing it too, and has its partial file
	proof   bool // it is here, and is fetched only to see that the supplier has it too
}

// assign gives this fetch the missing blobs that no other is fetching. For each
// of the rest it returns a channel that is closed when the other fetch ends.
func (f *fetch) assign(blobs []model.Blob) (mine []wanted, others []chan struct{}, err error) {
	c := f.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range blobs {
		if c.supplied(c.items[b.Hash]) && !c.has(b) {
			return nil, nil, errWrongSize(b)
		}
	}
	var missing int64
	for _, b := range blobs {
		if c.has(b) {
			continue
		}
		if other := c.fetching[b.Hash]; other != nil && f.relays && !other.relayed {
			mine, missing = append(mine, wanted{Blob: b, arrival: &arrival{}, twice: true}), missing+b.Size
			continue
		} else if other != nil {
			others = append(others, other.done)
			continue
		}
		w := wanted{Blob: b, arrival: &arrival{size: b.Size, by: c.supplier, done: make(chan struct{}), relayed: f.relays}}
		switch it, ok := c.items[b.Hash]; {
		case ok && !it.partial:
			w.proof = true
		case it.size < b.Size && it.begunBy == c.supplier:
			w.offset = it.size
		default:
			c.drop(b.Hash)
		}
		c.fetching[b.Hash] = w.arrival
		mine = append(mine, w)
		missing += w.Size - w.offset
	}
	f.meter.Total = f.meter.done + missing
	return mine, others, nil
}

// endFetches wakes those who wait for these contents, whether or not they have come.
func (c *Cache) endFetches(wants []wanted) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range wants {
		if c.fetching[w.Hash] == w.arrival {
			delete(c.fetching, w.Hash)
			close(w.arrival.done)
		}
	}
}

func (f *fetch) pull(ctx context.Context, wants []wanted) (err error) {
	if len(wants) == 0 {
		return nil
	}
	defer f.c.endFetches(wants)
	in := &Intake{c: f.c}
	defer func() {
		release, flushErr := in.Finish()
		release()
		err = cmp.Or(err, flushErr)
	}()
	var size int64
	var files int
	for _, w := range wants {
		if !w.proof {
			size, files = size+w.Size-w.offset, files+1
		}
	}
	if files > 0 {
		if err := in.Reserve(size, files); err != nil {
			return err
		}
	}
	// Large ones go last, so that another fetch never waits behind one for a small file.
	slices.SortStableFunc(wants, func(a, b wanted) int { return cmp.Compare(a.Size/chunkSize, b.Size/chunkSize) })
	return f.callEach(ctx, in, wants)
}

func (f *fetch) call(ctx context.Context, in *Intake, from remote, wants []wanted) error {
	req := &filespb.FilesReadRequest{Scope: from.scope, Done: f.meter.done, Total: f.meter.Total}
	for i, w := range wants {
		req.Ranges = append(req.Ranges, &filespb.FilesRange{Hash: wants[i].Hash[:], Size: w.Size, Offset: w.offset, Doubted: f.doubted[w.Hash]})
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := receiver{
		ctx: ctx, pace: f.pace, buf: chunks.Get().(*[chunkSize]byte),
		patience: from.patience, stall: time.AfterFunc(from.patience, func() { cancel(ErrStalled) }),
	}
	defer r.chunk.Release()
	defer chunks.Put(r.buf)
	defer r.stall.Stop()
	var err error
	if r.stream, err = from.client.Read(ctx, req, grpc.MaxCallRecvMsgSize(maxMessage), codec.CallOption()); err != nil {
		return r.explain(err)
	}
	hasher := blake3.New()
	for i, w := range wants {
		hasher.Reset()
		f.current = w.Hash
		if err := f.receive(&r, in, w, hasher); errors.Is(err, ErrDamaged) || errors.Is(err, ErrGaveWay) {
			return &LostError{w.Hash, err}
		} else if err != nil {
			return DiskError(f.c.dir, err)
		}
		if !f.c.options.Durable {
			f.c.endFetches(wants[i : i+1])
			if f.idle && !w.proof && w.Size >= leastIdle {
				go writeBackIdly(f.c.Path(w.Hash))
			}
		}
	}
	return nil
}

// receive writes one content, and adds it to the cache if it is what was asked for.
func (f *fetch) receive(r *receiver, in *Intake, w wanted, hasher *blake3.Hasher) (err error) {
	r.stall.Stop()
	if w.twice {
		return receiveApart(r, in, w.Blob)
	} else if w.proof {
		return f.receiveProof(r, w, hasher)
	}
	var file *os.File
	f.onDisk(w, func() { file, err = f.c.openPartial(w, hasher) })
	if err != nil {
		f.c.keepPartial(w.Hash, 0)
		return err
	}
	have, out := w.offset, sparse.NewWriter(file, w.offset)
	for have < w.Size && err == nil {
		var data []byte
		if data, err = r.next(w.Size - have); err == nil {
			hashed := hashBeside(hasher, data)
			var n int
			f.onDisk(w, func() { n, err = out.Write(data) })
			hashed()
			have += int64(n)
			w.arrival.have.Store(have)
			f.c.received.Add(int64(n))
			f.meter.add(int64(n))
		}
	}
	if finishErr := out.Finish(); finishErr != nil {
		have, err = 0, cmp.Or(err, finishErr)
	}
	if err == nil && sum(hasher) != w.Hash {
		have, err = 0, ErrCorrupt
	}
	if err != nil {
		file.Close()
		f.c.keepPartial(w.Hash, have)
		return err
	}
	return in.add(file, w.Blob)
}

// receiveProof hashes a content without storing it again, and credits it to the supplier if it is right.
func (f *fetch) receiveProof(r *receiver, w wanted, hasher *blake3.Hasher) error {
	for left := w.Size; left > 0; {
		data, err := r.next(left)
		if err != nil {
			return err
		}
		_, _ = hasher.Write(data)
		left -= int64(len(data))
		f.c.received.Add(int64(len(data)))
		f.meter.add(int64(len(data)))
	}
	if sum(hasher) != w.Hash {
		return ErrCorrupt
	}
	f.c.mu.Lock()
	defer f.c.mu.Unlock()
	f.c.credit(w.Hash)
	w.arrival.have.Store(w.Size)
	return nil
}

// receiveApart is receive without the content's partial file.
func receiveApart(r *receiver, in *Intake, want model.Blob) error {
	var whole bytes.Buffer
	for int64(whole.Len()) < want.Size {
		data, err := r.next(want.Size - int64(whole.Len()))
		if err != nil {
			return err
		}
		whole.Write(data)
	}
	got, err := in.Put(r.ctx, &whole, want.Size)
	if err == nil && got.Hash != want.Hash {
		return ErrCorrupt
	}
	return err
}

// openPartial opens w's file at its offset, and feeds hasher what is before that.
func (c *Cache) openPartial(w wanted, hasher io.Writer) (*os.File, error) {
	if w.offset == 0 {
		return c.create(c.partialPath(w.Hash), os.O_TRUNC)
	}
	file, err := c.create(c.partialPath(w.Hash), 0)
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(hasher, file, w.offset); err != nil {
		file.Close()
		return nil, ErrCorrupt
	}
	return file, nil
}

// keepPartial records how much of a content has come, or with 0 deletes it.
func (c *Cache) keepPartial(h model.Hash, size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it, ok := c.items[h]
	switch {
	case ok && !it.partial || !ok && size == 0: // a Put brought it meanwhile, or nothing came
		os.Remove(c.partialPath(h))
	case size == 0:
		c.drop(h)
	default:
		c.set(h, item{size: size, disk: size, partial: true, begunBy: c.supplier})
		c.touch(h)
	}
}
