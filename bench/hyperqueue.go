package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// peerTask is one task of a job for HyperQueue.
type peerTask struct {
	Argv  []string `json:"argv"`
	After []int    `json:"after,omitempty"` // the indexes of earlier tasks that it waits for
}

// peerArray returns tasks that wait for nothing. As in Lull's arrays, {} is each one's number, from 1.
func peerArray(tasks int, command ...string) []peerTask {
	array := make([]peerTask, tasks)
	for i := range array {
		for _, word := range command {
			array[i].Argv = append(array[i].Argv, strings.ReplaceAll(word, "{}", strconv.Itoa(i+1)))
		}
	}
	return array
}

// findHyperQueue says why HyperQueue can't be run, if it can't.
func findHyperQueue() error {
	if exec.Command(interpreter(), "-c", "import hyperqueue").Run() != nil {
		return errors.New("give a -venv that has hyperqueue")
	}
	return nil
}

// hyperQueue returns the seconds that HyperQueue takes over the tasks, in the pool's working directory. hq.py says what is timed.
func (p *pool) hyperQueue(tasks []peerTask) float64 {
	// Its server listens on every interface, so it gets a network of its own.
	script := p.home.command("unshare", "--map-root-user", "--net", "--uts", "sh", "-c",
		`PATH=$PATH:/usr/sbin:/sbin ip link set lo up && hostname localhost && exec "$0" "$@"`, interpreter(), filepath.Join(checkout(), "bench", "hq.py"))
	script.Stdin = bytes.NewReader(must(json.Marshal(tasks)))
	return account(output(script)).last()
}
