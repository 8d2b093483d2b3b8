// The timeline: a lane for each host, with a bar for each task, or with how many ran at once if there are too many for that.
import {h} from './dom.js';
import {byName, clock, count, dayAndTime, duration, number} from './format.js';
import {empty, notice} from './parts.js';
import {jobLink} from './route.js';

const rowHeight = 16; // in pixels, unless there are many rows; lower bars have no room for a label

const percent = fraction => `${(100 * fraction).toFixed(3)}%`;

function bars(lane, from, to, first) {
  const ends = []; // of each row
  const placed = lane.spans.map(span => {
    const start = Date.parse(span.started), end = Date.parse(span.ended);
    // A start is worked out from when the result came, so tasks in a row may seem to overlap a little.
    const slack = Math.min((end - start) / 2, 100 + (to - from) / 400);
    let row = ends.findIndex(last => last <= start + slack);
    if (row < 0) row = ends.length;
    ends[row] = end;
    return {span, row, start, end};
  });
  const height = Math.max(Math.min(rowHeight, 8 * rowHeight / ends.length), 2);
  return h('div.bars', {style: {height: `${ends.length * height}px`}}, placed.map(({span, row, start, end}) => {
    const left = Math.max(start, from), right = Math.min(end, to);
    const title = `${span.name || span.job}, task ${span.task}: ${span.state}, ${duration((end - start) / 1000)}`;
    return h('a', {
      key: `${span.job}/${span.task}`, href: jobLink(span.job, {task: span.task}), tabindex: span === first ? 0 : -1, 'data-state': span.state,
      title, 'aria-label': title, onfocus: describe,
      style: {left: percent((left - from) / (to - from)), width: percent((right - left) / (to - from)), top: `${row * height}px`, height: `${height - 1}px`},
    }, height >= 12 && h('span', null, span.name ? `${span.name} ${span.task}` : span.task));
  }));
}

// Tab stops at only one bar, since there may be thousands. The arrow keys go on from there.
function step(event) {
  const bar = event.target.closest('.bars a'), lane = bar?.closest('.lane');
  if (!bar || event.altKey || event.metaKey) return;
  const moves = {
    ArrowLeft: bar.previousElementSibling, ArrowRight: bar.nextElementSibling, Home: bar.parentNode.firstChild, End: bar.parentNode.lastChild,
    ArrowUp: lane.previousElementSibling?.querySelector('a'), ArrowDown: lane.nextElementSibling?.querySelector('a'),
  };
  if (!(event.key in moves)) return;
  event.preventDefault();
  moves[event.key]?.focus();
}

// A browser shows a title only to the mouse, so the legend repeats that of the bar with the focus.
function describe({target}) {
  target.closest('.chart').querySelector('.legend').dataset.focused = target.title;
}

function area({busy, failures = []}, peak) {
  const top = n => n > 0 ? (24 - Math.max(21 * n / peak, 1.5)).toFixed(1) : 24;
  return h('svg', {viewBox: `0 0 ${busy.length} 24`, preserveAspectRatio: 'none'},
    h('title', null, `up to ${number(Math.max(...busy))} at once`),
    h('path.busy', {d: `M0 24${busy.map((n, i) => `V${top(n)}H${i + 1}`).join('')}V24Z`}),
    h('path.failures', {d: failures.map(i => `M${i} 0h1v3h-1Z`).join('')}));
}

function summary({busy, failures, spans}) {
  const failed = failures || spans?.some(span => span.state === 'failed');
  return (spans ? count(spans.length, 'task') : `up to ${number(Math.max(...busy))} tasks at once`) + (failed ? ', some of which failed' : '');
}

export function chart(timeline, nothing) {
  if (timeline.error) return notice(timeline.error);
  const from = Date.parse(timeline.from), to = Math.max(Date.parse(timeline.to), from + 4); // a millisecond for each tick
  const lanes = timeline.lanes.toSorted((a, b) => byName(a.host, b.host));
  const peak = Math.max(1, ...lanes.map(lane => Math.max(...lane.busy)));
  const label = to - from > 12 * 3600e3 ? dayAndTime : clock;
  const tick = part => to - from < 4000 && part > 0 ? `+${duration(part * (to - from) / 1000)}` : label(from + part * (to - from));
  const first = lanes.find(lane => lane.spans)?.spans[0];
  const key = (state, text) => h('span', {'data-state': state}, text);
  return [
    timeline.notices?.map(notice),
    timeline.unread > 0 && notice(`still reading ${count(timeline.unread, 'result')}`),
    lanes.length === 0 ? !timeline.notices && empty(...nothing) : h('div.chart', null,
      h('div.axis', {'aria-hidden': 'true'}, [0, .25, .5, .75, 1].map(part => h('span', null, tick(part)))),
      h('div.lanes', {tabindex: first ? null : 0, role: 'group', 'aria-label': 'Hosts', onkeydown: step}, lanes.map(lane => h('div.lane', {key: lane.host},
        h('span', {title: lane.host}, lane.host || 'no host'),
        h('div.track', {role: lane.spans ? 'group' : 'img', 'aria-label': summary(lane)}, lane.spans ? bars(lane, from, to, first) : area(lane, peak))))),
      h('div.legend', null, h('small', null, count(lanes.length, 'host')), timeline.detailed ?
        [key('succeeded', 'succeeded'), key('failed', 'failed'), key('running', 'running'), key('cancelled', 'cancelled')] :
        [key('running', `tasks running at once, up to ${number(peak)}`), key('failed', 'a task failed')])),
  ];
}
