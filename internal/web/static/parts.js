// What the pages are made of.
import {post} from './api.js';
import {h, patch} from './dom.js';
import {number, sentence} from './format.js';
import {adjust, here, refresh, route} from './route.js';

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
export function meter(label, total, amounts) {
  return h('span.meter', {role: 'img', 'aria-label': label, title: label}, Object.entries(amounts).map(([kind, amount]) =>
    amount > 0 && h('span', {'data-state': kind, style: {width: `${Math.min(100 * amount / total, 100)}%`}})));
}

export const gauge = (bar, text) => h('span.gauge', null, bar, h('span', null, text));

export function progress({counts, tasks}) {
  const {succeeded, failed, running} = counts;
  const label = Object.entries(counts).filter(([, n]) => n).map(([state, n]) => `${number(n)} ${state}`).join(', ');
  return meter(label, tasks, {succeeded, failed, running});
}

// table takes [title, classes, cell] for each column. The class wide hides one on a phone, and extra on a tablet too.
export function table(items, attributes, columns) {
  const shown = columns.filter(Boolean);
  return h('div.scroll', null, h('table', null,
    h('thead', null, h('tr', null, shown.map(([title, classes]) => h('th', {key: title, scope: 'col', class: classes}, title)))),
    h('tbody', null, items.map(item => h('tr', attributes(item), shown.map(([title, classes, cell]) => h('td', {key: title, class: classes}, cell(item))))))));
}

export function search(label) {
  return h('input', {
    type: 'search', 'aria-label': label, placeholder: label, 'aria-keyshortcuts': '/', spellcheck: 'false', value: route().parameters.q ?? '',
    oninput: event => adjust({q: event.target.value, start: null}),
  });
}

// choices sets a parameter. It takes [value, text, count] for each.
export function choices(label, parameter, chosen, options) {
  return h('div.choices', {role: 'group', 'aria-label': label}, options.map(([value, text, n]) =>
    h('a', {key: value, href: here({[parameter]: value, ...parameter === 'state' && {start: null}}), 'aria-current': value === (chosen ?? '') && 'true'},
      text, n !== undefined && [' ', h('small', null, number(n))])));
}

// stateChoices offers the states that something is in.
export function stateChoices(states, counts) {
  const chosen = route().parameters.state;
  return choices('State', 'state', chosen, [['', 'All'], ...states.filter(state => counts[state] || state === chosen).map(state => [state, state, counts[state] ?? 0])]);
}

export const workStates = ['running', 'queued', 'succeeded', 'failed', 'cancelled'];

export function pager({previous, next}) {
  const step = (text, start) => h('a.button', {href: here({start: start ?? route().parameters.start}), 'aria-disabled': start === null && 'true'}, text);
  return (previous !== null || next !== null) && h('nav.pager', {'aria-label': 'More'}, step('Previous', previous), step('Next', next));
}

let toastTimer;

function toast(text, failed) {
  const element = document.getElementById('toast');
  element.className = failed ? 'failed' : '';
  patch(element, prose(sentence(text)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(element, []), failed ? 15000 : 5000);
}

function confirmed(question, verb) {
  const dialog = document.querySelector('dialog');
  patch(dialog, [h('p', {id: 'question'}, question), h('div.tools', null,
    h('button', {onclick: () => dialog.close('no')}, 'Go back'), h('button.danger', {onclick: () => dialog.close('yes')}, verb))]);
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise(resolve => { dialog.onclose = () => resolve(dialog.returnValue === 'yes'); });
}

const underWay = new Set();

// action is a button that changes something, after asking the question if there is one.
export function action(text, path, {parameters, question, kind} = {}) {
  return h('button', {
    type: 'button', class: kind, 'aria-disabled': underWay.has(path) && 'true',
    async onclick() {
      if (underWay.has(path) || question && !await confirmed(question, text)) return;
      underWay.add(path);
      refresh();
      await post(path, parameters).then(({message}) => toast(message), error => toast(error.status ? error.message : '`lull web` did not answer', true));
      underWay.delete(path);
      refresh();
    },
  }, text);
}
