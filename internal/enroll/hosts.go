package enroll

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	maxHosts    = 4096
	longestHost = 512
)

// Hosts checks a list of ssh's destinations, and drops repeats.
func Hosts(names []string) ([]string, error) {
	if len(names) > maxHosts {
		return nil, fmt.Errorf("there are %d hosts, and the limit is %d; add them in parts", len(names), maxHosts)
	}
	// Ssh puts these words in a ProxyCommand's shell line, so they hold nothing that a shell would act on.
	const user, host = `(?:[\pL\pN_][\pL\pN_.@+-]*@)?`, `[\pL\pN_:][\pL\pN_.:%+-]*`
	plain := regexp.MustCompile(`^` + user + `(` + host + `)$`)
	uri := regexp.MustCompile(`^ssh://` + user + `(?:` + host + `|\[[0-9a-fA-F:.]+\](?::\d+)?)$`)
	var hosts []string
	for _, name := range names {
		parts := plain.FindStringSubmatch(name)
		switch {
		case len(name) > longestHost || parts == nil && !uri.MatchString(name):
			return nil, fmt.Errorf("%.80q is not a host; write HOST, USER@HOST or ssh://USER@HOST:PORT, with spaces between hosts", name)
		case parts != nil && strings.Count(parts[1], ":") == 1:
			return nil, fmt.Errorf("ssh would take all of %s for a name; write ssh://%[1]s, or give --port", name)
		case !slices.Contains(hosts, name):
			hosts = append(hosts, name)
		}
	}
	return hosts, nil
}
