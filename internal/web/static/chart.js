// The timeline: a lane for each host, with a bar for each task, or with how many ran at once if there are too many for that.
import {h} from './dom.js';
import {byName, clock, count, dayAndTime, duration, number} from './format.js';
import {empty, notice} from './parts.js';
import {jobLink} from './route.js';

const percent = fraction => `${(100 * fraction).toFixed(3)}%`;

function bars(lane, from, to) {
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
  const height = Math.max(Math.min(14, 112 / ends.length), 2);
  return h('div.bars', {style: {height: `${ends.length * height}px`}}, placed.map(({span, row, start, end}) => {
    const left = Math.max(start, from), right = Math.min(end, to);
    return h('a', {
      key: `${span.job}/${span.task}`, href: jobLink(span.job, {task: span.task}), tabindex: -1, 'data-state': span.state,
      title: `${span.name || span.job}, task ${span.task}: ${span.state}, ${duration((end - start) / 1000)}`,
      style: {left: percent((left - from) / (to - from)), width: percent((right - left) / (to - from)), top: `${row * height}px`, height: `${height - 1}px`},
    });
  }));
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
  const from = Date.parse(timeline.from), to = Date.parse(timeline.to);
  const lanes = timeline.lanes.toSorted((a, b) => byName(a.host, b.host));
  const peak = Math.max(1, ...lanes.map(lane => Math.max(...lane.busy)));
  const label = to - from > 12 * 3600e3 ? dayAndTime : clock;
  const tick = part => to - from < 4000 && part > 0 ? `+${duration(part * (to - from) / 1000)}` : label(from + part * (to - from));
  const key = (state, text) => h('span', {'data-state': state}, text);
  return [
    timeline.notices?.map(notice),
    timeline.unread > 0 && notice(`still reading ${count(timeline.unread, 'result')}`),
    lanes.length === 0 ? !timeline.notices && empty(...nothing) : h('div.chart', null,
      h('div.axis', {'aria-hidden': 'true'}, [0, .25, .5, .75, 1].map(part => h('span', null, tick(part)))),
      h('div.lanes', {tabindex: 0, role: 'group', 'aria-label': 'Hosts'}, lanes.map(lane => h('div.lane', {key: lane.host},
        h('span', {title: lane.host}, lane.host || 'no host'),
        h('div.track', {role: 'img', 'aria-label': summary(lane)}, lane.spans ? bars(lane, from, to) : area(lane, peak))))),
      h('div.legend', null, h('small', null, count(lanes.length, 'host')), timeline.detailed ?
        [key('succeeded', 'succeeded'), key('failed', 'failed'), key('running', 'running')] :
        [key('running', `tasks running at once, up to ${number(peak)}`), key('failed', 'a task failed')])),
  ];
}
