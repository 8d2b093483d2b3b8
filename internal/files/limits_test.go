package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/filespb"
)

func TestManifestsAtAndPastTheirLimits(t *testing.T) {
	deep, long := strings.Repeat("/dd", MaxDepth), strings.Repeat("/"+strings.Repeat("n", 90), 45)
	for at, says := range map[string]string{deep: "more than 256 directories deep", long: "longer than 4095 bytes"} {
		_, err := EncodeManifest(model.Manifest{Entries: []model.Entry{{Path: at}}})
		check(t, err)
		_, err = EncodeManifest(model.Manifest{Entries: []model.Entry{{Path: at[:len(at)-1] + "/x"}}})
		wantError(t, err, says)
	}
	m := model.Manifest{Entries: make([]model.Entry, MaxEntries+1)}
	for i := range m.Entries {
		m.Entries[i] = model.Entry{Path: "/" + fmt.Sprint(MaxEntries+i), Kind: model.Dir}
	}
	_, err := EncodeManifest(m)
	wantError(t, err, "more than 1,000,000 files")
	data, err := EncodeManifest(model.Manifest{Entries: m.Entries[:MaxEntries]})
	check(t, err)
	_, err = DecodeManifest(data)
	check(t, err)
	_, err = DecodeManifest(binary.AppendUvarint([]byte(manifestMagic), MaxEntries+1))
	wantError(t, err, "more than 1,000,000 files")
	_, err = DecodeManifest(make([]byte, MaxManifestBytes+1))
	wantError(t, err, "larger than 256 MiB")

	// What a task returns is refused as it is gathered.
	p := NewPacker(newCache(t, CacheOptions{}), model.Manifest{})
	for _, e := range m.Entries {
		e.Kind = model.Deleted
		if err = p.Add(e, nil); err != nil {
			break
		}
	}
	if !errors.Is(err, errTooManyEntries) || len(p.deleted) != MaxEntries {
		t.Errorf("got %v after %d", err, len(p.deleted))
	}
}

func compressedZeros(t testing.TB, size int) []byte {
	var packed bytes.Buffer
	w, err := zstd.NewWriter(&packed, zstd.WithWindowSize(1<<19), zstd.WithEncoderConcurrency(1))
	check(t, err)
	for ; size > 0; size -= chunkSize {
		_, err = w.Write(make([]byte, min(size, chunkSize)))
		check(t, err)
	}
	check(t, w.Close())
	return packed.Bytes()
}

func TestACompressedChunkCannotSwell(t *testing.T) {
	buf := new([chunkSize]byte)
	for _, size := range []int{chunkSize, chunkSize + 1, 128 << 20} {
		packed := compressedZeros(t, size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		data, err := decompress(packed, true, buf)
		if runtime.ReadMemStats(&after); (err == nil && len(data) == size) != (size == chunkSize) || after.TotalAlloc-before.TotalAlloc > 16<<20 {
			t.Errorf("%d bytes gave %d and %v, with %d of memory", size, len(data), err, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

// A chunk means what protobuf says it does, and never holds more than its buffer.
func FuzzChunk(f *testing.F) {
	for _, content := range [][]byte{[]byte("short"), bytes.Repeat([]byte("long "), 999)} {
		check(f, (&compressor{credit: firstCredit}).send(content, func(chunk *filespb.FilesChunk) error {
			data, err := proto.Marshal(chunk)
			f.Add(data)
			return err
		}))
	}
	got, buf := codec.Borrowed{Fields: []protowire.Number{dataField}}, new([chunkSize]byte)
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, whole filespb.FilesChunk
		got.Message = &whole
		err := codec.CallOption().(grpc.ForceCodecV2CallOption).CodecV2.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data)}, &got)
		if got.Field == dataField {
			whole.Data = got.Data
		}
		if proto.Unmarshal(data, &want) == nil && (err != nil || !bytes.Equal(whole.GetData(), want.GetData()) || whole.GetZstd() != want.GetZstd()) {
			t.Fatalf("got %v and %v, want %v", &whole, err, &want)
		}
		if content, err := decompress(whole.GetData(), true, buf); err == nil && len(content) > chunkSize {
			t.Errorf("it swelled to %d bytes", len(content))
		}
	})
}

// What a home accepts from a host lies where the task may write.
func FuzzReturnedPaths(f *testing.F) {
	ws := model.Workspace{Dir: "/w", Returns: []string{"/w", "/out/x"}, Ignore: []string{".git", "*.o"}, Caches: []string{"/w/cache"}}
	for _, changes := range []tree{{"w/a": "1", "w/d": "/", "w/l": "-> ../x", "out/x/y": ""}, {"w/.git/config": "1"}, {"w2/a": "1"}, {"w/cache/a": "1"}} {
		data, err := EncodeManifest(changes.changes(""))
		check(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := DecodeManifest(data)
		if err != nil || Check(ws, m) != nil {
			return
		}
		for _, e := range m.Entries {
			p := path.Clean(e.Path) + "/"
			inDir := strings.HasPrefix(p, "/w/") && !strings.Contains(p, "/.git/") && (e.Kind == model.Dir || !strings.HasPrefix(p, "/w/cache/"))
			if !inDir && !strings.HasPrefix(p, "/out/x/") || e.Mode&0o6000 != 0 {
				t.Errorf("accepted %+v", e)
			}
		}
	})
}

func TestOrdinaryLongLinesAreSearchedWhole(t *testing.T) {
	dir := scratch(t)
	tree{"first": "1", "f7": "1", "g/3.c": "1", "last": "1", "unnamed": "1"}.write(t, dir)
	line := "cat ../first && " + strings.Repeat("n=$HOME; true && ", 500) + strings.Repeat("true && ", 1000) +
		strings.Repeat("( ", 50) + "cat ../f{1..9} ../g/*.{c,h}" + strings.Repeat(" )", 50) + "; cat ../last"
	tree{"w": "/"}.write(t, dir)
	s := capture(t, Request{Dir: dir + "/w", Argv: []string{"sh", "-c", line}})
	if wantShipped(t, s, dir, "f7", "first", "g/3.c", "last"); slices.Contains(s.Notices, tooIntricate) {
		t.Error(tooIntricate)
	}
}
