import {get} from '../api.js';
import {h} from '../dom.js';
import {byName, bytes, count, matches, number, pairs, sum} from '../format.js';
import {badge, details, empty, figures, gauge, heading, meter, notice, search, section, stateChoices, table, tags} from '../parts.js';
import {here} from '../route.js';

const absent = ['down', 'needs upgrade', 'newer'];
const isUp = node => !absent.includes(node.state);
const lends = node => isUp(node) && node.lend !== 'never';
const stateOf = node => node.state === 'busy' && node.lend === 'never' ? 'not lending' : node.state;
const remark = n => stateOf(n) === 'not lending' ? '' : n.reason !== `is ${n.state}` && n.reason || n.exclusive && 'an exclusive task has it' || n.kept && 'kept for exclusive tasks';
const cpus = n => [number(n), n === 1 ? 'CPU' : 'CPUs'];

// An owner's load counts threads that wait for a CPU, so it can be more than the CPUs that there are.
const ownerCPUs = n => Math.min(n.owner_load, n.cpus);

// Sharing memory among CPUs can leave a few bytes over.
const freeMemory = n => n.free_memory < 2 ** 20 ? 'none' : bytes(n.free_memory);

function load(nodes) {
  const total = sum(nodes, n => n.cpus), guests = sum(nodes, n => n.guest_cpus), owners = sum(nodes, ownerCPUs);
  return gauge(meter(`of ${count(total, 'CPU')}, guests have ${guests} and owners use ${number(owners)}`, total, {running: guests, owner: owners}),
    `${number(sum(nodes, n => n.free_cpus))} of ${number(total)} free`);
}

// A node's devices end with "gpu" and the model of its GPUs, if it has any.
function hardware({devices, gpus, gpu_memory}) {
  const at = devices.includes('gpu') ? devices.indexOf('gpu') : devices.length;
  const model = [devices[at + 1] ?? 'GPU', gpu_memory > 0 && bytes(gpu_memory)].filter(Boolean).join(', ');
  return [['GPUs', gpus > 0 && `${gpus} × ${model}`], ['Devices', devices.slice(0, at).join(', ')]];
}

function readings(n) {
  return [
    ['Lends', n.lend], ['Memory', lends(n) && `${freeMemory(n)} of ${bytes(n.memory)} free`],
    ['System', `${n.os} ${n.os_version} ${n.kernel} ${n.platform}`.trim()], ['CPU', n.cpu], ['Power', number(n.power)],
    ['Scalar power', number(n.scalar_power)], ['GFLOPS', number(n.gflops)], ['Memory bandwidth', `${bytes(n.memory_bandwidth)}/s`], ...hardware(n),
    ['Load averages', n.load_averages.map(l => l.toFixed(2)).join(', ')], ['Free disk', bytes(n.disk)], ['Sandbox', n.tier],
  ];
}

function about(n) {
  return details([
    ['State', badge(stateOf(n))], ['Address', n.address], ['Owner', n.owner], ['Groups', tags(n.groups)], ...isUp(n) ? readings(n) : [],
    ['Labels', tags(pairs(n.labels))], ['Facts', tags(pairs(n.facts))], ['Version', n.version],
  ]);
}

function cluster(path, nodes, {gpus, chosen}) {
  const lending = nodes.filter(lends), open = nodes.find(n => n.id === chosen);
  const rows = nodes.toSorted((a, b) => byName(a.name, b.name));
  const close = h('a.button', {href: here({node: null})}, 'Close');
  return section(`Cluster ${path}`, [h('span.quiet.fill', null, count(nodes.length, 'node')), lending.length > 0 && load(lending)],
    table(rows, n => ({key: n.id, class: n === open && 'chosen'}), [
      ['Node', 'name', n => [h('a', {href: here({node: n.id})}, n.name), ' ', h('small.wide', null, [n.self && 'this one', n.manager && 'manager'].filter(Boolean).join(', '))]],
      ['State', 'state', n => [badge(stateOf(n)), h('small.remark', null, remark(n))]],
      ['CPUs', 'load', n => lends(n) && load([n])],
      ['Free memory', 'number wide', n => lends(n) && freeMemory(n)],
      gpus && ['Free GPUs', 'number wide', n => lends(n) && n.gpus > 0 && `${n.free_gpus} of ${n.gpus}`],
      ['Lends', 'short wide', n => isUp(n) && n.lend],
      ['Owner', 'short extra', n => n.owner],
      ['Labels', 'extra', n => tags(pairs(n.labels))],
    ]),
    open && h('aside', {'aria-label': open.name}, h('div.head', null, h('h2.fill', null, open.name), close), about(open)));
}

export default {
  title: () => 'Pool',
  interval: 2000,
  load: () => get('nodes'),
  view({nodes, trouble}, {parameters: {q, state, node}}) {
    const lending = nodes.filter(lends), total = of => sum(lending, of), gpus = total(n => n.gpus);
    const found = nodes.filter(n => matches(q, [n.name, n.cluster, n.owner, n.platform, n.lend, ...pairs(n.labels)]));
    const counts = Object.fromEntries([...Map.groupBy(found, stateOf)].map(([name, all]) => [name, all.length]));
    const clusters = [...Map.groupBy(found.filter(n => !state || stateOf(n) === state), n => n.cluster)].sort(([a], [b]) => byName(a, b));
    return [
      heading('Pool', stateChoices(['available', 'busy', 'paused', 'not lending', ...absent], counts), search('Filter nodes')),
      notice(trouble),
      figures(
        ['Nodes up', number(nodes.filter(isUp).length), `of ${number(nodes.length)}`],
        ['Free CPUs', number(total(n => n.free_cpus)), `of ${number(total(n => n.cpus))}`],
        [h('span.key', {'data-state': 'running'}, 'With guests'), ...cpus(total(n => n.guest_cpus))],
        [h('span.key', {'data-state': 'owner'}, 'Used by owners'), ...cpus(total(ownerCPUs))],
        gpus > 0 && ['Free GPUs', number(total(n => n.free_gpus)), `of ${gpus}`]),
      clusters.map(([path, members]) => cluster(path, members, {gpus: gpus > 0, chosen: node})),
      clusters.length === 0 && empty('No node matches', 'The filter looks at names, clusters, owners, platforms and labels.'),
      nodes.length === 1 && empty('This machine is the whole pool', 'Add others with `lull invite`.'),
    ];
  },
};
