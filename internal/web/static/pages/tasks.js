// The list of tasks on a job's page.
import {h} from '../dom.js';
import {bytes, count, duration} from '../format.js';
import {badge, empty, notice, pager, section, stateChoices, table, workStates} from '../parts.js';
import {adjust, here} from '../route.js';
import {remarks, usage} from './log.js';

function jump({key, target: {value}}) {
  if (key === 'Enter' && value.trim() !== '') adjust({task: value.trim(), from: value.trim(), start: null});
}

export function taskList({job, tasks, shown, listing}) {
  const choose = () => document.querySelector('.output').scrollIntoView({block: 'nearest'});
  const all = tasks.tasks ?? [], measured = all.some(t => t.used_cpus !== undefined);
  const tools = h('div.tools', null,
    job.tasks > 1 && h('input.index', {inputmode: 'numeric', 'aria-label': 'Go to a task', placeholder: 'Go to task', value: '', onkeydown: jump}),
    stateChoices(workStates, job.counts));
  return section('Tasks', tools,
    notice(tasks.error), tasks.unread > 0 && notice(`still reading ${count(tasks.unread, 'result')}`),
    tasks.tasks?.length === 0 && !tasks.unread && empty('No task here is in that state'),
    all.length > 0 && table(all, t => ({key: t.index, class: t.index === Number(shown) && 'chosen'}), [
      ['Task', '', t => job.run ? t.index : h('a', {href: here({task: t.index}), onclick: choose, 'aria-label': `Log of task ${t.index}`}, t.index)],
      ['State', '', t => h('span', {title: remarks(t) || null}, badge(t.frozen ? 'frozen' : t.state))],
      ['Host', 'name', t => t.node],
      all.some(t => t.exit_code !== null) && ['Exit', 'number', t => t.exit_code],
      ['Time', 'number', t => t.started && duration(t.seconds)],
      measured && ['CPUs', 'number wide', t => t.used_cpus?.toFixed(2)],
      measured && ['Memory', 'number wide', t => t.used_memory !== undefined && bytes(t.used_memory)],
      job.run ? ['Used', 'wide', usage] : ['Item', 'rest wide', t => h('code', {title: t.item}, t.item)],
    ], JSON.stringify(listing)),
    tasks.tasks && pager(tasks));
}
