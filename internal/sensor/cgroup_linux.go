package sensor

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
)

// limit shrinks the machine to the tightest limits of this process's cgroups
// and their ancestors. lines are those of /proc/self/cgroup.
func (m *Machine) limit(root fs.FS, lines []string) {
	// A file that is missing, "max" or -1 sets no limit.
	numbers := func(dir, name string) (values []float64) {
		text, _ := fs.ReadFile(root, path.Join(dir, name))
		for field := range strings.FieldsSeq(string(text)) {
			if value, err := strconv.ParseFloat(field, 64); err == nil && value > 0 {
				values = append(values, value)
			}
		}
		return values
	}
	for _, line := range lines {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) != 3 {
			continue
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			dir := path.Join(".", fields[1], group)
			quota := slices.Concat(numbers(dir, "cpu.max"), numbers(dir, "cpu.cfs_quota_us"), numbers(dir, "cpu.cfs_period_us"))
			if len(quota) == 2 {
				m.Quota = min(m.Quota, quota[0]/quota[1])
			}
			for _, bytes := range slices.Concat(numbers(dir, "memory.max"), numbers(dir, "memory.limit_in_bytes")) {
				m.Memory = model.Bytes(min(float64(m.Memory), bytes))
			}
			if group == "/" {
				break
			}
		}
	}
}
