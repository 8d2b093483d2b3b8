package resident

import "testing"

var written = [1 << 16]byte{1} // in the binary's data, which is mapped from its file too

func TestWhatAProgramHasWrittenIsKept(t *testing.T) {
	written[0], written[len(written)-1] = 2, 3
	Trim()
	if written[0] != 2 || written[len(written)-1] != 3 {
		t.Error("its data went back to what the file has")
	}
}
