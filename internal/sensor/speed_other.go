//go:build !amd64 && !arm64

package sensor

// Plain Go can't flush a cache, so here the buffer outgrows them: its end pushes out its beginning.
const streamBytes = 64 << 20

func evict([]byte) {}

func vectorUnits() []vectorUnit { return []vectorUnit{plainUnit} }
