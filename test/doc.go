// Package test drives the real binary as a user would, against real daemons.
//
// The binary is built once, unless LULL_BINARY names one. As root, the tests run
// in their own pid, mount and network namespaces, so nothing can outlive them.
// A test that needs root or an outside program skips without it, or fails if
// CI=true.
//
// The harness is in the files named harness_*_test.go. Most tests begin with
// newPool or newNode.
package test
