package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

func fetchCommand() *cobra.Command {
	var outs []string
	var to string
	cmd := &cobra.Command{
		Use: "fetch JOB", Short: "Bring a job's outputs so far: those that are missing, held writes, or a copy of all", Args: cobra.ExactArgs(1),
		Example: `  lull fetch nightly                    # outputs that are not here yet, or any more
  lull fetch nightly --out ../results   # writes outside the working directory
  lull fetch nightly --to copy          # everything, on any of your nodes`,
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, args []string) error {
			request, err := fetchRequest(args[0], outs, to)
			if err != nil {
				return err
			}
			fetched, err := c.Work.Fetch(ctx, request)
			if err != nil {
				return err
			}
			return reportFetched(request, fetched)
		}),
	}
	cmd.Flags().StringArrayVar(&outs, "out", nil, "deliver the held writes at and below `PATH` (repeatable)")
	cmd.Flags().StringVar(&to, "to", "", "put all the outputs so far under `DIR`, with what running tasks have written")
	cmd.MarkFlagsMutuallyExclusive("out", "to")
	return cmd
}

func fetchRequest(job string, outs []string, to string) (*pb.FetchRequest, error) {
	request := &pb.FetchRequest{Job: jobRef(job)}
	for _, out := range outs {
		path, real, err := locate(out)
		if err != nil {
			return nil, fmt.Errorf("--out %s: %w", out, err)
		}
		request.Out = append(request.Out, &pb.FetchPath{Path: []byte(path), Real: []byte(real)})
	}
	if to != "" {
		_, real, err := locate(to)
		if err != nil {
			return nil, fmt.Errorf("--to %s: %w", to, err)
		}
		if info, err := os.Stat(real); err == nil && !info.IsDir() {
			return nil, fmt.Errorf("--to %s: it is a file; name a directory, which need not exist", to)
		}
		request.To = []byte(real)
	}
	return request, nil
}

// locate returns a path as a task would have written it, from the real working
// directory, and where it leads here. It need not exist.
func locate(typed string) (path, real string, err error) {
	path = filepath.Clean(typed)
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err == nil {
			dir, err = filepath.EvalSymlinks(dir)
		}
		if err != nil {
			return "", "", err
		}
		path = filepath.Join(dir, path)
	}
	for dir, rest := path, ""; ; dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
		real, err := filepath.EvalSymlinks(dir)
		if !errors.Is(err, fs.ErrNotExist) {
			return path, filepath.Join(real, rest), err
		}
	}
}

func reportFetched(request *pb.FetchRequest, fetched *pb.Fetched) error {
	j := describe.JobOf(fetched.GetStatus())
	for _, note := range fetched.GetNotes() {
		notice("%s", note)
	}
	written := model.Count(int(fetched.GetWritten()), "file")
	if len(request.GetTo()) > 0 {
		notice("wrote %s under %s; the job's tasks: %s", written, request.GetTo(), j.Tally())
		return nil
	}
	for _, note := range j.Notes {
		notice("job %s, %s", j.ID, note)
	}
	switch {
	case len(request.GetOut()) > 0:
		notice("wrote %s", written)
		return nil
	case j.Trouble != "":
		return fmt.Errorf("job %s: %s", j.ID, j.Trouble)
	case fetched.GetWritten() > 0:
		notice("restored %s that had been delivered and were missing", written)
	}
	if len(j.HeldWrites) > 0 {
		return exit(codeFailure)
	}
	notice("all outputs so far are in %s; the job's tasks: %s", j.Dir, j.Tally())
	return nil
}
