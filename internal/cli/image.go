package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/attach/translate"
	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/image"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/wire"
)

// puller holds a job's image until this process ends. A stored job outlasts that, so it is noted too.
func puller(stored bool) spec.Puller {
	return func(name, platform string, job model.JobID) (spec.Image, error) {
		if !stored {
			job = ""
		}
		m, err := takeImage(image.Want{Name: name, Platform: platform}, false, string(job))
		if err != nil {
			return spec.Image{}, pullError{err}
		}
		return spec.Image{ID: m.ID, Platform: m.Platform, Root: m.Root, Env: m.Env}, nil
	}
}

// pullError is no mistake in a job file, though it comes up while one is read.
type pullError struct{ error }

func (e pullError) Unwrap() error { return e.error }

// takeImage pulls an image if the user lacks it, or again is set. job may be empty.
func takeImage(want image.Want, again bool, job string) (*image.Image, error) {
	store, err := image.Open()
	if err != nil {
		return nil, err
	}
	m, err := store.Find(want)
	if err == nil && (m == nil || again) {
		m, err = pullImage(store, want, again)
	}
	if err == nil {
		_, err = store.Hold(m)
	}
	if err == nil && job != "" {
		err = store.NoteJob(m, job)
	}
	return m, err
}

// pullImage shows progress, and catches signals so that half an image isn't left on the disk.
func pullImage(store *image.Store, want image.Want, again bool) (*image.Image, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal doesn't wait
	defer showImageProgress(store)()
	pull := store.Ensure
	if again {
		pull = store.Pull
	}
	m, err := pull(ctx, want)
	if ctx.Err() != nil {
		return nil, exit(128 + int(syscall.SIGINT))
	}
	return m, err
}

func showImageProgress(store *image.Store) (done func()) {
	show, done := Progress()
	store.Progress = func(doing string, done, total int64) {
		if total > 0 {
			doing += fmt.Sprintf(" %s %s of %s", translate.Bar(done, total), model.Bytes(done), model.Bytes(total))
		}
		show(doing)
	}
	return done
}

func imageCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "image", Short: "Update, list and remove the images that --image has pulled", Args: cobra.NoArgs,
		Example: `  lull image pull python:3.13
  lull image ls
  lull image rm python:3.13`,
		RunE: func(*cobra.Command, []string) error { return usage("give one of pull, ls and rm") },
	}
	command.AddCommand(imagePullCommand(), imageListCommand(), imageRemoveCommand())
	return command
}

func imagePullCommand() *cobra.Command {
	var (
		want              image.Want
		job               string
		ifMissing, asJSON bool
	)
	command := &cobra.Command{
		Use: "pull REF|FILE.tar", Short: "Get an image's latest version, and print its ID", Args: cobra.ExactArgs(1),
		Long: `Get an image's latest version, and print its ID.

Later jobs get that version. Those that were submitted keep theirs, which stays
on the disk until lull image rm.`,
		Example: `  lull image pull python:3.13
  lull image pull --platform linux/amd64 python:3.13`,
		RunE: func(_ *cobra.Command, args []string) error {
			want.Name = args[0]
			m, err := takeImage(want, !ifMissing, job)
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(m)
			}
			fmt.Println(m.ShortID())
			return nil
		},
	}
	f := command.Flags()
	flagOf(f, &want.Prefer, func(text string) (string, error) {
		if !spec.IsPlatform(text) || !strings.HasPrefix(text, "linux/") {
			return "", errors.New("write it as linux/amd64 or linux/arm64")
		}
		return text, nil
	}, "platform", "OS/ARCH", "make the name stand for this platform's version (default this machine's architecture)")
	f.BoolVar(&ifMissing, "if-missing", false, "keep the version that you have, if any")
	f.BoolVar(&asJSON, "json", false, "print JSON")
	flagOf(f, &job, func(text string) (string, error) {
		if strings.Contains(text, "/") {
			return "", errors.New("give a job's ID")
		}
		return text, nil
	}, "for-job", "JOB", "note that this job is given the image, as the Go API does")
	f.Lookup("for-job").Hidden = true
	return command
}

func imageListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List your images", Args: cobra.NoArgs,
		Example: "  lull image ls",
		RunE: func(*cobra.Command, []string) error {
			store, err := image.Open()
			if err != nil {
				return err
			}
			all, err := store.List()
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(all)
			}
			return printTable("ID\tNAME\tPLATFORM\tSIZE\tPULLED", all, func(m *image.Image) []string {
				names := cmp.Or(wire.Text(strings.Join(m.Names, ", ")), "-")
				return []string{m.ShortID(), names, wire.Text(m.Platform), model.Bytes(m.Size).String(), m.Pulled.Local().Format("Jan _2 15:04")}
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func imageRemoveCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use: "rm REF|FILE.tar|ID...", Aliases: []string{"remove"}, Short: "Free the disk of images that no job uses", Args: cobra.MinimumNArgs(1),
		Example: "  lull image rm python:3.13 4f2a9c1e",
		RunE: func(command *cobra.Command, args []string) error {
			store, err := image.Open()
			if err != nil {
				return err
			}
			var failed error
			for _, word := range args {
				if err := removeImage(command, store, word, force); err != nil {
					notice("%s", err)
					failed = exit(codeFailure)
				}
			}
			return failed
		},
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "remove it even if jobs use it; their tasks then fail")
	return command
}

func removeImage(command *cobra.Command, store *image.Store, word string, force bool) error {
	defer showImageProgress(store)()
	images, err := store.Named(word)
	for _, m := range images {
		if jobs := store.Jobs(m); len(jobs) > 0 && !force {
			err = connected(briefly, checkEnded)(command, jobs)
		}
		if err == nil {
			err = store.Remove(command.Context(), m, force)
		}
		if err != nil {
			return fmt.Errorf("the image %s stays: %w; try again later, or give --force", word, client.Explain(err))
		}
	}
	return err
}

// checkEnded fails unless each of the jobs has ended, or is gone.
func checkEnded(ctx context.Context, c *client.Client, jobs []string) error {
	for _, id := range jobs {
		s, err := c.Jobs().Status(ctx, jobRef(id))
		switch {
		case status.Code(err) == codes.NotFound:
		case err != nil:
			return fmt.Errorf("job %s may still use it (%w)", id, client.Explain(err))
		case s.GetEnded() != 0:
		case s.GetService():
			return fmt.Errorf("the service %s uses it", wire.Text(s.GetName()))
		default:
			return fmt.Errorf("job %s uses it", id)
		}
	}
	return nil
}
