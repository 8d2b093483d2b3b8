// Package codec encodes gRPC messages in buffers that are cheap to reuse.
package codec

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// ServerOptions returns options, and those that make a server use the codec.
func ServerOptions(options ...grpc.ServerOption) []grpc.ServerOption {
	return append(options, grpc.ForceServerCodecV2(codec{}), experimental.BufferPool(&buffers))
}

// DialOptions returns options, and those that make a client use the codec.
func DialOptions(options ...grpc.DialOption) []grpc.DialOption {
	return append(options, grpc.WithDefaultCallOptions(CallOption()), experimental.WithBufferPool(&buffers))
}

// CallOption makes one call use the codec.
func CallOption() grpc.CallOption { return grpc.ForceCodecV2(codec{}) }

// bufferPool has a tier for each power of two. Unlike gRPC's, it doesn't zero
// buffers that are about to be filled, which was a quarter of a bulk stream's cost.
type bufferPool struct {
	tiers [bits.UintSize + 1]sync.Pool
}

var buffers bufferPool

func (p *bufferPool) Get(length int) *[]byte {
	tier := bits.Len(uint(max(length, 1) - 1))
	if b, ok := p.tiers[tier].Get().(*[]byte); ok {
		*b = (*b)[:length]
		return b
	}
	b := make([]byte, length, 1<<tier)
	return &b
}

func (p *bufferPool) Put(b *[]byte) {
	if cap(*b) > 0 {
		p.tiers[bits.Len(uint(cap(*b)))-1].Put(b)
	}
}

// codec is protobuf, in buffers from the pool above.
type codec struct{}

func (codec) Name() string { return "proto" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	if e, ok := v.(Encoded); ok {
		return mem.BufferSlice(e), nil
	}
	m, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a protobuf message", v)
	}
	size, options := proto.Size(m), proto.MarshalOptions{UseCachedSize: true}
	if mem.IsBelowBufferPoolingThreshold(size) {
		b, err := options.Marshal(m)
		return mem.BufferSlice{mem.SliceBuffer(b)}, err
	}
	b := buffers.Get(size)
	var err error
	if *b, err = options.MarshalAppend((*b)[:0], m); err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(b, &buffers)}, nil
}

// Encoded is a message that can be sent more than once. Sending takes one reference to its buffers.
type Encoded mem.BufferSlice

// Encode returns m with one reference.
func Encode(m proto.Message) (mem.BufferSlice, error) { return codec{}.Marshal(m) }

// Decode reads a message that came inside another, within the same bounds.
func Decode(data []byte, m proto.Message) error { return unmarshal(data, m, nil) }

// Borrowed receives a message without copying its bytes a second time. If the
// message is just one of Fields, Field names that, and Data is its value until
// the next use. Any other is decoded into Message, and Field is 0.
type Borrowed struct {
	Fields  []protowire.Number
	Message proto.Message
	Field   protowire.Number
	Data    []byte

	buffer mem.Buffer
}

// Release gives Data back.
func (b *Borrowed) Release() {
	if b.buffer != nil {
		b.buffer.Free()
	}
	b.buffer, b.Field, b.Data = nil, 0, nil
}

func (b *Borrowed) take(data mem.BufferSlice, admit func(int) error) error {
	b.Release()
	b.buffer = data.MaterializeToBuffer(&buffers)
	whole := b.buffer.ReadOnlyData()
	if field, kind, tag := protowire.ConsumeTag(whole); tag > 0 && kind == protowire.BytesType {
		if value, n := protowire.ConsumeBytes(whole[tag:]); n > 0 && tag+n == len(whole) && slices.Contains(b.Fields, field) {
			b.Field, b.Data = field, value
			return nil
		}
	}
	return unmarshal(whole, b.Message, admit)
}

// Admitted receives into a message or a Borrowed, once Admit has allowed about the memory that the result will take.
type Admitted struct {
	Into  any
	Admit func(memory int) error
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	var admit func(int) error
	if a, ok := v.(*Admitted); ok {
		v, admit = a.Into, a.Admit
	}
	if b, ok := v.(*Borrowed); ok {
		return b.take(data, admit)
	}
	m, ok := v.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is not a protobuf message", v)
	}
	b := data.MaterializeToBuffer(&buffers)
	defer b.Free()
	return unmarshal(b.ReadOnlyData(), m, admit)
}
