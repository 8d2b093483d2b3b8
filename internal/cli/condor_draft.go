package cli

import (
	"github.com/lullpool/lull/internal/spec/condor"
)

// maxDrafted bounds the tasks that a dry run spells out.
const maxDrafted = 10

// condorDraft is one task of a submit file, in a dry run.
type condorDraft struct {
	Process     int               `json:"process"`
	Executable  string            `json:"executable"`
	Arguments   []string          `json:"arguments"`
	Environment []string          `json:"environment,omitempty"`
	Dir         string            `json:"initialdir,omitempty"`
	Input       string            `json:"input,omitempty"`
	Output      string            `json:"output,omitempty"`
	Error       string            `json:"error,omitempty"`
	Log         string            `json:"log,omitempty"`
	Scratch     bool              `json:"transfer"`
	Inputs      []string          `json:"transfer_input_files,omitempty"`
	Outputs     []string          `json:"transfer_output_files,omitempty"`
	Remaps      map[string]string `json:"transfer_output_remaps,omitempty"`
	Success     int               `json:"success_exit_code,omitempty"`
	Reruns      int               `json:"max_retries,omitempty"`
	Pre         []string          `json:"pre,omitempty"`
	Post        []string          `json:"post,omitempty"`
	Retries     int               `json:"retry,omitempty"`
}

// condorDrafts spells out a job's first tasks.
func (s *submitFlags) condorDrafts() (drafts []condorDraft) {
	add := func(item string) {
		t, err := condor.ParseTask(s.Condor.Shared + " " + item)
		if err != nil {
			return
		}
		t.SetRetry(0)
		d := condorDraft{
			Process: t.Process, Executable: t.Executable, Arguments: append([]string{}, t.Arguments...), Environment: t.Environment, Dir: t.Dir,
			Input: t.Input, Output: t.Output, Error: t.Error, Log: t.Log, Scratch: t.Scratch, Inputs: t.Inputs, Outputs: t.Outputs, Remaps: map[string]string{},
			Success: t.Success, Reruns: t.Reruns, Pre: t.Pre, Post: t.Post, Retries: t.Retries,
		}
		for i := 1; i < len(t.Remaps); i += 2 {
			d.Remaps[t.Remaps[i-1]] = t.Remaps[i]
		}
		drafts = append(drafts, d)
	}
	if s.Items.Count == 0 {
		add("")
	}
	for item := range s.Items.All() {
		if add(item); len(drafts) == maxDrafted {
			break
		}
	}
	return drafts
}
