package origin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/filestest"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func TestAJobGivesAnotherNoMoreThanItHas(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	filestest.Check(t, err)
	dir := home + "/project"
	filestest.Check(t, os.Mkdir(dir, 0o755))
	filestest.Check(t, os.Symlink(home+"/.ssh", dir+"/keys"))
	by := sender{ws: model.Workspace{Dir: dir, Home: home}}
	by.user.UID = uint32(os.Geteuid())
	paths := func(list ...string) [][]byte { return wire.Raw(list) }
	parent := &pb.Request{Dir: []byte(dir), Home: []byte(home), In: paths("../.aws"), Mounts: []*pb.Mount{{Path: []byte("/data")}}}
	for name, c := range map[string]struct {
		r       *pb.Request
		allowed bool
	}{
		"other files":            {&pb.Request{In: paths("../data"), Out: paths("logs/out")}, true},
		"what it was given":      {&pb.Request{In: paths(home + "/.aws"), Mounts: parent.GetMounts()}, true},
		"a secret":               {&pb.Request{In: paths("../.ssh/id_rsa")}, false},
		"one behind a link":      {&pb.Request{In: paths("keys")}, false},
		"one in the project":     {&pb.Request{In: paths(".env")}, false},
		"one of another $HOME":   {&pb.Request{In: paths("../.ssh"), Home: []byte("/nowhere")}, false},
		"a hidden output":        {&pb.Request{Out: paths("../.bashrc")}, false},
		"a hidden directory":     {&pb.Request{Dir: []byte(home + "/.config")}, false},
		"a mount":                {&pb.Request{Mounts: []*pb.Mount{{Path: []byte(home)}}}, false},
		"its mount, for writing": {&pb.Request{Mounts: []*pb.Mount{{Path: []byte("/data"), Writable: true}}}, false},
		"a host's path":          {&pb.Request{HostPaths: paths(home)}, false},
		"an image":               {&pb.Request{Image: &pb.Image{Root: []byte(home)}}, false},
		"a service":              {&pb.Request{Service: &pb.Service{}}, false},
	} {
		if c.r.Command = (&pb.Command{Script: &pb.Script{}}); c.r.GetDir() == nil {
			c.r.Dir = []byte(dir)
		}
		if err := confine(by, parent, &pb.BatchRequest{Request: c.r, Batch: &pb.Batch{}}); (err == nil) != c.allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}
