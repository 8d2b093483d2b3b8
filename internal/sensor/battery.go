package sensor

import (
	"io/fs"
	"os"
	"path"
	"strings"
)

// OnBattery reports whether the machine is known to be running on its battery.
func OnBattery() bool { return discharging(os.DirFS("/sys/class/power_supply")) }

func discharging(supplies fs.FS) bool {
	entries, _ := fs.ReadDir(supplies, ".") // a machine without the directory has no battery
	for _, supply := range entries {
		read := func(name string) string {
			text, _ := fs.ReadFile(supplies, path.Join(supply.Name(), name))
			return strings.TrimSpace(string(text))
		}
		// A mouse has a battery too, with the scope of a device.
		if read("type") == "Battery" && read("scope") != "Device" && read("status") == "Discharging" {
			return true
		}
	}
	return false
}
