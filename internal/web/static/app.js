// Keeps the page that the address names up to date. A page has a title, a load that
// fetches its data, a view of that, and an interval between loads.
import {dismissOutcome} from './actions.js';
import {takeToken} from './api.js';
import {keepingFocus, patch} from './dom.js';
import {sentence} from './format.js';
import {empty, prose} from './parts.js';
import {adjust, route} from './route.js';
import job from './pages/job.js';
import jobs from './pages/jobs.js';
import owner from './pages/owner.js';
import pool from './pages/pool.js';
import services from './pages/services.js';
import timeline from './pages/timeline.js';
import usage from './pages/usage.js';

const pages = new Map(Object.entries({pool, jobs, timeline, services, usage, owner}));
const main = document.querySelector('main'), banner = document.getElementById('banner'), live = document.getElementById('live');

const patience = 3000; // before the page says that it is waiting

let path, data, timer, latest = 0, frozen = false, failure, slowTimer, slow = false;

function explain(error) {
  if (!error.status) return '`lull web` is not running. Start it again, and open the link that it prints.';
  if (error.status === 401) return 'This page needs a token. Open the link that `lull web` printed; it is new at each start.';
  return sentence(error.message);
}

const pageAt = at => at.page === 'jobs' && at.id ? job : pages.get(at.page) ?? pool;

function show(at) {
  const page = pageAt(at);
  const trouble = failure ? explain(failure) : slow && 'The node is slow to answer.';
  patch(banner, trouble && prose(trouble + (data ? ' What you see is from before; this page keeps trying.' : '')));
  banner.classList.toggle('slow', slow && !failure);
  const state = frozen ? 'Stopped' : failure && ![400, 404, 409].includes(failure.status) ? 'Offline' : slow ? 'Waiting' : 'Live';
  patch(live, [state]);
  live.className = state.toLowerCase();
  main.classList.toggle('stale', Boolean(failure));
  keepingFocus(main, () => patch(main, data ? page.view(data, at) : !failure && empty('Loading…')));
  document.title = `${page.title(data)} · Lull`;
}

async function update() {
  await takeToken();
  const at = route(), turn = ++latest;
  const page = pageAt(at);
  clearTimeout(timer);
  if (at.path !== path) {
    if (path !== undefined) main.focus({preventScroll: true});
    [path, data, failure] = [at.path];
    dismissOutcome();
    main.replaceChildren();
    scrollTo(0, 0);
    for (const link of document.querySelectorAll('header nav a')) link.ariaCurrent = link.hash === `#/${at.page}` ? 'page' : null;
  }
  show(at);
  slowTimer ??= setTimeout(() => {
    slow = true;
    show(route());
  }, patience);
  const [fresh, error] = await page.load(at, data).then(value => [value], error => [data, error]);
  if (turn !== latest) return;
  clearTimeout(slowTimer);
  [data, failure, slow, slowTimer] = [fresh, error, false];
  if (!frozen && !document.hidden) timer = setTimeout(update, !failure && page.incomplete?.(data) ? 50 : page.interval);
  show(at);
}

live.onclick = () => {
  frozen = !frozen;
  update();
};
addEventListener('hashchange', update);
addEventListener('refresh', update);
document.addEventListener('visibilitychange', () => document.hidden || frozen || update());
addEventListener('keydown', event => {
  const filter = main.querySelector('input');
  const typing = event.target.closest('input, dialog');
  if (event.key === '/' && filter && !typing && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    filter.focus();
  } else if (event.key === 'Escape' && route().parameters.node) {
    adjust({node: null});
  }
});
update();
