// The token is kept in localStorage, which unlike a cookie belongs to this port alone.

const authorization = token => ({Authorization: `Bearer ${encodeURIComponent(token)}`});

// All tabs share the stored token, so the one in a link replaces it only if lull web accepts it.
export async function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  const response = token && await fetch('api/token', {headers: authorization(token)}).catch(() => null);
  if (!response) return;
  if (response.ok) localStorage.setItem('token', token);
  if (location.hash.includes('token=')) history.replaceState(null, '', '#/pool');
}

export function query(parameters) {
  const given = Object.entries(parameters ?? {}).filter(([, value]) => (value ?? '') !== '');
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

// An error has the HTTP status, or none if lull web didn't answer.
async function call(method, path, parameters) {
  const headers = authorization(localStorage.getItem('token'));
  const response = await fetch(`api/${path}${query(parameters)}`, {method, headers});
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw Object.assign(new Error(body?.error ?? 'there is no such page'), {status: response.status});
}

export const get = (path, parameters) => call('GET', path, parameters);
export const post = (path, parameters) => call('POST', path, parameters);

// attempt is for one part of a page, whose failure shouldn't take the rest with it.
export const attempt = (path, parameters) => get(path, parameters).catch(error => ({error: error.message}));
