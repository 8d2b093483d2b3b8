import {get} from '../api.js';
import {h} from '../dom.js';
import {bytes, count, matches, pairs} from '../format.js';
import {badge, empty, heading, notice, prose, reasonList, search, table, tags} from '../parts.js';
import {jobLink} from '../route.js';

const share = ({cpus, memory, gpus}) => [count(cpus, 'CPU'), memory > 0 && bytes(memory), gpus > 0 && count(gpus, 'GPU')].filter(Boolean).join(', ');

function remark(s) {
  const unplaced = s.state === 'starting' && !s.node && 'it has no host yet';
  return [s.summary ?? unplaced, !s.summary?.includes(s.note) && s.note, !s.allowed && 'you may not connect'].filter(Boolean).join('; ');
}

export default {
  title: () => 'Services',
  interval: 3000,
  load: () => get('services'),
  view({services, notices}, {parameters: {q}}) {
    const found = services.filter(s => matches(q, [s.name, s.state, s.node, s.user, ...pairs(s.facts)]));
    const nothing = services.length ? empty('No service matches') :
      empty('The pool has no services', 'A service starts at its first connection, and sleeps when idle. Define one with `lull service add`.');
    return [
      heading('Services', search('Filter services')),
      notices?.map(notice),
      found.length === 0 ? nothing : h('section', null, table(found, s => ({key: s.job}), [
        ['Service', 'name', s => s.readable ? h('a', {href: jobLink(s.job)}, s.name) : s.name],
        ['State', '', s => [badge(s.state), h('small.remark', null, prose(remark(s)), reasonList(s.reasons))]],
        ['Host', '', s => s.node],
        ['Connections', 'number wide', s => s.granted && s.connections],
        ['Granted', 'wide', s => s.granted && share(s.granted)],
        ['User', 'wide', s => s.user],
        ['Home', 'extra', s => s.home],
        ['Facts', 'extra', s => tags(pairs(s.facts))],
      ])),
    ];
  },
};
