// Package systemd holds the units that the packages install, for `lull add` to write where there is no package.
package systemd

import _ "embed" // for the units

// System is the unit of a node for all users.
//
//go:embed system/lull.service
var System string

// User is the unit of one user's node.
//
//go:embed user/lull.service
var User string
