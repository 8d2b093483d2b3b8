package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/lullpool/lull/internal/cli"
	"github.com/lullpool/lull/internal/simcli"
)

func tree() *cobra.Command { return cli.Root(nil, simcli.Command) }

// calls returns the arguments of each call of lull in a shell line. What the shell would work out is WORD.
func calls(line string) (all [][]string, err error) {
	line = regexp.MustCompile(`^\s*\w*\$ `).ReplaceAllString(line, "")
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return nil, err
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		var words []string
		for _, word := range call.Args {
			text, err := expand.Literal(&expand.Config{
				Env:       expand.FuncEnviron(func(string) string { return "WORD" }),
				ProcSubst: func(*syntax.ProcSubst) (string, error) { return "WORD", nil },
			}, word)
			if err != nil {
				text = "WORD"
			}
			words = append(words, text)
		}
		if len(words) > 0 && words[0] == "sudo" {
			words = words[1:]
		}
		if len(words) > 0 && words[0] == "lull" && !slices.Contains(words, "=") { // that is TOML
			all = append(all, words[1:])
		}
	}
	return all, nil
}

// accepts checks a call as far as that can be done without running it. A mention may lack arguments and values.
func accepts(args []string, mention bool) (*cobra.Command, error) {
	command, rest, err := tree().Find(args)
	if err != nil || command.DisableFlagParsing {
		return command, err
	}
	command.InitDefaultHelpFlag()
	flags := command.Flags()
	flags.AddFlagSet(command.InheritedFlags())
	placeholder := regexp.MustCompile(`\b[A-Z]+\b|\.\.\.|\|`)
	err = flags.ParseAll(rest, func(f *pflag.Flag, value string) error {
		if err := flags.Set(f.Name, value); err != nil && !placeholder.MatchString(value) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	if _, bare := errors.AsType[*pflag.ValueRequiredError](err); mention && bare {
		err = nil
	}
	switch {
	case err != nil:
	case !command.Runnable() && flags.NArg() > 0 && !placeholder.MatchString(flags.Arg(0)):
		err = fmt.Errorf("there is no subcommand %q", flags.Arg(0))
	case !mention:
		err = command.ValidateArgs(flags.Args())
	}
	return command, err
}

func TestEveryHelpHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		shown := false
		for line := range strings.Lines(c.Example) {
			all, err := calls(line)
			for _, args := range all {
				called, wrong := accepts(args, false)
				err, shown = errors.Join(err, wrong), shown || wrong == nil && strings.HasPrefix(called.CommandPath(), c.CommandPath())
			}
			if err != nil {
				t.Errorf("%s: %s: %v", c.CommandPath(), strings.TrimSpace(line), err)
			}
		}
		if !shown {
			t.Errorf("%s has no example of itself", c.CommandPath())
		}
		for _, sub := range c.Commands() {
			if !sub.Hidden {
				visit(sub)
			}
		}
	}
	visit(tree())
}
