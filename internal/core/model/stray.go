package model

// An entry of Outcome.Stray is an absolute path that the task wrote outside
// what returns, or one of these marks and then a path. Marked entries come first.
const (
	StrayHeld        = "held:"         // the path may hold what the task deleted, so no deletion returns
	StrayHeldIgnored = "held-ignored:" // likewise, and it is .lullignore that drops it
	StrayRepository  = "repository:"   // a new .git, which is ignored
)
