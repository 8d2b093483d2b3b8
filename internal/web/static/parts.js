// What the pages are made of.
import {h} from './dom.js';
import {number, sentence} from './format.js';
import {adjust, here, route} from './route.js';

// prose shows one of Lull's messages, whose commands are in backquotes.
export const prose = text => text.split('`').map((part, i) => i % 2 ? h('code', null, part) : part);

export const notice = text => text && h('p.notice', null, prose(sentence(text)));
export const badge = (state, text = state) => h('span.badge', {'data-state': state}, text);
export const tags = texts => texts.map(text => [h('span.tag', {title: text}, text), ' ']);
export const empty = (title, hint) => h('div.empty', null, h('strong', null, title), hint && h('p', null, prose(hint)));
export const heading = (title, ...tools) => h('div.heading', null, h('h1', null, title), h('div.tools', null, tools));

export function section(title, tools, ...body) {
  return h('section', {key: title, 'aria-label': title}, h('div.head', null, h('h2', null, title), tools), body);
}

// figures takes [label, value, remark] for each.
export function figures(...all) {
  return h('dl.figures', null, all.map(one => one && h('div', null, h('dt', null, one[0]), h('dd', null, one[1], ' ', h('small', null, one[2])))));
}

// details takes [label, value] for each, and leaves out those with no value.
export function details(rows) {
  return h('dl.details', null, rows.map(([label, value]) => value?.length !== 0 && value ? [h('dt', null, label), h('dd', null, value)] : null));
}

// meter takes the amount of each kind, as in {running: 3}.
export function meter(label, total, amounts, kind) {
  return h('span.meter', {class: kind, role: 'img', 'aria-label': label, title: label}, Object.entries(amounts).map(([state, amount]) =>
    amount > 0 && h('span', {'data-state': state, style: {width: `${Math.min(100 * amount / total, 100)}%`}})));
}

export const gauge = (bar, text) => h('span.gauge', null, bar, h('span', null, text));

export function progress({counts, tasks}) {
  const {succeeded, failed, running} = counts;
  const label = Object.entries(counts).filter(([, n]) => n).map(([state, n]) => `${number(n)} ${state}`).join(', ');
  return meter(label, tasks, {succeeded, failed, running}, 'work');
}

// table takes [title, classes, cell] for each column. The class wide hides one on a phone, and extra on a tablet too.
// A table with another key is drawn anew, scrolled to its top.
export function table(items, attributes, columns, key) {
  const shown = columns.filter(Boolean);
  return h('div.scroll', {key}, h('table', null,
    h('thead', null, h('tr', null, shown.map(([title, classes]) => h('th', {key: title, scope: 'col', class: classes}, title)))),
    h('tbody', null, items.map(item => h('tr', attributes(item), shown.map(([title, classes, cell]) => h('td', {key: title, class: classes}, cell(item))))))));
}

export function search(label) {
  return h('input', {
    type: 'search', 'aria-label': label, placeholder: label, 'aria-keyshortcuts': '/', spellcheck: 'false', value: route().parameters.q ?? '',
    oninput: event => adjust({q: event.target.value, start: null}),
  });
}

// These parameters change what a list holds, so choosing one goes back to its first page.
const filters = ['state', 'kind'];

// choices sets a parameter. It takes [value, text, count] for each.
export function choices(label, parameter, chosen, options) {
  return h('div.choices', {role: 'group', 'aria-label': label}, options.map(([value, text, n]) =>
    h('a', {key: value, href: here({[parameter]: value, ...filters.includes(parameter) && {start: null, from: null}}), 'aria-current': value === (chosen ?? '') && 'true'},
      text, n !== undefined && [' ', h('small', null, number(n))])));
}

// stateChoices offers the states that something is in.
export function stateChoices(states, counts) {
  const chosen = route().parameters.state;
  return choices('State', 'state', chosen, [['', 'All'], ...states.filter(state => counts[state] || state === chosen).map(state => [state, state, counts[state] ?? 0])]);
}

export const kindChoices = counts => choices('Kind', 'kind', route().parameters.kind, [['', 'Batches', counts?.batch], ['run', 'Runs', counts?.run]]);

export const workStates = ['running', 'queued', 'succeeded', 'failed', 'cancelled'];

export function pager({previous, next}) {
  const step = (text, start) => h('a.button', {href: here(start === null ? {} : {start, from: null}), 'aria-disabled': start === null && 'true'}, text);
  return (previous !== null || next !== null) && h('nav.pager', {'aria-label': 'More'}, step('First', previous === null ? null : 0), step('Previous', previous), step('Next', next));
}

// reasonList says what hosts have answered to a job that waits.
export function reasonList(reasons = []) {
  const named = 6;
  const hosts = all => all.slice(0, named).join(', ') + (all.length > named ? ` and ${all.length - named} more` : '');
  return reasons.length > 0 && h('ul.reasons', null, reasons.map(r => h('li', null,
    r.hosts.length > 1 && 'Each of ', h('strong', {title: r.hosts.join(', ')}, hosts(r.hosts)), ' ', prose(r.text),
    r.remedy && h('small.remark', null, 'To change that: ', prose(r.remedy)))));
}
