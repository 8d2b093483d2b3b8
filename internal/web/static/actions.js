// Buttons that change something, the dialogs that they open, and the message that says what came of it.
import {post} from './api.js';
import {h, patch} from './dom.js';
import {sentence} from './format.js';
import {prose} from './parts.js';
import {refresh} from './route.js';

const lines = text => text.split('\n').map(line => h('p', null, prose(sentence(line))));
const complaint = error => error.status ? error.message : '`lull web` did not answer';

let toastTimer;

// A message stays long enough to be read. One of the kind 'waiting' stays until the next.
export function toast(text, kind = '') {
  const element = document.getElementById('toast');
  element.className = kind;
  patch(element, text && lines(text));
  clearTimeout(toastTimer);
  if (text && kind !== 'waiting') toastTimer = setTimeout(() => toast(''), (kind === 'failed' ? 15000 : 4000) + 60 * text.length);
}

const underWay = new Set();

// On another page, what came of a change would seem to be about something else.
export function dismissOutcome() {
  if (underWay.size === 0) toast('');
}

// change returns why it failed, if it did.
async function change(text, path, parameters) {
  underWay.add(path);
  toast(`${text}: waiting for the node…`, 'waiting');
  refresh();
  const failure = await post(path, parameters).then(({message}) => toast(message), complaint);
  underWay.delete(path);
  refresh();
  return failure;
}

// The dialog stays open after a refusal, so that what was typed can be corrected.
function ask(text, path, {question, fields}, toolbar) {
  const dialog = document.querySelector('dialog');
  const draw = failure => patch(dialog, h('form', {onsubmit},
    h('p', {id: 'question'}, prose(question)),
    fields,
    failure && h('div.bad', {role: 'alert'}, lines(failure)),
    h('div.tools', null,
      h('button', {type: 'button', onclick: () => dialog.close()}, 'Go back'),
      h('button', {class: fields ? 'primary' : 'danger', 'aria-disabled': underWay.has(path) && 'true'}, text))));

  async function onsubmit(event) {
    event.preventDefault();
    if (underWay.has(path)) return;
    const form = event.target, outcome = change(text, path, Object.fromEntries(new FormData(form)));
    draw();
    if (!fields) dialog.close();
    const failure = await outcome;
    if (!dialog.open || !form.isConnected) {
      if (failure) toast(failure, 'failed');
    } else if (failure) {
      toast('');
      draw(failure);
    } else {
      dialog.close();
    }
  }

  // The browser gives the focus back to the button that was pressed, but that may have gone by then.
  dialog.onclose = () => document.activeElement.closest('main') || toolbar.querySelector('button')?.focus();
  dialog.replaceChildren();
  draw();
  dialog.showModal();
}

// action is a button that posts to a path. With a question it asks first, and the names of its fields are the parameters.
export function action(text, path, {parameters, question, fields, kind} = {}) {
  async function onclick({target}) {
    if (underWay.has(path)) return;
    if (question) return ask(text, path, {question, fields}, target.parentNode);
    const failure = await change(text, path, parameters);
    if (failure) toast(failure, 'failed');
  }
  return h('button', {key: path, type: 'button', class: kind, 'aria-disabled': underWay.has(path) && 'true', onclick}, text);
}

export function textField(label, name, placeholder) {
  return h('label.field', null, label, h('input', {name, placeholder, spellcheck: 'false', autocomplete: 'off', autocapitalize: 'none'}));
}

export const checkbox = (label, name) => h('label.check', null, h('input', {type: 'checkbox', name, value: 'true'}), label);
