package files

import (
	"context"
	"io"
	"sync"

	"github.com/zeebo/blake3"

	"github.com/lullpool/lull/internal/core/model"
)

// copier is the state for one hashing copy. Like all of this package's buffers
// it is pooled, so an idle daemon's garbage collector takes it back.
type copier struct {
	hasher *blake3.Hasher
	buf    [256 << 10]byte
}

var copiers = sync.Pool{New: func() any { return &copier{hasher: blake3.New()} }}

// hashCopy copies r to w, and names what passed.
func hashCopy(ctx context.Context, w io.Writer, r io.Reader) (model.Blob, error) {
	c := copiers.Get().(*copier)
	defer copiers.Put(c)
	c.hasher.Reset()
	var size int64
	for ctx.Err() == nil {
		n, err := r.Read(c.buf[:])
		if n > 0 {
			size += int64(n)
			_, _ = c.hasher.Write(c.buf[:n])
			if _, err := w.Write(c.buf[:n]); err != nil {
				return model.Blob{}, err
			}
		}
		switch {
		case err == io.EOF && size == 0:
			return model.Blob{}, nil
		case err == io.EOF:
			return model.Blob{Hash: sum(c.hasher), Size: size}, nil
		case err != nil:
			return model.Blob{}, err
		}
	}
	return model.Blob{}, ctx.Err()
}

func sum(h *blake3.Hasher) (hash model.Hash) {
	h.Sum(hash[:0])
	return hash
}

// InlineBlob returns a Blob that carries data.
func InlineBlob(data []byte) model.Blob {
	if len(data) == 0 {
		return model.Blob{}
	}
	return model.Blob{Hash: blake3.Sum256(data), Size: int64(len(data)), Data: data}
}

func sameContent(a, b model.Blob) bool {
	return a.Size == b.Size && (a.Size == 0 || a.Hash == b.Hash)
}

// holds reports whether r starts with content b.
func holds(r io.ReaderAt, b model.Blob) bool {
	got, err := hashCopy(context.Background(), io.Discard, io.NewSectionReader(r, 0, b.Size))
	return err == nil && sameContent(got, b)
}
