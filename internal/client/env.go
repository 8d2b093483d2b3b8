package client

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/spec/environ"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// WithheldNotice is the line that lists the variables that were kept from a job as secrets.
func WithheldNotice(names []string) string {
	return "withheld as possible secrets: " + strings.Join(names, ", ") + "; --env NAME sends one"
}

// noteWithheld lists all that a request lacks, if it has -v.
func noteWithheld(r *pb.Request, notice func(line string)) {
	if !r.GetVerbose() {
		return
	}
	secrets, login := withheld(r)
	if len(secrets) > 0 {
		notice(WithheldNotice(secrets))
	}
	if len(login) > 0 {
		notice("withheld as part of this login: " + strings.Join(login, ", "))
	}
}

// noteFailure lists the secrets that a task lacked, if it failed. Being interrupted, or losing its reader, is no failure.
func noteFailure(r *pb.Request, code int, notice func(line string)) {
	if code == 0 || code == 128+int(unix.SIGINT) || code == 128+int(unix.SIGPIPE) || r.GetVerbose() || r.GetInside() != nil {
		return
	}
	if secrets, _ := withheld(r); len(secrets) > 0 {
		notice(WithheldNotice(secrets))
	}
}

// withheld returns the names of this process's variables that a request was not given.
func withheld(r *pb.Request) (secrets, login []string) {
	return environ.Withheld(os.Environ(), wire.Strings(r.GetCommand().GetEnv()))
}
