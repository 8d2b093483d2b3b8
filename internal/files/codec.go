package files

import (
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

const maxMessage = 1 << 20

// received is a FilesChunk, decoded in place. gRPC's own codec would give each
// one a fresh megabyte, which costs more than hashing it and swells the heap.
type received struct {
	data []byte // in wire
	zstd bool
	wire [maxMessage]byte
}

var receiveds = sync.Pool{New: func() any { return new(received) }}

// inPlaceCodec is the protobuf codec, but decodes only into a received.
type inPlaceCodec struct{ encoding.CodecV2 }

func newInPlaceCodec() inPlaceCodec { return inPlaceCodec{encoding.GetCodecV2(proto.Name)} }

// The fields of FilesChunk.
const (
	dataField protowire.Number = 1
	zstdField protowire.Number = 2
)

func (inPlaceCodec) Unmarshal(message mem.BufferSlice, into any) error {
	r, ok := into.(*received)
	if !ok || message.Len() > len(r.wire) {
		return errCorrupt
	}
	r.data, r.zstd = nil, false
	for rest := r.wire[:message.CopyTo(r.wire[:])]; len(rest) > 0; {
		field, kind, n := protowire.ConsumeTag(rest)
		if n < 0 {
			return errCorrupt
		}
		rest = rest[n:]
		switch {
		case field == dataField && kind == protowire.BytesType:
			r.data, n = protowire.ConsumeBytes(rest)
		case field == zstdField && kind == protowire.VarintType:
			var v uint64
			v, n = protowire.ConsumeVarint(rest)
			r.zstd = v != 0
		default:
			n = protowire.ConsumeFieldValue(field, kind, rest)
		}
		if n < 0 {
			return errCorrupt
		}
		rest = rest[n:]
	}
	return nil
}
