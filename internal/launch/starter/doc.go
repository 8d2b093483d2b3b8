// Package starter runs one task of an HTCondor submit file or DAG inside the sandbox. It does what HTCondor's
// starter and DAGMan do around a job: the scratch directory, file transfer, streams, and a node's scripts and retries.
//
// The sandbox shows the user's files and takes back what changes, so a transfer is a copy.
package starter
