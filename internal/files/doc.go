// Package files owns a task's files on their way out and back: choosing and
// hashing the inputs (Capturer), storing contents by hash (Cache), moving them
// (Register, Cache.Fetch), listing what a task changed (Packer) and putting
// that in the user's directory (Deliver).
//
// It knows nothing of jobs, peers or sandboxes. It touches a user's files only
// as that user, and treats every manifest as untrusted.
package files

// Progress is told, now and then, how many of a step's bytes are done. It must
// return quickly, and may be nil.
type Progress func(done, total int64)

// meter counts bytes towards a Progress.
type meter struct {
	report      Progress
	done, total int64
}

func (m *meter) add(n int64) {
	m.done += n
	if m.report != nil {
		m.report(min(m.done, m.total), m.total)
	}
}

// Write counts p, so that a meter can listen in on a copy.
func (m *meter) Write(p []byte) (int, error) {
	m.add(int64(len(p)))
	return len(p), nil
}
