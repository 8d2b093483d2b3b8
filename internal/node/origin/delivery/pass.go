package delivery

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// pass delivers a job's results until there are no more, and records in sub how far it came.
func (j *Job) pass(sub *record) error {
	for {
		page, err := j.nextPage(sub)
		if err != nil {
			return err
		}
		if sub.Status = wire.CleanStatus(page.GetStatus()); len(sub.GetKey()) == 0 { // 0.2 stored none
			sub.Key = page.GetKey()
		}
		if sub.progress.Heard(sub.Status.GetRound(), model.State(sub.Status.GetState()).Final()) {
			sub.Notes, sub.MoreNotes, sub.Kept, sub.MoreKept, sub.Shared, sub.Had = lasting(sub.Notes), 0, nil, 0, nil, nil
		}
		sub.noteUnsure(page)
		sub.emptyRepeats(page)
		if len(page.GetResults()) == 0 {
			return j.caughtUp(sub)
		}
		if err := j.awaitAncestors(sub); err != nil {
			return err
		}
		if err := j.deliverPage(sub, page); err != nil {
			return j.tracker.Explain(j.Home(), err)
		}
	}
}

// nextPage reads on from the cursor, on whichever node is the job's home by then.
func (j *Job) nextPage(sub *record) (*pb.ResultPage, error) {
	t := j.tracker
	for {
		ctx, err := j.follow(sub)
		if err != nil {
			return nil, err
		}
		home := model.NodeID(sub.GetHome())
		request := &pb.ResultsRequest{Job: &pb.JobRef{Id: sub.GetId(), User: j.User}, Follow: true, NeedsKey: len(sub.GetKey()) == 0}
		request.After, request.Through = sub.progress.NextPage()
		page, err := pb.NewHomeClient(t.Pool.Conn(home, rpc.Bulk)).Results(ctx, request)
		if page.GetMoved() != nil {
			teller := t.Pool.Self()
			if member, _ := t.Pool.Member(home); home != teller.ID {
				teller = member.Peer
			}
			t.Moved(page.GetMoved(), teller)
			err = status.Error(codes.Unavailable, "") // unless that was believed
		}
		switch {
		case ctx.Err() != nil && t.ctx.Err() == nil:
		case status.Code(err) == codes.NotFound:
			return nil, ErrGone
		default:
			return page, t.Explain(home, err)
		}
	}
}

// caughtUp ends the delivery of a job that has ended.
func (j *Job) caughtUp(sub *record) error {
	if model.Elements(j.ID, wire.IDs(sub.GetStatus().GetAfter())) != nil && !sub.progress.Delivered() { // its outputs are theirs
		if err := j.awaitAncestors(sub); err != nil {
			return err
		}
	}
	if !sub.progress.Ended {
		return nil
	}
	if sub.GetLost() != "" {
		return errors.New(sub.GetLost())
	}
	if sub.GetContested() && !sub.progress.Delivered() {
		if err := j.tracker.Explain(j.Home(), j.summarize(sub)); errors.Is(err, ErrAway) || j.tracker.ctx.Err() != nil {
			return cmp.Or(err, j.tracker.ctx.Err())
		} else if err != nil {
			note(sub, "several tasks may have written one file, but they can't be counted: "+Message(err))
		}
	}
	sub.progress.CaughtUp()
	j.base, j.baseOf, j.sources = model.Manifest{}, model.Hash{}, nil
	return nil
}

// awaitAncestors returns when their outputs are in place, since this job's were made from them.
func (j *Job) awaitAncestors(sub *record) error {
	for _, id := range sub.GetStatus().GetAfter() {
		j.tracker.mu.Lock()
		a := j.tracker.jobs[model.JobID(id)]
		if a == nil || a.sub.GetSince() >= sub.GetSince() || !sub.progress.AwaitsAncestor(a.sub.progress) {
			j.tracker.mu.Unlock()
			continue
		}
		passed := a.kick()
		j.tracker.mu.Unlock()
		select {
		case <-passed:
		case <-j.tracker.ctx.Done():
			return j.tracker.ctx.Err()
		}
		j.tracker.mu.Lock()
		trouble := a.trouble
		if errors.Is(trouble, ErrGone) {
			trouble = nil
		}
		j.tracker.mu.Unlock()
		if trouble != nil {
			return fmt.Errorf("the outputs of job %s must come first: %w", id, trouble)
		}
	}
	return nil
}

// from returns the contents as a home has them. What is merged from those must be put there too, or it would be fetched.
func (t *Tracker) from(home model.NodeID) *cas.Cache {
	return t.Contents.ForNode(home, t.Pool.Self().ID)
}

