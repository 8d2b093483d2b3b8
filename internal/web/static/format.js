const formatter = options => new Intl.DateTimeFormat(undefined, {hourCycle: 'h23', ...options}).format;
const numbers = new Intl.NumberFormat('en', {maximumFractionDigits: 1});

export const number = n => numbers.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
export const pairs = table => Object.entries(table ?? {}).map(([key, value]) => `${key}=${value}`);
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?…]$/.test(text) ? '' : '.');
export const byName = new Intl.Collator('en', {numeric: true}).compare;

export const clock = formatter({hour: '2-digit', minute: '2-digit', second: '2-digit'});
export const dayAndTime = formatter({month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit'});

export function when(time) {
  if (!time) return '';
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? clock(date) : dayAndTime(date);
}

export function bytes(n) {
  const unit = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5);
  return `${number(n / 1024 ** unit)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][unit]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  const s = Math.round(seconds), floor = Math.floor;
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${floor(s / 3600)} h ${floor(s / 60) % 60} min`;
  return `${floor(s / 86400)} d ${floor(s / 3600) % 24} h`;
}

export const elapsed = (from, to) => ((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000;

// matches reports whether each word of a filter is in one of the texts.
export function matches(filter, texts) {
  const text = texts.join(' ').toLowerCase();
  return (filter ?? '').toLowerCase().split(/\s+/).every(word => text.includes(word));
}

// The escape codes of ECMA-48: strings such as titles and links, control sequences such as colours, and the short ones.
// Other control characters go too, but for tabs and the ends of lines.
// eslint-disable-next-line no-control-regex
const controls = /\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]/g;

// asShown is a log as a terminal would leave it: without escape codes, and with the last state of each progress bar.
export const asShown = log => log.replace(controls, '').split('\n').map(line => line.split('\r').findLast(Boolean) ?? '').join('\n');
