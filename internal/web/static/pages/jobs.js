import {get} from '../api.js';
import {h} from '../dom.js';
import {duration, elapsed, number, when} from '../format.js';
import {badge, empty, gauge, heading, pager, progress, search, stateChoices, table, workStates} from '../parts.js';
import {jobLink} from '../route.js';

export const jobBadge = job => badge(job.held && !job.ended ? 'held' : job.state);

export default {
  title: () => 'Jobs',
  interval: 1000,
  load: ({parameters: {q, state, start}}) => get('jobs', {q, state, start}),
  view(list, {parameters: {q, state, start}}) {
    const nothing = q || state || start ? empty('No job matches', 'The filter looks at IDs, names, commands and users.') :
      empty('You have no jobs', 'Try `lull submit --array 1-20 sleep 5`, and watch it here.');
    const shared = list.jobs.some(j => j.user !== list.jobs[0].user);
    return [
      heading('Jobs', stateChoices(workStates, list.states), search('Filter jobs')),
      list.jobs.length === 0 ? nothing : h('section', null, table(list.jobs, j => ({key: j.id}), [
        ['Job', 'name', j => h('a', {href: jobLink(j.id), title: j.id}, j.name || j.id)],
        ['State', '', j => [jobBadge(j), j.trouble && h('small.remark.bad', {title: j.trouble}, 'outputs are held up')]],
        ['Progress', 'load', j => gauge(progress(j), `${number(j.counts.succeeded + j.counts.failed)} of ${number(j.tasks)}`)],
        ['Running', 'number wide', j => j.counts.running > 0 && number(j.counts.running)],
        ['Failed', 'number wide', j => j.counts.failed > 0 && h('a.bad', {href: jobLink(j.id, {state: 'failed'})}, number(j.counts.failed))],
        ['Time', 'number wide', j => j.started && duration(elapsed(j.started, j.ended))],
        ['Submitted', 'number extra', j => when(j.submitted)],
        shared && ['User', 'extra', j => j.user],
        ['Command', 'rest extra', j => h('code', {title: j.command}, j.command)],
      ])),
      pager(list),
    ];
  },
};
