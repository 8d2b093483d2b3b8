import {get} from '../api.js';
import {h} from '../dom.js';
import {duration, elapsed, number, when} from '../format.js';
import {badge, empty, gauge, heading, kindChoices, pager, progress, search, stateChoices, table} from '../parts.js';
import {jobLink} from '../route.js';

const states = ['running', 'queued', 'held', 'succeeded', 'failed', 'cancelled', 'unknown'];

// While its home is down, a job may have ended unheard.
export const jobTime = job => job.started && job.standing !== 'unknown' && duration(elapsed(job.started, job.ended));

const trouble = job => job.trouble && h('small.remark.bad', {title: job.trouble}, job.home_down ? 'its home is down' : 'outputs are held up');

export default {
  title: () => 'Jobs',
  interval: 1000,
  load: ({parameters: {q, kind, state, start}}) => get('jobs', {q, kind, state, start}),
  view(list, {parameters: {q, kind, state, start}}) {
    const nothing = q || state || start ? empty('No job matches', 'The filter looks at IDs, names, commands and users.') :
      kind === 'run' ? empty('You have no runs', 'Each `lull run` is listed here.') :
      empty(list.kinds.run ? 'You have no batches' : 'You have no jobs', 'Try `lull submit --array 1-20 sleep 5`, and watch it here.');
    const shared = list.jobs.some(j => j.user !== list.jobs[0].user);
    return [
      heading('Jobs', kindChoices(list.kinds), stateChoices(states, list.states), search('Filter jobs')),
      list.jobs.length === 0 ? nothing : h('section', null, table(list.jobs, j => ({key: j.id}), [
        ['Job', 'name', j => h('a', {href: jobLink(j.id), title: j.id}, j.name || j.id)],
        ['State', '', j => [badge(j.standing), trouble(j)]],
        ['Progress', 'load', j => gauge(progress(j), `${number(j.counts.succeeded + j.counts.failed)} of ${number(j.tasks)}`)],
        ['Running', 'number wide', j => !j.home_down && j.counts.running > 0 && number(j.counts.running)],
        ['Failed', 'number wide', j => j.counts.failed > 0 && h('a.bad', {href: jobLink(j.id, {state: 'failed'})}, number(j.counts.failed))],
        ['Time', 'number wide', jobTime],
        ['Submitted', 'number extra', j => when(j.submitted)],
        shared && ['User', 'extra', j => j.user],
        ['Command', 'rest extra', j => h('code', {title: j.command}, j.command)],
      ])),
      pager(list),
    ];
  },
};
