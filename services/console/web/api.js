// Calls to the server, with the login that this browser holds.

const KEY = 'regatta.session';

/** Who is logged in, and what they may do. */
export const me = {};

async function request(path, body = {}, method = 'POST') {
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${localStorage.getItem(KEY)}` };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw { message: 'the server is out of reach', hint: 'check that `regatta up` is still running' };
  });
  const answer = await response.json().catch(() => ({ error: { message: `the server answered ${response.status} ${response.statusText}` } }));
  if (response.status === 401 && me.name) dispatchEvent(new Event('loggedout'));
  if (!response.ok) throw answer.error;
  return answer;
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

/** With `{code}` or `{token}`. */
export async function logIn(credential) {
  localStorage.setItem(KEY, (await request('login', credential)).session);
}

export async function logOut() {
  await request('login', {}, 'DELETE');
  localStorage.removeItem(KEY);
  dispatchEvent(new Event('loggedout'));
}
