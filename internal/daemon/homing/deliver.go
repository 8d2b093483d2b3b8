package homing

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/daemon/local"
	"github.com/lullpool/lull/internal/files"
)

func (s *Service) deliver(user local.User, run *session, outcome *model.Outcome) error {
	if run.snapshot.Product.Path != "" {
		return s.keepProduct(user, run, outcome)
	}
	ws := run.job.Workspace
	tag, where := string(run.job.ID), ""
	if run.job.Tasks > 1 {
		tag, where = fmt.Sprint(tag, "-", outcome.Task), s.hostOf(run, outcome.Task)+": "
	}
	var report files.Report
	changes, err := s.Cache.Manifest(outcome.Changes)
	if err != nil {
		err = files.Refused(err)
	} else if len(changes.Entries) > 0 {
		report, err = files.Deliver(files.Delivery{
			Actor: user.Actor, Workspace: ws, Private: s.Private, Base: files.Lookup(run.snapshot.Manifest),
			Changes: changes, From: s.Cache, Tag: tag, Since: run.snapshot.Since,
		})
	}
	if err != nil {
		return fmt.Errorf("the task ended with code %d on %s, but Lull %w", outcome.Code, s.hostOf(run, outcome.Task), err)
	}
	for _, conflict := range report.Conflicts {
		run.client.Notice("%s", conflict)
	}
	if len(outcome.Stray) > 0 {
		run.client.Notice("%s", StrayNotice(outcome.Stray))
	}
	if run.verbose {
		run.client.Notice("%s%s with code %d after %v, using %v of CPU and %s of memory; %s of files sent, %s brought back, %d removed",
			where, outcome.Ending, outcome.Code, outcome.Ran.Round(time.Millisecond), outcome.CPU.Round(time.Millisecond), outcome.PeakMemory,
			model.Bytes(run.sent.Load()), model.Count(report.Written, "file"), report.Removed)
	}
	return nil
}

// StrayNotice tells of writes that didn't come back, and how to keep them.
func StrayNotice(stray []string) string {
	const held = "what the task deleted was left in place, as its data may be in %s, which %s; add --out %[1]s and run it again, or delete by hand"
	var parts, paths []string
	var told string
	for _, entry := range stray {
		if path, ok := strings.CutPrefix(entry, model.StrayHeld); ok {
			parts, told = append(parts, fmt.Sprintf(held, path, "is outside its working directory and was not kept")), path
		} else if path, ok := strings.CutPrefix(entry, model.StrayHeldIgnored); ok {
			parts = append(parts, fmt.Sprintf(held, path, "was not kept since .lullignore (or its default, .git and .env) lists it"))
		} else if path, ok := strings.CutPrefix(entry, model.StrayRepository); ok {
			parts = append(parts, fmt.Sprintf("the task made %s, which is ignored and so was not kept; add the line !.git to .lullignore", path))
		} else if entry != told {
			paths = append(paths, entry)
		}
	}
	if len(paths) > 0 {
		parts = append(parts, outsideNotice(paths))
	}
	return strings.Join(parts, "; also, ")
}

func outsideNotice(paths []string) string {
	const shown = 3
	list := strings.Join(paths[:min(len(paths), shown)], ", ")
	out := paths[0]
	for _, path := range paths {
		for !model.Within(path, out) && filepath.Dir(out) != "/" && filepath.IsAbs(out) {
			out = filepath.Dir(out)
		}
	}
	if len(paths) > shown {
		list += " and more"
	}
	return fmt.Sprintf("the task wrote %s outside its working directory, and that was not kept; add --out %s", list, out)
}
