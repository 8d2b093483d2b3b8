package manifest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
)

// An encoded manifest is named by its hash, so equal manifests must give equal
// bytes, which protobuf doesn't promise. After the magic and the number of
// entries comes, for each: path, kind, mode, mtime, and then a link's target,
// or a file's size*2+inline and its data or hash. Numbers are unsigned varints,
// and strings have their length in front. Changes that need it go on with their Reach, the
// length of Saw, its entries, each followed by its version, and if it is known the period Ran.
// After that may come the length of an Opened, and four bytes for each key.
const manifestMagic = "lullm\x01"

// writingShift is where an entry's Writing lies, above the bits of its mode.
const writingShift = 12

// Encode returns the bytes of a valid manifest; none if it is empty.
func Encode(m model.Manifest) ([]byte, error) {
	if err := Validate(m); err != nil || len(m.Entries) == 0 {
		return nil, err
	}
	room := 16
	for _, e := range m.Entries {
		room += len(e.Path) + len(e.Target) + len(e.Content.Data) + 56
	}
	b := append(make([]byte, 0, min(room, MaxEncoded)), manifestMagic...)
	b = binary.AppendUvarint(b, uint64(len(m.Entries)))
	for _, e := range m.Entries {
		if b = appendEntry(b, e); len(b) > MaxEncoded {
			return nil, TooLarge()
		}
	}
	timed := m.Ran != model.Period{}
	if m.Reach == model.CopyReach && len(m.Saw) == 0 && !timed {
		return b, nil
	}
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(m.Reach)), uint64(len(m.Saw)))
	for _, e := range m.Saw {
		if b = binary.AppendUvarint(appendEntry(b, e), e.Version); len(b) > MaxEncoded {
			return nil, TooLarge()
		}
	}
	if timed {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(m.Ran.From)), uint64(m.Ran.To))
	}
	return b, nil
}

func appendEntry(b []byte, e model.Entry) []byte {
	b = append(binary.AppendUvarint(b, uint64(len(e.Path))), e.Path...)
	b = binary.AppendUvarint(b, uint64(e.Kind))
	b = binary.AppendUvarint(b, uint64(e.Mode&userfs.ModeBits)|uint64(e.Writing)<<writingShift)
	b = binary.AppendUvarint(b, uint64(e.MTime))
	switch size := uint64(e.Content.Size); {
	case e.Kind == model.Symlink:
		b = append(binary.AppendUvarint(b, uint64(len(e.Target))), e.Target...)
	case e.Kind == model.File && e.Content.Inline():
		b = append(binary.AppendUvarint(b, size<<1|1), e.Content.Data...)
	case e.Kind == model.File:
		b = append(binary.AppendUvarint(b, size<<1), e.Content.Hash[:]...)
	}
	return b
}

// TooLarge returns the error for a manifest that passes MaxEncoded.
func TooLarge() error {
	return fmt.Errorf("the list of files is larger than %s; pack them into an archive, or use --mount", model.Bytes(MaxEncoded))
}

// Decode reads and validates untrusted bytes. Inline contents share data's memory.
func Decode(data []byte) (model.Manifest, error) {
	m, _, err := DecodeChanges(data)
	return m, err
}

// DecodeChanges is Decode, and also returns what EncodeChanges adds.
func DecodeChanges(data []byte) (model.Manifest, Opened, error) {
	if len(data) == 0 {
		return model.Manifest{}, nil, nil
	}
	if len(data) > MaxEncoded {
		return model.Manifest{}, nil, TooLarge()
	}
	rest, ok := bytes.CutPrefix(data, []byte(manifestMagic))
	if !ok {
		return model.Manifest{}, nil, errors.New("the list of files is in an unknown format; run the same version of Lull on both nodes")
	}
	d := decoder{rest: rest}
	count := d.number()
	if count > MaxEntries {
		return model.Manifest{}, nil, ErrTooManyEntries
	}
	// The count is only a claim, so it gets no more memory than the bytes could fill.
	m := model.Manifest{Entries: make([]model.Entry, 0, min(int(count), len(rest)/32))}
	for ; count > 0 && !d.broken; count-- {
		m.Entries = append(m.Entries, d.entry())
	}
	if len(d.rest) > 0 {
		m.Reach = model.Reach(min(d.number(), uint64(model.FullReach)))
		count = d.number()
		d.broken = d.broken || count > MaxEntries || count == 0 && m.Reach == model.CopyReach && len(d.rest) == 0
		for ; count > 0 && !d.broken; count-- {
			e := d.entry()
			e.Version = d.number()
			m.Saw = append(m.Saw, e)
		}
	}
	if len(d.rest) > 0 {
		m.Ran = model.Period{From: int64(d.number()), To: int64(d.number())}
		d.broken = d.broken || m.Ran.From <= 0 || m.Ran.To < m.Ran.From
	}
	var opened Opened
	if len(d.rest) > 0 {
		opened = d.opened()
	}
	if d.broken || len(d.rest) > 0 {
		return model.Manifest{}, nil, errors.New("the list of files is damaged")
	}
	if err := Validate(m); err != nil {
		return model.Manifest{}, nil, err
	}
	return m, opened, nil
}

// decoder yields zeros once it is broken, so that callers check only at the end.
type decoder struct {
	rest   []byte
	broken bool
}

func (d *decoder) entry() model.Entry {
	e := model.Entry{Path: string(d.bytes(d.number()))}
	e.Kind = model.Kind(min(d.number(), 255))
	mode := d.number()
	e.Mode, e.Writing = uint32(mode&userfs.ModeBits), model.Unsure
	if known := mode >> writingShift; known <= uint64(model.InPlace) {
		e.Writing = model.Writing(known)
	}
	e.MTime = int64(d.number())
	switch e.Kind {
	case model.Symlink:
		e.Target = string(d.bytes(d.number()))
	case model.File:
		if n := d.number(); n&1 == 1 {
			e.Content = InlineBlob(d.bytes(n >> 1))
		} else {
			e.Content.Size = int64(n >> 1)
			copy(e.Content.Hash[:], d.bytes(uint64(len(e.Content.Hash))))
			d.broken = d.broken || n == 0
		}
	}
	return e
}

func (d *decoder) number() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.rest, d.broken = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) bytes(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.rest, d.broken = nil, true
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}
