// Package early makes a plain `lull run` before the rest of the binary has been initialised, which would take
// longer than the run itself. Importing it is all that it needs.
//
// Go initialises packages in the order of their import paths, each as soon as all that it imports is ready.
// Nearly every package imports unicode, through strings or fmt, and that sorts after os and syscall. This one doesn't,
// so its init comes before theirs. There it sends the node its command line, follows the run, and exits.
//
// The node takes the line only from its own binary, and only if nothing in it depends on the command's process.
// Otherwise it hangs up, and init returns as if nothing had happened: the command then reads its line itself, and calls by gRPC.
package early
