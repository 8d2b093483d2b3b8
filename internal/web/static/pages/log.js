// The log on a job's page: of one task, or of all the tasks that are listed beside it.
import {attempt} from '../api.js';
import {h} from '../dom.js';
import {asShown, bytes, duration} from '../format.js';
import {choices, empty, notice, prose} from '../parts.js';
import {here, refresh} from '../route.js';

export const allTasks = 'all';

export const remarks = t => [t.frozen && `frozen: ${t.frozen}`, t.checkpoint && `checkpoint: ${t.checkpoint}`, t.previous && `before: ${t.previous}`, t.reason].filter(Boolean).join('; ');

export function usage(t) {
  return t?.node && [
    `On ${t.node}`, t.attempts > 1 && `attempt ${t.attempts}`, t.ending && `${t.ending} with code ${t.exit_code}`,
    t.used_cpus !== undefined && `using ${t.used_cpus.toFixed(2)} CPUs and ${bytes(t.used_memory)}`,
    (t.ending || t.cpu_seconds > 0) && `${duration(t.cpu_seconds)} of CPU`, t.peak_memory > 0 && `${bytes(t.peak_memory)} at most`, remarks(t),
  ].filter(Boolean).join(', ');
}

function labelled({task, text, skipped}) {
  const lines = text ? asShown(text).replace(/\n$/, '').split('\n') : [];
  if (skipped > 0) lines.unshift(`[the first ${bytes(skipped)} are left out]`);
  return lines.map(line => `${task}: ${line}\n`).join('');
}

// Unless a stream is chosen, what has failed shows its stderr, if there is anything on it.
export async function loadLog(path, {shown, listing, stream, failed}) {
  async function read(stream) {
    if (shown !== allTasks) {
      const log = await attempt(`${path}/log`, {task: shown, stream});
      return {...log, stream, text: asShown(log.text ?? '')};
    }
    const {logs = [], error} = await attempt(`${path}/logs`, {...listing, stream});
    return {error, stream, text: logs.map(labelled).join('')};
  }
  const errors = !stream && failed && await read('stderr');
  return errors?.text ? errors : read(stream ?? 'stdout');
}

function showEnd({target}) {
  const log = target.previousElementSibling;
  getSelection().removeAllRanges();
  log.scrollTop = log.scrollHeight;
  log.focus();
  refresh();
}

export function output({service, shown, log, task}) {
  const all = shown === allTasks, facts = usage(task);
  const nothing = !log || task?.state === 'queued' ? 'It has not started' : service ? 'No output yet' : `Nothing on ${log.stream}`;
  return h('section.output', {'aria-label': 'Log'},
    h('div.head', null, h('h2', null, all ? 'Logs of the listed tasks' : service || shown === undefined ? 'Log' : `Log of task ${shown}`),
      !service && h('div.tools', null,
        h('a.button', {href: here({task: all ? null : allTasks})}, all ? 'One task' : 'All tasks'),
        choices('Stream', 'stream', log?.stream, [['stdout', 'stdout'], ['stderr', 'stderr']]))),
    facts && h('p.caption', null, facts),
    log?.skipped > 0 && h('p.caption', null, prose(`The first ${bytes(log.skipped)} are left out; see \`lull logs\`.`)),
    notice(log?.error),
    log?.text ? [
      h('pre', {key: `${shown} ${log.stream}`, follows: !all, tabindex: 0, role: 'group', 'aria-label': 'Output'}, log.text),
      h('button.behind', {type: 'button', onclick: showEnd}, 'Paused while you read. Show the newest output'),
    ] : !log?.error && empty(nothing));
}
