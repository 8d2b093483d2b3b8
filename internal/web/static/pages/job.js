import {action, checkbox, textField, toast} from '../actions.js';
import {attempt, get} from '../api.js';
import {chart} from '../chart.js';
import {h} from '../dom.js';
import {duration, number, pairs, sentence, when} from '../format.js';
import {badge, details, figures, notice, progress, prose, reasonList, section, tags} from '../parts.js';
import {jobLink} from '../route.js';
import {jobTime} from './jobs.js';
import {allTasks, loadLog, output} from './log.js';
import {taskList} from './tasks.js';

async function loadTasks(path, listing) {
  const tasks = await attempt(`${path}/tasks`, listing);
  // If there is no such task to go to, the log says so, and the list stays usable.
  return tasks.error && listing.task ? attempt(`${path}/tasks`, {state: listing.state}) : tasks;
}

async function load({id, parameters: {state, start, from, task, stream}}, before) {
  const page = await get(`jobs/${id}`), {job} = page, path = `jobs/${encodeURIComponent(job.id)}`;
  if (job.home_down) return {...page, path};
  if (page.service) return {...page, path, shown: 0, log: await loadLog(path, {shown: 0})};
  const listing = {state, start, task: from};
  const [tasks, timeline] = await Promise.all([loadTasks(path, listing), attempt(`${path}/timeline`)]);
  const data = {...page, path, listing, tasks, timeline};
  if (job.run) return data;
  if (task === allTasks) return {...data, shown: task, log: await loadLog(path, {shown: task, listing, stream, failed: state === 'failed'})};
  // Until a task is chosen, the log is of the first that failed, or else of the first that was listed.
  const kept = task ?? (before?.listing?.state === state ? before?.task?.index : undefined);
  const failed = kept === undefined && !state && job.counts.failed > 0 && await attempt(`${path}/tasks`, {state: 'failed'});
  const shown = kept ?? failed.tasks?.[0]?.index ?? tasks.tasks?.[0]?.index;
  if (shown === undefined) return data;
  const among = list => list.tasks?.find(t => t.index === Number(shown));
  const chosen = among(tasks) ?? among(await attempt(`${path}/tasks`, {task: shown}));
  return {...data, shown, task: chosen, log: await loadLog(path, {shown, stream, failed: chosen?.state === 'failed'})};
}

function actions({job, path, service}) {
  if (service || job.home_down) return null;
  const name = job.name || job.id, batch = !job.run;
  return [
    batch && job.ended && job.state !== 'succeeded' && action('Retry', `${path}/retry`, {
      kind: 'primary', question: 'Queue the failed and cancelled tasks again, with your files as they are now.',
      fields: [textField('Flags to change, if any', 'flags', '--memory 8G'), checkbox('Use the same files as before', 'same')],
    }),
    batch && !job.ended && (job.held ? action('Start', `${path}/start`, {kind: 'primary'}) : action('Hold', `${path}/hold`)),
    batch && job.started && action('Fetch', `${path}/fetch`, {
      question: 'Copy the outputs so far, with what running tasks have written, to the machine that runs `lull web`.',
      fields: [textField(`Directory, absolute or under ${job.dir}`, 'to', 'copy')],
    }),
    !job.ended && action('Cancel job', `${path}/cancel`, {question: `Cancel ${name}, and any jobs that wait for it? Finished tasks keep their outputs.`}),
  ];
}

function waits({job, summary, reasons, service}) {
  const title = service || job.counts.queued === 0 ? 'What it is doing' : 'Why it waits';
  return section(title, null, h('div.body', null, h('p', null, prose(sentence(summary))), reasonList(reasons)));
}

function totals(job) {
  const {counts} = job;
  return [
    figures(
      ['Done', number(counts.succeeded + counts.failed), `of ${number(job.tasks)}`],
      job.home_down ? ['Running', '–'] : ['Running', number(counts.running), counts.queued > 0 && `${number(counts.queued)} queued`],
      ['Failed', h('span', {class: counts.failed > 0 && 'bad'}, number(counts.failed)), counts.cancelled > 0 && `${number(counts.cancelled)} cancelled`],
      ['Time', jobTime(job) || '–', job.seconds_left !== undefined && `about ${duration(Math.max(job.seconds_left, 1))} left`]),
    h('div.overall', null, progress(job)),
  ];
}

function copyable(text) {
  const onclick = () => navigator.clipboard.writeText(text).then(() => toast('copied'), () => toast('the browser would not copy it; select the text instead', 'failed'));
  return text && h('div.copyable', null, h('code', null, text), h('button', {type: 'button', onclick}, 'Copy'));
}

function about(job) {
  const jobs = ids => ids.map(id => [h('a', {href: jobLink(id)}, id), ' ']);
  return section('Details', null, details([
    ['Command', h('code', null, job.command)], ['Submit again', copyable(job.command_line)], ['Requires', job.requires && h('code', null, job.requires.join(' '))],
    ['ID', h('code', null, job.id)], ['Directory', h('code', null, job.dir)], ['User', job.user], ['Home', job.home],
    ['Standbys', job.standbys?.join(', ') ?? (job.uncopied && `None: ${job.uncopied}`)],
    ['Priority', job.priority], ['After', jobs(job.after)], ['Finally', job.finally && jobs([job.finally])], ['Facts', tags(pairs(job.facts))],
    ['Submitted', when(job.submitted)], ['Started', when(job.started)], ['Ended', when(job.ended)],
    ['Outputs', job.run ? 'a run writes to its own terminal, and keeps no log' : job.ended && (job.delivered ? 'delivered' : 'not all here yet')],
  ]));
}

export default {
  title: data => data ? data.job.name || data.job.id : 'Job',
  interval: 1000,
  incomplete: data => data.timeline?.unread > 0,
  load,
  view(data) {
    const {job, service} = data;
    return [
      h('div.heading', null,
        h('div.title', null, h('h1', null, job.name || job.id), job.run && tags(['run']), !service && badge(job.standing)),
        h('div.tools', null, actions(data))),
      notice(job.reason), notice(job.trouble), job.notes.map(notice),
      !service && totals(job),
      !job.home_down && [
        job.state === 'queued' && h('div', null, waits(data)),
        !service && job.started && section('Timeline', null, chart(data.timeline, ['No task has run yet'])),
        h('div', {class: !service && !job.run && 'split'}, !service && taskList(data), !job.run && output(data)),
        job.state === 'running' && h('div', null, waits(data)),
      ],
      about(job),
    ];
  },
};
