// Keeps the page that the address names up to date. A page has a title, a load that
// fetches its data, a view of that, and an interval between loads.
import {takeToken} from './api.js';
import {patch} from './dom.js';
import {sentence} from './format.js';
import {empty, prose} from './parts.js';
import {adjust, route} from './route.js';
import job from './pages/job.js';
import jobs from './pages/jobs.js';
import owner from './pages/owner.js';
import pool from './pages/pool.js';
import services from './pages/services.js';
import timeline from './pages/timeline.js';

const pages = new Map(Object.entries({pool, jobs, timeline, services, owner}));
const main = document.querySelector('main'), banner = document.getElementById('banner'), live = document.getElementById('live');

let path, data, timer, latest = 0, frozen = false, failure;

function explain(error) {
  if (!error.status) return '`lull web` is not running. Start it again, and open the link that it prints.';
  if (error.status === 401) return 'This page needs a token. Open the link that `lull web` printed; it is new at each start.';
  return sentence(error.message);
}

function show(page, at) {
  patch(banner, failure ? prose(explain(failure) + (data ? ' What you see is from before; this page keeps trying.' : '')) : []);
  const state = frozen ? 'Stopped' : failure && ![400, 404, 409].includes(failure.status) ? 'Offline' : 'Live';
  patch(live, [state]);
  live.className = state.toLowerCase();
  main.classList.toggle('stale', Boolean(failure));
  patch(main, data ? page.view(data, at) : !failure && empty('Loading…'));
  document.title = `${page.title(data)} · Lull`;
}

async function update() {
  takeToken();
  const at = route(), turn = ++latest;
  const page = at.page === 'jobs' && at.id ? job : pages.get(at.page) ?? pool;
  clearTimeout(timer);
  if (at.path !== path) {
    if (path !== undefined) main.focus({preventScroll: true});
    [path, data, failure] = [at.path];
    main.replaceChildren();
    scrollTo(0, 0);
    for (const link of document.querySelectorAll('header nav a')) link.ariaCurrent = link.hash === `#/${at.page}` ? 'page' : null;
  }
  show(page, at);
  const [fresh, error] = await page.load(at, data).then(value => [value], error => [data, error]);
  if (turn !== latest) return;
  [data, failure] = [fresh, error];
  if (!frozen && !document.hidden) timer = setTimeout(update, !failure && page.incomplete?.(data) ? 50 : page.interval);
  show(page, at);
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
  if (event.key === '/' && filter && event.target !== filter && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    filter.focus();
  } else if (event.key === 'Escape' && route().parameters.node) {
    adjust({node: null});
  }
});
update();
