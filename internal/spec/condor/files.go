package condor

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/lullpool/lull/internal/text"
)

func (r *reader) exists(path string) bool {
	if !r.found[path] {
		_, err := os.Stat(Join(r.Dir, path))
		r.found[path] = !errors.Is(err, fs.ErrNotExist)
	}
	return r.found[path]
}

// isDir looks at the first paths that it is asked about, as a cluster may name millions.
func (r *reader) isDir(path string) bool {
	if _, known := r.dirs[path]; !known && len(r.dirs) < maxPaths {
		info, err := os.Stat(Join(r.Dir, path))
		r.dirs[path] = err == nil && info.IsDir()
	}
	return r.dirs[path] || strings.HasSuffix(path, "/")
}

func (r *reader) readFile(path string) (string, error) {
	text, err := r.open(Join(r.Dir, path))
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err = cmp.Or(err, r.spend(1000+len(text)/4)); err != nil {
		return "", fmt.Errorf("%.200s: %w", path, err)
	}
	return text, nil
}

// ReadFile returns the text of a file that a submit file or a DAG names.
func ReadFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return checked(text.Read(f, maxFile))
}

func checked(content string, err error) (string, error) {
	if errors.Is(err, text.ErrTooLong) {
		return "", errors.New("it is over 64 MiB, which is the limit")
	} else if strings.Contains(content, "\x00") {
		return "", errors.New("it has a NUL byte, so it is not text; save it as UTF-8")
	}
	return content, err
}

// output runs a command on this machine, with no shell, and returns what it prints.
func (r *reader) output(line string) (string, error) {
	argv, err := splitQuoted(`"` + strings.ReplaceAll(unquoted(line), `"`, `""`) + `"`)
	if err != nil || len(argv) == 0 {
		return "", cmp.Or(err, errors.New("there is no command before the |"))
	}
	if _, err := exec.LookPath(argv[0]); err != nil && !strings.Contains(argv[0], "/") && r.exists(Join(r.dir, argv[0])) {
		argv[0] = "./" + argv[0]
	}
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.Stderr = Join(r.Dir, r.dir), os.Stderr
	printed, err := r.run(command)
	if err = cmp.Or(err, r.spend(10_000+len(printed)/4)); err != nil {
		return "", fmt.Errorf("%.200s: %w", line, err)
	}
	return printed, nil
}

func outputOf(command *exec.Cmd) (string, error) {
	pipe, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return "", err
	}
	printed, err := checked(text.Read(pipe, maxFile))
	if err != nil {
		_ = command.Process.Kill() // it may have ended
	}
	return printed, cmp.Or(err, command.Wait())
}

// Digest stands for some texts.
func Digest(texts ...string) string {
	sum := sha256.New()
	for _, text := range texts {
		sum.Write([]byte(text))
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}
