// Calls to the server, with the login that this browser holds.

const KEY = 'regatta.session';
const DEPARTURE = 'regatta.departure';

/** Who is logged in, and what they may do. @type {{name?: string, submits?: boolean, approves?: boolean, folder?: string}} */
export const me = {};

async function send(path, body, method = 'POST', signal = undefined) {
  const headers = { 'content-type': body instanceof Blob ? 'application/octet-stream' : 'application/json', authorization: `Bearer ${localStorage.getItem(KEY)}` };
  const sent = method === 'GET' ? null : body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(path, { method, headers, signal, body: sent }).catch(() => {
    throw { message: 'the server is out of reach', hint: 'check that it is still running' };
  });
  if (response.status === 401 && me.name) dispatchEvent(new Event('loggedout'));
  if (response.ok) return response;
  throw (await response.json().catch(() => ({ error: { message: `the server answered ${response.status} ${response.statusText}` } }))).error;
}

export const request = async (path, body = {}, method = 'POST') => (await send(path, body, method)).json();

/** Gives `each` every value that the server pushes, until the stream ends. */
export async function stream(name, body, signal, each) {
  const reader = (await send(`stream/${name}`, body, 'POST', signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop();
    lines.forEach((line) => each(JSON.parse(line)));
  }
}

/** A method of the public API. */
export const call = (method, body) => request(`api/${method}`, body);

export const view = (name, body) => request(`view/${name}`, body);

export const inCheckout = (name, body) => request(`checkout/${name}`, body);

/** A list's `field`, page after page until there are `most`. `next` is then the token to go on with. */
export async function pages(method, field, body = {}, most = Infinity) {
  const items = [];
  let next = body.pageToken ?? '';
  do {
    const page = await call(method, { ...body, pageSize: Math.min(200, most - items.length), pageToken: next });
    items.push(...page[field]);
    next = page.nextPageToken;
  } while (next && items.length < most);
  return { items, next };
}

/** With `{code}`, `{token}` or `{provider}`. */
export async function logIn(credential) {
  localStorage.setItem(KEY, (await request('login', credential)).session);
}

/** The name of the provider that people can sign in with, if there is one. */
export const provider = async () => (await request('login/provider', {}, 'GET')).name;

export async function goToProvider() {
  const { url, state, verifier } = await request('login/provider');
  sessionStorage.setItem(DEPARTURE, JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(url);
}

/** Ends a sign-in, if the provider has just sent this browser back. */
export async function returnFromProvider() {
  const [answer, left] = [new URLSearchParams(location.search), JSON.parse(sessionStorage.getItem(DEPARTURE))];
  if (!answer.has('state')) return;
  sessionStorage.removeItem(DEPARTURE);
  history.replaceState(null, '', location.pathname + (left?.hash ?? ''));
  if (answer.get('state') !== left?.state) throw { message: 'that sign-in was not begun here', hint: 'sign in again' };
  if (!answer.has('code')) throw { message: `the provider refused: ${answer.get('error_description') ?? answer.get('error')}` };
  await logIn({ provider: { code: answer.get('code'), verifier: left.verifier } });
}

export async function logOut() {
  await request('login', {}, 'DELETE');
  localStorage.removeItem(KEY);
  dispatchEvent(new Event('loggedout'));
}
