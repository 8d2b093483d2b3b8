package enroll

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Binaries are what can be sent to hosts, by Go's name for their architecture. Each is read when it is first needed.
type Binaries map[string]func() (program, error)

// program is a binary. It stays open, so that all hosts get the same one though its file be replaced.
type program struct {
	file *os.File
	size int64
	sum  string // SHA-256, which hosts have a tool for
}

func (p program) reader() io.Reader { return io.NewSectionReader(p.file, 0, p.size) }

// OpenBinaries opens this binary, if it is for Linux, and then those files, which take its place for their architectures.
func OpenBinaries(paths []string) (Binaries, error) {
	if runtime.GOOS == "linux" {
		paths = append([]string{"/proc/self/exe"}, paths...)
	}
	all := Binaries{}
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		arch := architectureOf(f)
		if arch == "" {
			return nil, fmt.Errorf("%s is not a lull for Linux; give --binary the file bin/lull from a release's tarball", path)
		}
		all[arch] = sync.OnceValues(func() (program, error) {
			hash := sha256.New()
			size, err := io.Copy(hash, f)
			return program{f, size, hex.EncodeToString(hash.Sum(nil))}, err
		})
	}
	return all, nil
}

// architectureOf reads e_machine in an ELF header.
func architectureOf(f io.ReaderAt) string {
	const machineAt = 18
	data := make([]byte, machineAt+2)
	if _, err := f.ReadAt(data, 0); err != nil || !bytes.HasPrefix(data, []byte("\x7fELF")) {
		return ""
	}
	names := map[uint16]string{3: "386", 21: "ppc64le", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv64", 258: "loong64"}
	return names[binary.LittleEndian.Uint16(data[machineAt:])]
}

// pick chooses by what `uname -sm` says.
func (b Binaries) pick(uname string) (program, error) {
	system, machine, _ := strings.Cut(uname, " ")
	if system != "Linux" {
		return program{}, fmt.Errorf("it runs %q, and only Linux hosts can be added; install Lull there yourself, and join it with `lull invite`", system)
	}
	arch := machine
	switch machine {
	case "x86_64":
		arch = "amd64"
	case "aarch64":
		arch = "arm64"
	case "i386", "i486", "i586", "i686":
		arch = "386"
	case "armv6l", "armv7l", "armv8l":
		arch = "arm"
	case "loongarch64":
		arch = "loong64"
	}
	if found, ok := b[arch]; ok {
		return found()
	}
	have := strings.Join(slices.Sorted(maps.Keys(b)), " and ")
	if have == "" {
		have = runtime.GOOS
	}
	if arch != "amd64" && arch != "arm64" {
		return program{}, fmt.Errorf("its architecture is %s, and this lull is for %s; Lull is released only for amd64 and arm64, so install a 64-bit system there", machine, have)
	}
	return program{}, fmt.Errorf("its architecture is %s, and this lull is for %s; add --binary FILE, with bin/lull from the release's linux_%[1]s tarball", arch, have)
}
