import {action} from '../actions.js';
import {get} from '../api.js';
import {h} from '../dom.js';
import {bytes, duration, number, sum} from '../format.js';
import {badge, details, empty, gauge, heading, meter, notice, prose, section, table} from '../parts.js';
import {refresh} from '../route.js';

const lengths = [['', 'until I resume'], ['30m', 'for 30 minutes'], ['2h', 'for 2 hours'], ['8h', 'for 8 hours'], ['24h', 'for a day']];
let length = '';

// A machine that never lends has the state busy, and only its summary tells it from one that is.
const stateOf = ({state, summary}) => state === 'busy' && /^\S+ lends nothing: /.test(summary) ? 'not lending' : state;

function controls({policy}) {
  const paused = policy.state === 'paused';
  const onchange = event => {
    length = event.target.value;
    refresh();
  };
  return [
    paused ? action('Resume lending', 'owner/resume', {kind: 'primary'}) : action('Pause lending', 'owner/pause', {kind: 'primary', parameters: {for: length}}),
    !paused && h('select', {'aria-label': 'How long to pause', value: length, onchange}, lengths.map(([value, text]) => h('option', {value}, text))),
  ];
}

function guestList(guests) {
  const question = 'Send all guests away? Tasks with checkpoints first get time to save. Unless you pause, they may come back.';
  return section('Guests', guests.length > 0 && action('Evict all', 'owner/evict', {question}),
    guests.length === 0 ? empty('No guest is here') : table(guests, g => ({key: `${g.job}/${g.task}`}), [
      ['User', 'name', g => g.user],
      ['Program', 'name', g => h('code', null, g.program)],
      ['State', '', g => [badge(g.state), h('small.remark.wide', null, g.reason)]],
      ['CPUs', 'number', g => `${g.used_cpus} of ${g.cpus}`],
      ['Memory', 'number wide', g => bytes(g.used_memory)],
      guests.some(g => g.gpus.length) && ['GPUs', 'number wide', g => g.gpus.length],
      ['Time', 'number wide', g => duration(g.seconds)],
      ['From', 'extra', g => g.home],
      ['Job', 'extra', g => h('code', null, g.job)],
      ['Task', 'number extra', g => g.task],
    ]));
}

function overhead(o) {
  const use = (used, bound, text) => gauge(meter(text, bound, {running: used}), text);
  return section('Overhead', h('span.quiet', null, 'Membership, ads and searches, over the last 10 s'), details([
    ['CPU', use(o.cpus, o.cpu_bound, `${o.cpus.toFixed(4)} of ${o.cpu_bound} cores`)],
    ['Network', use(o.network, o.network_bound, `${bytes(o.network)}/s of ${bytes(o.network_bound)}/s`)],
  ]));
}

function lentList(lent) {
  const total = sum(lent, l => l.recent_cpu_seconds) || 1;
  return section('Lent so far', null, lent.length === 0 ? empty('Nothing yet') : table(lent, l => ({key: l.user}), [
    ['To', 'name', l => l.user],
    ['Tasks', 'number', l => number(l.tasks)],
    ['CPU time', 'number', l => duration(l.cpu_seconds)],
    ['Recent share', 'number', l => `${Math.round(100 * l.recent_cpu_seconds / total)}%`],
  ]));
}

export default {
  title: () => 'This machine',
  interval: 1000,
  load: () => get('owner'),
  view: machine => [
    heading('This machine', controls(machine)),
    h('p.standing', null, badge(stateOf(machine.policy)), h('span', null, prose(machine.policy.summary))),
    notice(machine.policy.trouble),
    guestList(machine.guests),
    h('div.split', null, overhead(machine.overhead), lentList(machine.lent)),
    section('Rules', h('span.quiet', null, prose('from `config.toml` and `lull up`')), details(machine.policy.rules.map(r => [r.topic, prose(r.text)]))),
  ],
};
