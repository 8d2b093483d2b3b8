// Command man writes a man page for each of lull's commands: man VERSION DIR.
package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/cli"
	"github.com/lullpool/lull/internal/simcli"
)

// overview is what lull(1) says besides its list of commands.
const overview = `
# ENVIRONMENT
**LULL_DIR**
: The node's state directory. Without it, that is /var/lib/lull if the system's node is there, and else $XDG_STATE_HOME/lull or ~/.local/state/lull.

**LULL_JOIN**
: An invitation, or a file that holds one, for **lull up**.

# FILES
**config.toml**
: The node's settings, in its state directory. It is read when it changes.

**/etc/default/lull**
: How long an upgrade of the package waits for running tasks.

**/usr/share/doc/lull**
: The manual. From a tarball, it is under /usr/local.

# EXIT STATUS
A command that runs a task exits with the task's code, or with 125 if Lull itself failed.
The others exit with 0 for success, 1 for failure and 2 for a mistake in how they were called.
`

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: man VERSION DIR")
	}
	if err := write(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func write(version, dir string) error {
	root := cli.Root(nil, simcli.Command)
	root.InitDefaultVersionFlag()
	root.DisableAutoGenTag = true
	adapt(root)
	root.Long += overview
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return doc.GenManTree(root, &doc.GenManHeader{Source: "Lull " + version, Manual: "Lull Manual"}, dir)
}

// adapt rewrites help, which is plain text, as the Markdown that cobra/doc takes it for.
func adapt(c *cobra.Command) {
	c.InitDefaultHelpFlag()
	long := c.Long
	if long == "" {
		long = c.Short + "."
	}
	c.Long = paragraphs(long) + options(c.LocalFlags()) + subcommands(c)
	c.Short, c.Use = escape(c.Short), escape(c.Use)
	for _, sub := range c.Commands() {
		adapt(sub)
	}
}

// paragraphs keeps the lines of those that are indented, as tables and examples are.
func paragraphs(text string) (markdown string) {
	for paragraph := range strings.SplitSeq(strings.Trim(text, "\n"), "\n\n") {
		if indented.MatchString(paragraph) {
			markdown += "```\n" + paragraph + "\n```\n\n"
		} else {
			markdown += escape(paragraph) + "\n\n"
		}
	}
	return markdown
}

// options lists flags with the names of their values, and hides them from
// cobra/doc, which would write --cpus="" for --cpus N.
func options(flags *pflag.FlagSet) string {
	markdown := "# OPTIONS\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		f.Hidden = true
		if f.Shorthand != "" {
			markdown += "**-" + f.Shorthand + "**, "
		}
		markdown += "**--" + f.Name + "**"
		switch value, _ := pflag.UnquoteUsage(f); {
		case value != "" && f.NoOptDefVal != "":
			markdown += `\[=*` + escape(value) + `*\]`
		case value != "":
			markdown += " *" + escape(value) + "*"
		}
		markdown += "\n: " + escape(f.Usage) + "\n\n"
	})
	return markdown
}

func subcommands(c *cobra.Command) (markdown string) {
	for _, sub := range c.Commands() {
		if sub.IsAvailableCommand() {
			markdown += fmt.Sprintf("**%s**\n: %s\n\n", sub.CommandPath(), escape(sub.Short))
		}
	}
	if markdown == "" {
		return ""
	}
	return "# COMMANDS\n" + markdown
}

var (
	indented = regexp.MustCompile(`(?m)^[ \t]`)
	markup   = regexp.MustCompile(`[\\*_\[\]<>#~&|]`)
)

func escape(text string) string { return markup.ReplaceAllString(text, `\$0`) }
