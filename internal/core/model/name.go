package model

import (
	"errors"
	"fmt"
	"strings"
)

// JobsPrefix is the part of the tree of names that jobs have: /jobs/ID.
const JobsPrefix = "/jobs"

// JobIDLetters are those of a job's ID, which has JobIDLength of them.
const (
	JobIDLetters = "0123456789abcdefghjkmnpqrstvwxyz"
	JobIDLength  = 10
)

// IsJobID reports whether a word has the form of a job's whole ID.
func IsJobID(word string) bool {
	word = strings.TrimSuffix(word, string(FinallyOf("")))
	return ArrayOf(JobID(word)) != "" || len(word) == JobIDLength && strings.Trim(word, JobIDLetters) == ""
}

// Limits of a name.
const (
	MaxName      = 200
	MaxNameDepth = 16
)

// ParseName reads a name in the pool's tree, or the root, as people type it. Case
// doesn't count, and nor do a missing first slash or doubled and last ones.
func ParseName(text string) (string, error) {
	parts := strings.FieldsFunc(strings.ToLower(strings.TrimSpace(text)), func(r rune) bool { return r == '/' })
	name := "/" + strings.Join(parts, "/")
	if len(name) > MaxName || len(parts) > MaxNameDepth {
		return "", fmt.Errorf("%.70q is too long for a name; the limits are %d characters and %d parts", text, MaxName, MaxNameDepth)
	}
	for _, part := range parts {
		if strings.Trim(part, "abcdefghijklmnopqrstuvwxyz0123456789._-") != "" || strings.Trim(part, ".") == "" {
			return "", fmt.Errorf("%.70q is not a name; write one like /lab/wiki, with letters, digits, dots, dashes and underscores", text)
		}
	}
	if strings.TrimSpace(text) == "" {
		return "", errors.New("the name is empty; write one like /lab/wiki")
	}
	return name, nil
}

// ParseServiceName is ParseName for one that a service may take.
func ParseServiceName(text string) (string, error) {
	name, err := ParseName(text)
	if err == nil && (name == "/" || Within(name, JobsPrefix)) {
		return "", fmt.Errorf("a service can't be named %s, as / is the root and %s is for jobs; write a name like /lab/wiki", name, JobsPrefix)
	}
	return name, err
}
