package spec

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec/environ"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const defaultTTL = 2 * time.Minute

// Request checks a job, and describes it as it would run here and now.
func (j *Job) Request() (*pb.Request, error) {
	if err := j.check(); err != nil {
		return nil, err
	}
	return j.request(j.argv())
}

func (j *Job) argv() []string {
	switch {
	case j.Shell != nil:
		return append([]string{"/bin/sh", "-c", *j.Shell}, j.Command...)
	case j.Reservation != nil && j.Reservation.For != "":
		return []string{"@" + strings.TrimPrefix(j.Reservation.For, "@")}
	}
	return j.Command
}

func (j *Job) request(argv []string) (*pb.Request, error) {
	dir, err := filepath.Abs(j.Dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir) // $PWD may go through links
	}
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w; cd to one that exists", err)
	}
	home := *cmp.Or(j.HomeDir, new(os.Getenv("HOME")))
	if !filepath.IsAbs(home) {
		home = "/home/lull"
	}
	inherited := j.Environ
	if inherited == nil {
		inherited = os.Environ()
	}
	checkpoint, in, out := j.paths(dir)
	job := model.Job{
		ID: cmp.Or(j.ID, NewID()), Needs: j.Needs, Gang: j.gang(), Service: j.Service, Limit: j.limit(),
		Command: model.Command{
			Argv: argv, Env: environ.For(inherited, j.Env, dir), Time: j.Time, Ports: j.Ports, Checkpoint: checkpoint, Array: j.Array, Listed: j.Items.Count > 0,
		},
	}
	if err := checkAsNode(&job); err != nil {
		return nil, err
	}
	r := &pb.Request{
		Id: string(job.ID), Command: wire.FromCommand(&job.Command), Needs: wire.FromNeeds(&job.Needs), Priority: j.Priority,
		Shell: j.Shell != nil && !j.hasItems(), Dir: []byte(dir), Home: []byte(filepath.Clean(home)), Umask: uint32(j.Umask),
		In: wire.Raw(in), Out: wire.Raw(out), Only: j.Only, Mounts: wire.FromMounts(j.Mounts),
		Caches: wire.Raw(j.Caches), HostPaths: wire.Raw(j.HostPaths), Offline: j.Offline, Verbose: j.Verbose,
		System: j.System, Live: j.Live,
		Steering: wire.FromSteering(&j.Steering), Class: j.Class, Facts: j.Facts, Gang: wire.FromGang(&job.Gang), Service: wire.FromService(&j.Service),
	}
	if j.Product != nil {
		r.Product = &pb.Product{Path: []byte(j.Product.Path), Keep: []byte(j.Product.Keep)}
	}
	if err := j.attachImage(r); err != nil {
		return nil, err
	}
	if len(argv) == 0 {
		return r, nil
	}
	return r, resolveBuild(r, argv[0])
}

// paths makes the checkpoint's path absolute, and returns what is shipped and brought back beside dir.
func (j *Job) paths(dir string) (k model.Checkpointing, in, out []string) {
	k, in, out = j.Checkpoint, j.In, slices.Concat(j.Out, j.Append)
	if !k.Enabled() {
		return k, in, out
	}
	k.Path = absolute(dir, k.Path)
	if !model.Within(k.Path, dir) {
		shared := k.Path
		for strings.Contains(shared, model.Placeholder) {
			shared = filepath.Dir(shared)
		}
		out = append(out, shared)
	}
	if info, err := os.Stat(k.Path); err == nil && info.IsDir() && j.Service.Enabled() { // the state that it starts from
		in = append(slices.Clip(in), k.Path)
	}
	return k, in, out
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func (j *Job) gang() model.Gang {
	g := model.Gang{Ranks: j.TasksPerNode, MPI: j.MPI}
	switch r := j.Reservation; {
	case r != nil:
		g.Vacant, g.Power, g.TTL = true, r.Power, cmp.Or(r.TTL, defaultTTL)
		g.Least, g.Most = 1, cmp.Or(j.Nodes, model.MaxHosts)
	case j.Granted.Enabled():
		g = j.Granted
		g.MPI = j.MPI
	case j.Elastic.Max > 0:
		g.Elastic, g.Least, g.Most, g.Speedup = true, j.Elastic.Min, j.Elastic.Max, j.Elastic.Speedup
	case j.Nodes > 0 || j.TasksPerNode > 0 || j.MPI != "":
		g.Least, g.Most = max(j.Nodes, 1), max(j.Nodes, 1)
	}
	return g
}
