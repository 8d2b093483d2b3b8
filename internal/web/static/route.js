// All that a page shows is named in the address, so any view can be bookmarked.
import {query} from './api.js';

export function route() {
  const [path, ...search] = location.hash.replace(/^#\/?/, '').split('?');
  const [page, id] = path.split('/');
  return {path, page: page || 'pool', id, parameters: Object.fromEntries(new URLSearchParams(search.join('?')))};
}

// here is the address of this page with some parameters changed.
export function here(changes) {
  const {path, parameters} = route();
  return `#/${path}${query({...parameters, ...changes})}`;
}

export const jobLink = (id, parameters) => `#/jobs/${encodeURIComponent(id)}${query(parameters)}`;

export const refresh = () => dispatchEvent(new Event('refresh'));

// adjust changes parameters without a new entry in the history.
export function adjust(changes) {
  history.replaceState(null, '', here(changes));
  refresh();
}
