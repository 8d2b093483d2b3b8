// Package enroll is the side of `lull add` that runs at the user's machine: it reaches hosts with the
// user's own ssh, brings each the binary, and has that install itself. Package install is the other side.
//
// A host takes one ssh session, so it asks for a password at most once. The session's command is fixed,
// and all else goes over its input, in turn:
//
//	bootstrap.sh    to the host's sh, once that has named its architecture
//	the binary      if the host lacks it
//	sudo's password if that is asked for
//	an Order        to the installer
//	an Invitation   if the host is not a member; it admits one node, and is withdrawn afterwards
//
// The host answers with Events, among whatever its login prints. Closing the input calls the work off.
package enroll

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lullpool/lull/internal/enroll/install"
)

// InvitationLife is how long an invitation stays open if this process dies before it can withdraw it.
// It has to outlast the drain of a private node, which comes before that node's join.
func InvitationLife(drain time.Duration) time.Duration { return drain + 5*time.Minute }

// Plan is what to do to each host.
type Plan struct {
	Order    install.Order
	Binaries Binaries
	SSH      []string // options for ssh
	Sudo     bool
	Parallel int
	// Invite returns a token for one host, and a way to withdraw it.
	Invite func(context.Context) (token string, withdraw func() error, err error)
	// Terminal is nil if nobody can be asked.
	Terminal *Terminal
	// Say and Done are told of each host's notices, and of its end. Calls for several hosts may overlap.
	Say  func(host, line string)
	Done func(Report)
}

// Report says how a host stands.
type Report struct {
	Host string `json:"host"`
	install.Report
}

// Add carries out the plan on the hosts, and reports on them in their order. When ctx ends,
// those that are under way are put back as they were.
func (p *Plan) Add(ctx context.Context, hosts []string) []Report {
	reports := make([]Report, len(hosts))
	var group errgroup.Group
	group.SetLimit(p.Parallel)
	for at, host := range hosts {
		group.Go(func() error {
			report, err := (&session{Plan: p, host: host}).run(ctx)
			if err != nil {
				report = install.Report{Result: install.Failed, Error: err.Error()}
			}
			reports[at] = Report{host, report}
			p.Done(reports[at])
			return nil
		})
	}
	_ = group.Wait() // failures are in the reports
	return reports
}
