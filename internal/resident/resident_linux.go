package resident

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// UnmapProgram lets go of the binary's own pages, most of which an idle process never touches again. They
// stay in the page cache, so getting one back costs no read. But the kernel reclaims
// mapped code last, and would otherwise take the owner's files out of the cache first.
func UnmapProgram() {
	program, err := os.Readlink("/proc/self/exe")
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it there is nothing to do
	var start, end uint64
	for line := range strings.Lines(string(mappings)) {
		words := strings.Fields(line)
		if from, to, isRange := strings.Cut(words[0], "-"); isRange {
			start, end = 0, 0
			if err == nil && !strings.Contains(words[1], "w") && strings.HasSuffix(line, " "+program+"\n") {
				start, _ = strconv.ParseUint(from, 16, 64)
				end, _ = strconv.ParseUint(to, 16, 64)
			}
		}
		// A page that was written, as by relocation or a debugger, is not in the file, and may be in swap.
		if (words[0] == "Anonymous:" || words[0] == "Swap:") && words[1] != "0" {
			end = start
		}
		if words[0] == "VmFlags:" && end > start { // the last line of each
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
		}
	}
}
