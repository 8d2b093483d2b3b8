package install

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Command is the hidden command of lull that runs Serve.
const Command = "install-for-add"

// Mark comes before each Event, which sets it apart from whatever else a login prints.
const Mark = "lull-add: "

// Order is what `lull add` wants of a host. It is the first line of the installer's input.
type Order struct {
	Pool      string        `json:"pool"`
	Machine   string        `json:"machine"` // the sender's, as ThisMachine gives it
	System    bool          `json:"system"`  // only the node of all users will do
	Up        []string      `json:"up"`      // flags for `lull up`
	Drain     time.Duration `json:"drain"`   // how long an upgrade waits for tasks
	Evict     bool          `json:"evict"`   // whether it then evicts them, or else is called off
	Downgrade bool          `json:"downgrade"`
}

// Invitation is the answer to an Event that asks for one.
type Invitation struct {
	Token string `json:"token,omitempty"`
	Error string `json:"error,omitempty"`
}

// Event is a line from a host. One of its fields is set.
type Event struct {
	// Step is a word from the script that brings the installer.
	Step string `json:"step,omitempty"`
	// Say is a line for the user.
	Say string `json:"say,omitempty"`
	// Invite asks for an Invitation.
	Invite bool `json:"invite,omitempty"`
	// Report is the last.
	Report *Report `json:"report,omitempty"`
}

// Result says what has become of a host.
type Result string

// The results.
const (
	Added      Result = "added"
	Upgraded   Result = "upgraded"
	Downgraded Result = "downgraded"
	Started    Result = "started"    // a member that was down
	UpToDate   Result = "up to date" // it still takes new flags
	Skipped    Result = "skipped"    // it is the machine that `lull add` runs on
	Failed     Result = "failed"
)

// Report says how a host stands. Error may be set beside any Result, if something failed after that was reached.
type Report struct {
	Result  Result `json:"result"`
	Node    string `json:"node"`
	Owner   string `json:"owner"`
	Version string `json:"version"`
	Program string `json:"program"`
	Boot    string `json:"boot"` // what starts it after a reboot
	Error   string `json:"error"`
}

func (e Event) write(to io.Writer) {
	line, _ := json.Marshal(e) // it holds only text
	// If nobody listens, the end of the input says so.
	_, _ = fmt.Fprintf(to, "%s%s\n", Mark, line)
}

// ThisMachine identifies the running system and its network, so a container counts as another machine.
// It is empty where they can't be told.
func ThisMachine() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	network, _ := os.Readlink("/proc/self/ns/net") // a kernel without namespaces has one network
	return strings.TrimSpace(string(boot)) + " " + network
}
