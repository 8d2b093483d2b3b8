package starter

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A checkpoint is the directory $LULL_CHECKPOINT, with the progress and the files that were saved from the scratch directory.

// errSaved says that the job has exited to take a checkpoint, and that this is ready.
var errSaved = errors.New("the job has saved its state")

// progress is how far a task has come.
type progress struct {
	retry, rerun int
	resumed      bool // this attempt goes on from a checkpoint
}

func savedFiles() string    { return filepath.Join(os.Getenv("LULL_CHECKPOINT"), "files") }
func savedProgress() string { return filepath.Join(os.Getenv("LULL_CHECKPOINT"), "condor-progress") }

func (p *progress) restore() {
	if os.Getenv("LULL_CHECKPOINT") != "" {
		data, _ := os.ReadFile(savedProgress()) // without it, the task begins
		_, err := fmt.Sscan(string(data), &p.retry, &p.rerun)
		p.resumed = err == nil
	}
}

// save takes a checkpoint, and returns errSaved.
func (s *starter) save(scratch string, before stamps) (err error) {
	names := s.CheckpointFiles
	if names == nil && s.Scratch {
		if names, err = s.outputs(scratch, before); err != nil {
			return err
		}
	}
	if err := errors.Join(s.dropCheckpoint(), os.MkdirAll(savedFiles(), 0o777)); err != nil {
		return err
	}
	for _, name := range names {
		err := copyPath(filepath.Join(scratch, name), filepath.Join(savedFiles(), name))
		if err != nil && (s.CheckpointFiles != nil || !errors.Is(err, os.ErrNotExist)) { // an output may be yet to come
			return fmt.Errorf("transfer_checkpoint_files: %w", err)
		}
	}
	if err := os.WriteFile(savedProgress(), fmt.Appendln(nil, s.retry, s.rerun), 0o666); err != nil {
		return err
	}
	return errSaved
}

func (s *starter) dropCheckpoint() error {
	if !s.Checkpoints {
		return nil
	}
	return os.RemoveAll(os.Getenv("LULL_CHECKPOINT"))
}
