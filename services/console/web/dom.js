// Building elements. Whatever is not an element becomes a text node, so nothing can become markup.

/** An element from 'tag.class.class', its attributes and `on…` listeners if any, and its children. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const isDrawn = ['svg', 'path', 'circle', 'text', 'title'].includes(tag);
  const element = isDrawn ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag || 'div');
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.entries(value).forEach(([key, it]) => element.style.setProperty(key, it));
    else if (isPresent(value)) element.setAttribute(name, value === true ? '' : value);
  }
  return fill(element, rest);
}

const isPresent = (it) => it !== false && it !== null && it !== undefined;

/** Replaces an element's children. A character that would reorder text or hide in it is shown as its number. */
export function fill(element, ...children) {
  const visible = (text) =>
    text.replace(/[\0-\x08\x0b-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069]/g, (it) => `‹U+${it.charCodeAt(0).toString(16).toUpperCase()}›`);
  const nodes = children.flat(Infinity).filter((it) => isPresent(it) && it !== '');
  element.replaceChildren(...nodes.map((it) => (it instanceof Node ? it : visible(String(it)))));
  return element;
}

/** Text in which `this` is code. */
export const prose = (text) => text.split('`').map((part, at) => (at % 2 ? h('code', part) : part));

export const sentence = (text) => prose(text.replace(/^[a-z]+ /, (it) => it[0].toUpperCase() + it.slice(1)).replace(/([^.?!])$/, '$1.'));

export const loading = () => h('.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));

export const empty = (title, ...more) => h('.empty', h('h2', title), more.map((it) => (typeof it === 'string' ? h('p', prose(it)) : it)));

export const problem = ({ message, hint }, ...more) =>
  h('.notice.bad', { role: 'alert' }, h('div', h('strong', sentence(message)), hint && h('p', sentence(hint))), more);

export const section = (title, note, ...body) => h('section.block', h('header', h('h2', title), note && h('.note', note)), body);

export const facts = (pairs) => h('dl.facts', pairs.filter((it) => it[1]).map(([name, value]) => h('div', h('dt', name), h('dd', value))));

/** On a phone each row becomes a card, whose cells are labelled with their headings. */
export const table = (headings, rows) =>
  h('.card.scrolls', h('table.list',
    h('thead', h('tr', headings.map((it) => h('th', { scope: 'col' }, it)))),
    h('tbody', rows.map((cells) => h('tr', cells.map((cell, at) => h('td', { 'data-label': headings[at] }, cell)))))));

/** A bar that is filled to `share`, from 0 to 1. */
export const meter = (share, tone = '') => h(`.meter.${tone}`, h('i', { style: { width: `${Math.min(100, 100 * share || 0)}%` } }));

/** An element that shows what `load` gives once that has come, or else why it has not. */
export function later(load, draw) {
  const place = h('div');
  const attempt = () => {
    fill(place, loading());
    load().then((it) => fill(place, draw(it))).catch((error) => fill(place, problem(error, h('button', { onclick: attempt }, 'Try again'))));
  };
  attempt();
  return place;
}

/**
 * The same, kept up to date for as long as it is on the page. It is drawn again only when what was
 * loaded differs, and the more a load costs the less often it is made. `draw` also gets a function that loads at once.
 */
export function live(load, draw, pace = 1000) {
  const [errorBox, body] = [h('div'), h('div', loading())];
  let shown, timer, turn = 0;
  const refresh = async () => {
    const [start, own] = [performance.now(), ++turn];
    clearTimeout(timer);
    try {
      const data = shown && document.hidden ? null : await load();
      if (own !== turn) return;
      const text = JSON.stringify(data);
      if (data && text !== shown) keepingFocus(() => fill(body, draw(data, refresh)));
      shown = data ? text : shown;
      fill(errorBox);
    } catch (error) {
      if (!shown) fill(body);
      fill(errorBox, problem(error, h('button', { onclick: refresh }, 'Try again')));
    }
    if (own === turn) timer = setTimeout(() => body.isConnected && refresh(), Math.max(pace, 5 * (performance.now() - start)));
  };
  refresh();
  return h('div', errorBox, body);
}

/** Gives a function that makes an element once for each key, so that a redraw leaves it as the reader has it. */
export function keeper() {
  const kept = new Map();
  return (key, make) => {
    const name = JSON.stringify(key);
    if (!kept.has(name)) kept.set(name, make());
    return kept.get(name);
  };
}

function keepingFocus(redraw) {
  const before = document.activeElement;
  const key = (it) => it.dataset.key ?? it.getAttribute('href') ?? it.textContent;
  const scrolled = [...document.querySelectorAll('[data-scroll]')].map((it) => [it.dataset.scroll, it.scrollLeft, it.scrollTop]);
  redraw();
  for (const [name, left, top] of scrolled) document.querySelector(`[data-scroll="${CSS.escape(name)}"]`)?.scrollTo(left, top);
  if (document.activeElement === before) return;
  const again = before.isConnected ? before : [...document.querySelectorAll(before.tagName)].find((it) => key(it) === key(before));
  again?.focus({ preventScroll: true });
}

/** Asks in a dialog. `act` gets the form's data, and what it throws is shown with the form as it was. */
export function ask({ title, body, verb, tone = 'primary', act }) {
  const [errorBox, button] = [h('div'), h(`button.${tone}`, verb)];
  const submit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    await Promise.resolve(act(new FormData(event.target))).then(() => dialog.close(), (error) => fill(errorBox, problem(error)));
    button.disabled = false;
  };
  const dialog = h('dialog', { 'aria-label': title, onclose: () => dialog.remove() },
    h('form.fields', { onsubmit: submit }, h('h2', title), body, errorBox,
      h('.actions', h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel'), button)));
  document.body.append(dialog);
  dialog.showModal();
}

export function toast(text) {
  const note = h('div', prose(text));
  document.querySelector('.toasts').append(note);
  setTimeout(() => note.remove(), 6000);
}
