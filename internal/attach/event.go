package attach

// Event is one thing that a node or a command says during a run. Its Kind gives its fields their meaning.
type Event struct {
	Kind   Kind
	Number int64
	Text   string
}

// Kind is that of an Event.
type Kind byte

// From the node.
const (
	Started  Kind = iota + 1 // Number is 1 if the task is on this machine's own network
	Screen                   // Text is what the task's terminal shows
	Consumed                 // Number is how much of its input the task read
	Notice                   // Text is a line for stderr, which waits for the end of the task's output
	Aside                    // Text is one that doesn't wait; Number has the flags below
	Progress                 // Text is a line that replaces the last such; an empty one wipes it
	Question                 // Text asks for yes or no
	Exit                     // Number is the code
	Accepted                 // the node has taken a CommandLine
)

// From the command.
const (
	Signal     Kind = iota + 32 // Number is this system's for it
	Resized                     // Number is rows<<16 | columns
	ReaderGone                  // Number is 1 or 2
	Answer                      // Number is one of those below
	Command                     // Text is a CommandLine
)

// The flags of an Aside.
const (
	Always     = 1 << iota // it is shown even if stderr is no terminal
	OutOfTouch             // the task's host can't be heard
)

// The answers to a Question.
const (
	NoAnswer int64 = iota
	Yes
	No
)
