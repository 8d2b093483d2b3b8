package condor

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func isSpace(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\r' }

func isSeparator(r rune) bool { return r == ',' || isSpace(r) }

func trim(text string) string { return strings.TrimFunc(text, isSpace) }

// firstWord cuts a text after its first word.
func firstWord(text string) (word, rest string) {
	text = trim(text)
	if i := strings.IndexFunc(text, isSpace); i >= 0 {
		return text[:i], trim(text[i:])
	}
	return text, ""
}

// splitArguments reads the value of arguments, which is in the new syntax if it begins with a double quote.
func splitArguments(text string) ([]string, error) {
	if strings.HasPrefix(text, `"`) {
		return splitQuoted(text)
	} else if strings.Contains(strings.ReplaceAll(text, `\"`, ""), `"`) {
		return nil, errors.New(`a double quote inside needs a backslash; for a word with spaces, write "one 'two words'"`)
	}
	return strings.FieldsFunc(strings.ReplaceAll(text, `\"`, `"`), isSpace), nil
}

// splitQuoted reads the new syntax: all is in double quotes, single quotes keep spaces, and a quote stands for itself when doubled.
func splitQuoted(text string) (words []string, err error) {
	inner := unquoted(text)
	if inner == text || strings.Contains(strings.ReplaceAll(inner, `""`, ""), `"`) {
		return nil, errors.New(`what begins with a double quote must end with one, and those inside must be doubled, as in "a ""b"" 'c d'"`)
	}
	inner = strings.ReplaceAll(inner, `""`, `"`)
	var word []byte
	begun, quoted := false, false
	for i := 0; i < len(inner); i++ {
		switch c := inner[i]; {
		case quoted && strings.HasPrefix(inner[i:], "''"):
			word = append(word, c)
			i++
		case c == '\'':
			begun, quoted = true, !quoted
		case quoted || !isSpace(rune(c)):
			word, begun = append(word, c), true
		case begun:
			words, word, begun = append(words, string(word)), nil, false
		}
	}
	if quoted {
		return nil, errors.New("a single quote is not closed; inside single quotes, write '' for one")
	} else if begun {
		words = append(words, string(word))
	}
	return words, nil
}

// splitEnvironment reads the value of environment, whose old syntax has semicolons between the variables.
func splitEnvironment(text string) (pairs []string, err error) {
	if strings.HasPrefix(text, `"`) {
		pairs, err = splitQuoted(text)
	} else {
		for pair := range strings.SplitSeq(text, ";") {
			if pair = strings.TrimLeftFunc(pair, isSpace); pair != "" {
				pairs = append(pairs, pair)
			}
		}
	}
	for _, pair := range pairs {
		if strings.Index(pair, "=") < 1 {
			return nil, fmt.Errorf("%.60q is not NAME=VALUE", pair)
		}
	}
	return pairs, err
}

// splitFiles reads a list of files with commas between.
func splitFiles(text string) ([]string, error) {
	files := slices.DeleteFunc(commaList(unquoted(text)), func(name string) bool { return name == "" })
	return files, refuseURLs(files...)
}

func refuseURLs(names ...string) error {
	for _, name := range names {
		if strings.Contains(name, "://") {
			return fmt.Errorf("%.100s is a URL, and only files are transferred; have the program fetch or send it", name)
		}
	}
	return nil
}

// splitRemaps reads "NAME = NEW; NAME = NEW", where a backslash takes the meaning from = and ;.
func splitRemaps(text string) (pairs []string, err error) {
	hide, show := strings.NewReplacer(`\;`, "\x00s", `\=`, "\x00e"), strings.NewReplacer("\x00s", ";", "\x00e", "=")
	for remap := range strings.SplitSeq(hide.Replace(unquoted(text)), ";") {
		name, to, _ := strings.Cut(remap, "=")
		if name, to = trim(name), trim(to); name != "" && to != "" {
			pairs = append(pairs, show.Replace(name), show.Replace(to))
		} else if trim(remap) != "" {
			return nil, fmt.Errorf("%.100q is not NAME = NEW_NAME", show.Replace(remap))
		}
	}
	return pairs, refuseURLs(pairs...)
}

// Passes reports whether getenv's patterns let a variable go. They may have * in them, and ! before them.
func Passes(patterns []string, name string) bool {
	wanted, wants := false, false
	for _, pattern := range patterns {
		pattern, unwanted := strings.CutPrefix(pattern, "!")
		matches, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name)) // a bad pattern matches nothing
		if matches && unwanted {
			return false
		}
		wanted, wants = wanted || matches, wants || !unwanted
	}
	return wanted || !wants && len(patterns) > 0
}

// Join returns a path that starts from dir. It leaves each .. for the system, since dir may be a link.
func Join(dir, path string) string {
	if dir == "" || filepath.IsAbs(path) {
		return path
	} else if path == "" {
		return dir
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}
