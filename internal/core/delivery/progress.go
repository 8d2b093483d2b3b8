// Package delivery owns the bookkeeping with which an origin brings each of a
// job's results to the user's files exactly once, through crashes and retries.
//
// The home numbers a job's results, and the origin reads them in pages, after a
// cursor. A pass reads pages until there are no more. Writing or deleting a file
// can be repeated safely, so the cursor is saved only now and then. Adding to a
// file can't, so a page's additions come last, and follow a plan that is saved
// first; see Progress.Append. Each retry of the job begins a new round, which
// must be delivered in its turn.
package delivery

// Progress is what an origin stores of one job's delivery.
type Progress struct {
	Cursor uint64 // the results up to this one are delivered
	// Plan is what is left of a page whose other changes are delivered, or nil.
	Plan *Plan
	// Skipped says that some result before the cursor was not delivered, so the home must keep its copies.
	Skipped bool

	Round          uint32 // as last heard from the home,
	Ended          bool   // and whether that round had ended
	DeliveredRound uint32 // the latest that was delivered whole
}

// Clone returns a copy that shares nothing which changes.
func (p Progress) Clone() Progress {
	if p.Plan != nil {
		plan := &Plan{Through: p.Plan.Through}
		for _, f := range p.Plan.Files {
			plan.Files = append(plan.Files, new(*f))
		}
		p.Plan = plan
	}
	return p
}

// Delivered reports whether the job has ended and all its results are delivered.
func (p Progress) Delivered() bool { return p.Ended && p.DeliveredRound == p.Round }

// Midway reports whether some results after the cursor are delivered in part.
func (p Progress) Midway() bool { return p.Plan != nil }

// NextPage returns the results to ask for. through is 0 for as many as the home
// will send. A page with a plan is read again as it was, so that the same bytes are added.
func (p Progress) NextPage() (after, through uint64) {
	if p.Plan != nil {
		through = p.Plan.Through
	}
	return p.Cursor, through
}

// Heard takes the job's state as it came with a page, and reports whether a retry has begun a new round.
func (p *Progress) Heard(round uint32, ended bool) (retried bool) {
	retried = round > p.Round
	p.Round, p.Ended = round, ended
	return retried
}

// Wrote says that the results up to through are delivered, except for what they add
// to these files. If there are any, the cursor moves only once Append has succeeded.
func (p *Progress) Wrote(through uint64, additions []*File) {
	if len(additions) == 0 {
		p.Cursor = through
	} else {
		p.Plan = &Plan{Through: through, Files: additions}
	}
}

// Skip gives up the next result, so that the later ones can still be delivered.
func (p *Progress) Skip(result uint64) { p.Cursor, p.Skipped = result, true }

// CaughtUp says that the page which was last heard had no results.
func (p *Progress) CaughtUp() {
	if p.Ended {
		p.DeliveredRound = p.Round
	}
}

// AwaitsAncestor reports whether an ancestor needs a pass before this job's next
// page, whose outputs were made from the ancestor's. One that counts as delivered
// may have been retried since, so it gets a pass before the first page, and in every retry.
func (p Progress) AwaitsAncestor(ancestor Progress) bool {
	return !ancestor.Delivered() || p.Cursor == 0 || p.Round != 1
}

// Rewind says that the job has a new home, which has its results only up to that one.
func (p *Progress) Rewind(kept uint64) {
	if p.Plan != nil && p.Plan.Through > kept {
		p.Plan = nil
	}
	p.Cursor, p.Ended, p.DeliveredRound = min(p.Cursor, kept), false, 0
}
