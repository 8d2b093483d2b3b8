import {get} from '../api.js';
import {h} from '../dom.js';
import {byName, duration, matches, number, sum} from '../format.js';
import {choices, empty, figures, gauge, heading, meter, notice, search, section, table} from '../parts.js';

const periods = [['1h', '1 h'], ['24h', '1 day'], ['7d', '1 week'], ['30d', '30 days'], ['', 'All time']];
const amounts = ['tasks', 'cpu_seconds', 'held_cpu_seconds', 'held_gpu_seconds'];
const maxRows = 200;

// Sums of CPU time are quoted in hours, however many.
const spent = seconds => seconds >= 86400 ? `${number(Math.round(seconds / 3600))} h` : duration(seconds);
const addUp = rows => Object.fromEntries(amounts.map(amount => [amount, sum(rows, row => row[amount])]));

// breakdown takes [title, field] for each column that tells its rows apart.
function breakdown(title, used, total, ...keys) {
  const rows = [...Map.groupBy(used, row => JSON.stringify(keys.map(([, field]) => row[field])))]
    .map(([key, group]) => ({...group[0], ...addUp(group), key}))
    .sort((a, b) => b.cpu_seconds - a.cpu_seconds || byName(a.key, b.key));
  const share = row => meter(`${Math.round(100 * row.cpu_seconds / (total.cpu_seconds || 1))}% of the CPU time`, total.cpu_seconds, {running: row.cpu_seconds});
  return section(title, rows.length > maxRows && h('span.quiet', null, `The top ${maxRows} of ${number(rows.length)}; filter for others`),
    table(rows.slice(0, maxRows), ({key}) => ({key}), [
      ...keys.map(([name, field]) => [name, 'name', row => row[field]]),
      ['CPU time', 'load', row => gauge(share(row), spent(row.cpu_seconds))],
      ['Tasks', 'number', row => number(row.tasks)],
      ['CPUs held', 'number wide', row => spent(row.held_cpu_seconds)],
      total.held_gpu_seconds > 0 && ['GPUs held', 'number wide', row => spent(row.held_gpu_seconds)],
    ]));
}

export default {
  title: () => 'Usage',
  interval: 10000, // each load asks every host
  load: ({parameters: {since}}) => get('usage', {since}),
  view({usage, notices}, {parameters: {since, q}}) {
    const used = usage.filter(row => matches(q, [row.user, row.host])), total = addUp(used);
    const user = ['User', 'user'], host = ['Host', 'host'];
    return [
      heading('Usage', choices('Period', 'since', since, periods), search('Filter users and hosts')),
      notices?.map(notice),
      used.length === 0 ? empty(usage.length ? 'No user or host matches' : 'Nothing ran in that time') : [
        figures(
          ['Tasks', number(total.tasks)],
          ['CPU time', spent(total.cpu_seconds), 'used by tasks'],
          ['CPUs held', spent(total.held_cpu_seconds), 'used or not'],
          total.held_gpu_seconds > 0 && ['GPUs held', spent(total.held_gpu_seconds)]),
        h('div.split', null, breakdown('By user', used, total, user), breakdown('By host', used, total, host)),
        breakdown('By user and host', used, total, user, host),
      ],
    ];
  },
};