func (j *Job) fetch(blobs []model.Blob) error {
	home := j.Home()
	return j.tracker.from(home).Fetch(j.tracker.ctx, j.tracker.Pool.Conn(home, rpc.Bulk), wire.OutputScope(&pb.JobRef{Id: string(j.ID), User: j.User}), blobs, nil)
}

// result is one task's, less its held writes.
type result struct {
	deliver.Result
	serial uint64
	index  int64
	ended  time.Time // zero if the home doesn't know
	opened manifest.Opened
}

// pins keeps contents here while a page is delivered.
type pins []func()

func (p *pins) release() {
	for _, release := range *p {
		release()
	}
}

func (j *Job) fetchPinned(p *pins, blobs []model.Blob) error {
	*p = append(*p, j.tracker.Contents.Pin(blobs))
	return j.fetch(blobs)
}

// readPage brings a page's lists of files, and that of the job's inputs.
func (j *Job) readPage(p *pins, ws model.Workspace, page *pb.ResultPage) (results []result, err error) {
	inputs := wire.Blob(page.GetInputs())
	var blobs []model.Blob
	if inputs.Hash != j.baseOf {
		blobs = append(blobs, inputs)
	}
	for _, r := range page.GetResults() {
		blobs = append(blobs, wire.Blob(r.GetChanges()), wire.Blob(r.GetEarlier()))
	}
	if err := j.fetchPinned(p, blobs); err != nil {
		return nil, err
	}
	if inputs.Hash != j.baseOf {
		if j.base, err = j.tracker.Contents.Manifest(inputs); err != nil {
			return nil, err
		}
		j.baseOf, j.sources = inputs.Hash, nil
	}
	for _, stored := range page.GetResults() {
		r := result{Result: deliver.Result{Succeeded: stored.GetSucceeded(), Grown: wire.Growths(stored.GetGrown())}, serial: stored.GetSerial(), index: stored.GetIndex()}
		if stored.GetEnded() > 0 {
			r.ended = time.Unix(0, stored.GetEnded())
		}
		if r.Changes, r.opened, err = j.inReach(ws, stored.GetChanges()); err != nil {
			return nil, err
		}
		if r.Earlier, _, err = j.inReach(ws, stored.GetEarlier()); err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

// fetchContents brings the results' files. Unless all are needed it settles for the first few,
// which it returns, so that neither a small disk nor a lost file holds up those before it.
func (j *Job) fetchContents(p *pins, m deliver.Merger, results []result, all bool) ([]result, error) {
	for {
		var blobs []model.Blob
		for _, r := range results {
			blobs = append(append(blobs, manifest.Contents(r.Changes)...), m.Needs(r.Earlier)...)
		}
		var these pins
		err := j.fetchPinned(&these, blobs)
		if all || len(results) == 1 || !errors.Is(err, cas.ErrNoSpace) && !errors.Is(err, cas.ErrDamaged) {
			*p = append(*p, these...)
			return results, err
		}
		these.release()
		results = results[:len(results)/2]
	}
}

// deliverPage delivers some of a page's results, at least the first, and moves the cursor past them.
func (j *Job) deliverPage(sub *record, page *pb.ResultPage) error {
	j.feed()
	ws := sub.workspace()
	var pinned pins
	defer pinned.release()
	results, err := j.readPage(&pinned, ws, page)
	if err == nil && !sub.progress.Midway() {
		results, err = j.inTurn(results) // without a slot, which the job that it waits for may need
	}
	if err != nil {
		return explainLoss(err)
	}
	j.tracker.slots <- struct{}{}
	defer func() { <-j.tracker.slots }()
	m := deliver.NewMerger(j.tracker.from(j.Home()), &ws, j.base, sub.GetMerges())
	results, err = j.fetchContents(&pinned, m, results, sub.progress.Midway())
	if errors.Is(err, cas.ErrDamaged) && !sub.progress.Midway() {
		// The other tasks' files still come, and then the delivery fails.
		r := results[0]
		sub.Lost = cmp.Or(sub.GetLost(), wire.Text(subjectOf(sub, r)+explainLoss(err, r.Changes, r.Earlier).Error()))
		sub.progress.Skip(r.serial)
		return nil
	} else if err != nil {
		return explainLoss(err)
	}
	j.placed.Lock()
	defer func() {
		j.placed.set(sub.progress)
		j.placed.Unlock()
	}()
	if sub.progress.Midway() { // only the adding is left
		return j.addToFiles(sub, resumed(sub.progress.Plan, m, results))
	}
	if j.sources == nil {
		j.sources = deliver.NewSources(j.base, time.Unix(0, sub.GetSince()))
	}
	for _, r := range results {
		j.sources.Note(r.Result)
	}
	pending, through, err := j.deliverAllButAdditions(sub, m, results)
	sub.progress.Wrote(through, pending.files)
	if !sub.progress.Midway() {
		return err
	}
	return cmp.Or(j.addToFiles(sub, pending), err)
}

// deliverAllButAdditions stops at an error, or at a result that must wait for the additions
// so far. through is the last result that it delivered, and is valid even with an error.
func (j *Job) deliverAllButAdditions(sub *record, m deliver.Merger, results []result) (pending *additions, through uint64, err error) {
	pending, through = &additions{}, sub.progress.Cursor
	to := j.deliveryTo(sub, "")
	dates := j.datesOf(sub, results)
	for i, r := range results {
		to.Dates = dates[i]
		if to.Dates.Edited != "" && len(r.Changes.Entries) > 0 {
			noteEdit(sub, to.Dates.Edited)
		}
		if slices.ContainsFunc(r.Grown, pending.holdUp) {
			return pending, through, nil
		}
		var rests []deliver.Part
		if r.Result, rests, err = deliver.SettleGrown(to, r.Result); err != nil {
			return pending, through, err
		}
		j.saver.Unsynced = j.saver.Unsynced || len(r.Grown) > 0
		split, err := m.Split(to, r.Result)
		split.Added = append(split.Added, rests...)
		if err = cmp.Or(err, j.tracker.ctx.Err()); err != nil || pending.precede(split) {
			return pending, through, err
		}
		to.Base, to.Changes, to.Tag, to.Ended = manifest.Lookup(split.Base), split.Rest, deliver.Tag(j.ID, r.index), r.ended
		if len(r.Earlier.Entries)+len(split.Added) > 0 { // it may put back an input
			err = j.deliverFetched(sub, r, to)
		} else {
			err = j.deliverRest(sub, r, to)
		}
		switch {
		case errors.Is(err, deliver.ErrRefused):
			note(sub, subjectOf(sub, r)+err.Error())
			sub.progress.Skipped = true
		case err != nil:
			return pending, through, err
		default:
			pending.add(r.serial, split)
		}
		through = r.serial
	}
	return pending, through, nil
}

// datesOf comes before any of the results is delivered, as one's files would pass for edits of another's sources.
func (j *Job) datesOf(sub *record, results []result) []deliver.Dates {
	if !slices.ContainsFunc(results, func(r result) bool { return len(r.Changes.Entries) > 0 }) {
		return make([]deliver.Dates, len(results))
	}
	return j.sources.Dates(j.Actor, j.tracker.Shown(j.ID), wire.Each(results, func(r result) manifest.Opened {
		switch {
		case len(r.Changes.Entries)+len(r.Earlier.Entries) == 0:
			return manifest.Opened{}
		case len(r.Earlier.Entries)+len(sub.GetStatus().GetAfter()) > 0: // what it opened may come from files that it didn't
			return nil
		}
		return r.opened
	}))
}

// deliveryTo returns all of a Delivery but what the task saw and changed.
func (j *Job) deliveryTo(sub *record, tag string) deliver.Delivery {
	return deliver.Delivery{Actor: j.Actor, Workspace: sub.workspace(), Private: j.tracker.Private, From: j.tracker.Contents.Cache, Tag: tag, Since: time.Unix(0, sub.GetSince())}
}

func (j *Job) deliverFetched(sub *record, r result, to deliver.Delivery) error {
	var pinned pins
	defer pinned.release()
	if err := j.fetchPinned(&pinned, manifest.Contents(to.Changes)); err != nil {
		return err
	}
	return j.deliverRest(sub, r, to)
}

func (j *Job) deliverRest(sub *record, r result, to deliver.Delivery) error {
	j.saver.Unsynced = j.saver.Unsynced || len(to.Changes.Entries) > 0
	if to.Changes.Reach > model.CopyReach {
		j.elsewhere = model.Cover(append(j.elsewhere, wire.Each(to.Changes.Entries, func(e model.Entry) string { return path.Dir(e.Path) })...), maxFlushed)
	}
	report, err := deliver.Apply(to)
	if state := sub.GetJob().GetCommand().GetCheckpoint().GetPath(); err == nil && sub.GetStatus().GetService() && r.Succeeded && len(state) > 0 {
		if len(r.Changes.Entries) > 0 {
			note(sub, fmt.Sprintf("%sits state is now in %s", subjectOf(sub, r), state))
		} else {
			note(sub, fmt.Sprintf("%sit had saved no change to %s", subjectOf(sub, r), state))
		}
	}
	if len(report.Conflicts)+len(report.Contested) > 0 {
		noteReport(sub, subjectOf(sub, r), report)
	}
	return err
}

func subjectOf(sub *record, r result) string {
	if sub.GetStatus().GetService() {
		return sub.GetStatus().GetName() + ": "
	}
	return fmt.Sprintf("task %d: ", r.index)
}
