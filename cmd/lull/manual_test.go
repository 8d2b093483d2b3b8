package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func manual(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("../../docs/*.md")
	reference, _ := filepath.Glob("../../docs/reference/*.md")
	pages := map[string]string{}
	for _, path := range append(append(paths, reference...), "../../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

func TestCommandsInTheManual(t *testing.T) {
	mentions, optional := regexp.MustCompile("`((?:sudo )?lull [^`]*)`"), strings.NewReplacer("[", "", "]", "", `\|`, "|")
	checked := 0
	for path, text := range manual(t) {
		check := func(line string, mention bool) {
			all, _ := calls(line) // a block may hold output, or another language
			for _, args := range all {
				checked++
				if _, err := accepts(args, mention); err != nil {
					t.Errorf("%s: %s: %v", filepath.Base(path), strings.TrimSpace(line), err)
				}
			}
		}
		for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
			if synopsis := regexp.MustCompile(` \[(-|[A-Z])`).MatchString(line); strings.HasPrefix(line, "    ") && synopsis {
				check(optional.Replace(line), true)
			} else if strings.HasPrefix(line, "    ") {
				check(line, false)
			}
			for _, m := range mentions.FindAllStringSubmatch(line, -1) {
				check(optional.Replace(m[1]), true)
			}
		}
	}
	if checked < 200 {
		t.Errorf("only %d commands were found", checked)
	}
	for _, wrong := range []string{"lull sumbit", "lull run --cpu 2 true", "lull submit --time soon true", "lull service list-all", "lull status"} {
		if all, _ := calls(wrong); len(all) != 1 {
			t.Errorf("%s: found %d calls", wrong, len(all))
		} else if _, err := accepts(all[0], false); err == nil {
			t.Errorf("%s passes", wrong)
		}
	}
}

func TestLinksInTheManual(t *testing.T) {
	pages := manual(t)
	anchors := func(text string) (all []string) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
			all = append(all, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
		}
		return all
	}
	for path, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.Contains(anchors(pages[target]), link[2]) {
				t.Errorf("%s: the link %s leads nowhere", filepath.Base(path), link[0][1:])
			}
		}
		if name := strings.TrimPrefix(path, "../../"); name != "README.md" && !strings.Contains(pages["../../README.md"], "("+name+")") {
			t.Errorf("the README doesn't list %s", name)
		}
	}
}

func TestArchitectureNamesEveryPackage(t *testing.T) {
	page := manual(t)["../../docs/architecture.md"]
	err := fs.WalkDir(os.DirFS("../../internal"), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, ".pb.go") && !strings.Contains(page, "`"+filepath.Dir(path)+"`") {
			return fmt.Errorf("it doesn't name %s", filepath.Dir(path))
		}
		return err
	})
	for _, file := range regexp.MustCompile("`([\\w/]+\\.go)`").FindAllStringSubmatch(page, -1) {
		_, missing := os.Stat("../../internal/" + file[1])
		err = errors.Join(err, missing)
	}
	if err != nil {
		t.Error(err)
	}
}
