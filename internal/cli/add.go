package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/enroll"
	"github.com/lullpool/lull/internal/enroll/install"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/pb"
)

// addsAtOnce is how many hosts are worked on at a time, unless the user says otherwise.
// A jump host's sshd refuses some logins when more than ten are under way.
const addsAtOnce = 10

type addFlags struct {
	plan     enroll.Plan
	invite   pb.InviteRequest
	join     string
	binaries []string
	asJSON   bool
}

func addCommand() *cobra.Command {
	a := addFlags{plan: enroll.Plan{Parallel: addsAtOnce, Order: install.Order{Drain: restartDrain}}}
	command := &cobra.Command{
		Use: "add [USER@]HOST...", Short: "Install, start and join machines over ssh, or upgrade them", Args: cobra.MinimumNArgs(1),
		Long: `Install, start and join machines over ssh, or upgrade them.

Each host gets this binary, joins this node's pool, and starts again at boot.
One that is a member already is drained and upgraded, and takes any new flags.
A host that fails is left as it was.

The node is the user's own there. With --sudo, or as root, it serves all users.
As with lull invite, a host is someone else's unless you give --mine.`,
		Example: `  lull add --mine bob cy
  lull add --sudo --owner lab --lend idle admin@pc{01..30}
  sudo lull invite --uses 2 | lull add --join - bob cy`,
		RunE: a.run, ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := command.Flags()
	f.SortFlags = false
	ownerFlags(f, &a.invite)
	flagOf(f, &a.join, nonEmpty, "join", "TOKEN|FILE", "use this invitation, and not this node's; - reads stdin")
	f.BoolVar(&a.plan.Sudo, "sudo", false, "use sudo, to make it the node of all the host's users")
	f.BoolVar(&a.plan.Order.System, "system", false, "fail on a host where it can't be that")
	a.upFlags(f, "name", "listen", "cpus", "memory", "lend", "label")
	flagOf(f, &a.plan.Order.Drain, positiveDuration, "timeout", "DURATION", "call off an upgrade if tasks still run after this long (default "+model.Brief(restartDrain)+")")
	f.BoolVar(&a.plan.Order.Evict, "evict", false, "evict those tasks instead")
	f.BoolVar(&a.plan.Order.Downgrade, "downgrade", false, "replace a newer version too")
	listOf(f, &a.binaries, nonEmpty, "binary", "FILE", "a lull for hosts of another architecture")
	flagOf(f, &a.plan.Parallel, between(1, 256), "parallel", "N", fmt.Sprintf("how many hosts at a time (default %d)", addsAtOnce))
	a.sshFlag(f, "ssh-config", "F", "FILE", "ssh's configuration file", nonEmpty)
	a.sshFlag(f, "identity", "i", "FILE", "the key to log in with", nonEmpty)
	a.sshFlag(f, "jump", "J", "HOST", "log in through this host", nonEmpty)
	a.sshFlag(f, "ssh-option", "o", "NAME=VALUE", "any other option of ssh's", nonEmpty)
	a.sshFlag(f, "port", "p", "PORT", "the port of the hosts' sshd", func(text string) (string, error) {
		port, err := between(1, 65535)(text)
		return strconv.Itoa(port), err
	})
	f.BoolVar(&a.asJSON, "json", false, "print JSON")
	return command
}

// upFlags takes flags of `lull up`, has them checked as it would, and keeps them for the hosts.
func (a *addFlags) upFlags(f *pflag.FlagSet, names ...string) {
	up := upCommand(nil).Flags()
	for _, name := range names {
		flag := up.Lookup(name)
		f.Var(parsed{flag.Value.Type(), func(text string) error {
			a.plan.Order.Up = append(a.plan.Order.Up, "--"+name+"="+text)
			return flag.Value.Set(text)
		}}, name, flag.Usage)
	}
}

// sshFlag takes the flag that ssh knows by that letter.
func (a *addFlags) sshFlag(f *pflag.FlagSet, name, letter, kind, help string, parse func(string) (string, error)) {
	f.VarP(parsed{kind, func(text string) error {
		value, err := parse(text)
		a.plan.SSH = append(a.plan.SSH, "-"+letter, value)
		return err
	}}, name, letter, help)
}

func (a *addFlags) run(command *cobra.Command, names []string) error {
	hosts, err := enroll.Hosts(names)
	if err != nil {
		return usageError{err}
	}
	given := command.Flags().Changed
	if given("name") && len(hosts) > 1 {
		return usage("--name is for one host, since no two nodes may share a name")
	}
	if given("join") && slices.ContainsFunc([]string{"mine", "owner", "group", "cluster"}, given) {
		return usage("the invitation of --join settles the owner, the groups and the cluster; give those flags to `lull invite`")
	}
	if err := checkOwner(&a.invite); err != nil {
		return err
	}
	if a.plan.Binaries, err = enroll.OpenBinaries(a.binaries); err != nil {
		return err
	}
	a.plan.Order.Machine = install.ThisMachine()
	if given("join") {
		if err := a.useToken(); err != nil {
			return err
		}
		return a.add(command.Context(), hosts)
	}
	return connected(client.Dial, func(ctx context.Context, c *client.Client, _ []string) error {
		if err := a.useNode(ctx, c); err != nil {
			return err
		}
		return a.add(ctx, hosts)
	})(command, nil)
}

// useToken gives every host the user's own invitation, which is not this command's to withdraw.
func (a *addFlags) useToken() error {
	text, err := readToken(a.join)
	if err != nil {
		return err
	}
	token, err := trust.ParseToken(text)
	a.plan.Order.Pool = token.Pool
	a.plan.Invite = func(context.Context) (string, func() error, error) {
		return text, func() error { return nil }, nil
	}
	return err
}

// useNode has this machine's node invite each host that needs it. So any member can upgrade others.
func (a *addFlags) useNode(ctx context.Context, c *client.Client) error {
	list, err := c.Nodes(ctx, &pb.Empty{})
	if err != nil {
		return err
	}
	if a.plan.Order.Pool = list.GetPool(); list.GetPool() == "" {
		return errors.New("this machine's node is of an older version; upgrade it first, with `lull restart`")
	}
	a.invite.Ttl = int64(enroll.InvitationLife(a.plan.Order.Drain))
	a.plan.Invite = func(ctx context.Context) (string, func() error, error) {
		token, err := c.Invite(ctx, &a.invite)
		if err != nil && strings.Contains(err.Error(), "use sudo") { // under sudo, ssh would lack the user's keys
			return "", nil, errors.New("only the owner of this machine's node can invite it; run `sudo lull invite --uses N | lull add --join - HOST...`")
		} else if err != nil {
			return "", nil, fmt.Errorf("this machine can't invite it: %w", client.Explain(err))
		}
		return string(token.GetText()), func() error {
			_, err := c.Withdraw(ctx, token)
			return client.Explain(err)
		}, nil
	}
	return nil
}

func (a *addFlags) add(ctx context.Context, hosts []string) (err error) {
	screen := &addScreen{hosts: len(hosts)}
	screen.progress()
	ctx, stopSignals := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stopSignals()
	if a.plan.Terminal, err = enroll.OpenTerminal(ctx, screen); err != nil {
		return err
	}
	calm := context.AfterFunc(ctx, func() {
		screen.say("", "interrupted; the hosts that are under way are being put back as they were")
		stopSignals() // they do that by themselves, so a second Ctrl-C may end this
	})
	a.plan.Say, a.plan.Done = screen.say, screen.done
	reports := a.plan.Add(ctx, hosts)
	calm()
	stopSignals()
	a.plan.Terminal.Close()
	screen.Lock() // for good: nothing more is to be shown

	if a.asJSON {
		err = printJSON(reports)
	} else {
		err = printTable("HOST\tRESULT\tNODE\tOWNER\tVERSION\tAT BOOT", reports, func(r enroll.Report) []string {
			return []string{r.Host, string(r.Result), cmp.Or(r.Node, "-"), cmp.Or(r.Owner, "-"), cmp.Or(r.Version, "-"), cmp.Or(r.Boot, "-")}
		})
	}
	if err == nil && slices.ContainsFunc(reports, func(r enroll.Report) bool { return r.Error != "" }) {
		return exit(codeFailure)
	}
	return err
}

// addScreen keeps hosts' notices, the progress line and ssh's questions from running into each other.
type addScreen struct {
	mu              sync.Mutex
	line            statusLine
	hosts, finished int
}

// Lock implements sync.Locker, and clears the progress line.
func (s *addScreen) Lock() {
	s.mu.Lock()
	s.line.Clear()
}

// Unlock implements sync.Locker, and shows the progress line again.
func (s *addScreen) Unlock() {
	s.progress()
	s.mu.Unlock()
}

func (s *addScreen) progress() {
	s.line.Show(fmt.Sprintf("lull: %d of %s done", s.finished, model.Count(s.hosts, "host")))
}

func (s *addScreen) say(host, line string) {
	s.Lock()
	defer s.Unlock()
	if host != "" {
		line = host + ": " + line
	}
	notice("%s", line)
}

func (s *addScreen) done(r enroll.Report) {
	s.Lock()
	defer s.Unlock()
	s.finished++
	if r.Error != "" {
		notice("%s: %s", r.Host, r.Error)
	}
}

// installCommand is what `lull add` runs on each host.
func installCommand() *cobra.Command {
	return &cobra.Command{
		Use: install.Command, Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// A broken connection must not kill it halfway. To ignore the signal would pass that on to the daemon.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return install.Serve(ctx, Version, os.Stdin, os.Stdout)
		},
	}
}
