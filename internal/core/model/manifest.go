package model

import "encoding/hex"

// Hash names bytes by their BLAKE3 digest.
type Hash [32]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// Blob is some bytes: a file's content, a log or an encoded manifest. The zero
// Blob is empty. Small ones may travel inline, which saves a round trip.
type Blob struct {
	Hash Hash
	Size int64
	Data []byte // nil unless inline
}

// Inline reports whether b needs no fetching.
func (b Blob) Inline() bool { return int64(len(b.Data)) == b.Size }

// Kind is what an Entry puts at its path.
type Kind uint8

// The kinds of Entry. Their numbers are stored and sent.
const (
	File Kind = iota
	Dir
	Symlink
	Deleted // the path and all below it are gone
)

// Entry is one path of a Manifest.
type Entry struct {
	Path    string // absolute and clean; any bytes but NUL
	Kind    Kind
	Writing Writing // of a File among a task's changes
	Mode    uint32  // Unix permission bits
	MTime   int64   // Unix nanoseconds
	Content Blob    // of a File
	Target  string  // of a Symlink
	// Version names the state of a path that was read from the origin on demand. Such a
	// file's Content has a hash only if that happens to be known.
	Version uint64
}

// Writing says how a task wrote a file. The content can't, since a rewrite may begin with the old text.
type Writing uint8

// The ways of writing. Their numbers are stored and sent.
const (
	Unsaid    Writing = iota // the content decides
	Appended                 // it opened the file to add to it
	Rewritten                // it emptied the file, or put another in its place
	Unsure                   // its host could not tell which
	InPlace                  // it grew the file through a descriptor that can write anywhere, as Fortran and databases do
)

// Manifest lists files by absolute path: a task's inputs, or what it changed.
// Entries are sorted bytewise by path, so a directory precedes its contents.
type Manifest struct {
	Entries []Entry
	// The rest is only for changes.
	Saw   []Entry // the on-demand versions that they replace or delete, sorted likewise
	Reach Reach   // that delivering them takes
	Ran   Period  // of the task that made them; zero if that is not known
}

// Period is from one time to another on a host's clock, in Unix nanoseconds.
type Period struct{ From, To int64 }
