// @ts-check
// Building elements. Whatever is not an element becomes a text node, so nothing can become markup.

import { Part, listeners } from './patch.js';

const DRAWN = ['svg', 'path', 'circle', 'text', 'title'];
/** Characters that would reorder text, or hide in it. */
const INVISIBLE = /[^\P{Cc}\t\n]|[\u200b\u202a-\u202e\u2066-\u2069]/gu;

/**
 * An element from 'tag.class.class', its attributes and `on…` listeners if any, and its children.
 * @param {string} selector @param {...(Attributes | Child)} rest
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = /** @type {HTMLElement} */ (DRAWN.includes(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag || 'div'));
  element.classList.add(...classes.filter(Boolean));
  const attributes = /** @type {Attributes} */ (rest[0]?.constructor === Object ? rest.shift() : {});
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (typeof value === 'function') {
      Reflect.set(element, name, (/** @type {Event} */ event) => void value(event));
      listeners.set(element, [...(listeners.get(element) ?? []), name]);
    } else if (typeof value === 'object') Object.entries(value).forEach(([property, given]) => element.style.setProperty(property, String(given)));
    else element.setAttribute(name, value === true ? '' : String(value));
  }
  return fill(element, /** @type {Child[]} */ (rest));
}

/** An invisible character is shown as its number. @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  if (!child && child !== 0) return [];
  return [new Text(String(child).replace(INVISIBLE, (found) => `‹U+${found.charCodeAt(0).toString(16).toUpperCase()}›`))];
}

/** Replaces an element's children. @template {Element} E @param {E} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren();
  nodes(children).forEach((node) => element.append(node));
  return element;
}

/**
 * A part with a state of its own, which lasts for as long as each redraw has a part with this key in its place.
 * `create` is called once, with a function that redraws it and a signal for when it has left the page.
 * @template P @param {unknown} key @param {P} props
 * @param {(redraw: () => void, signal: AbortSignal) => (props: P) => Child} create
 */
export function part(key, props, create) {
  const element = new Part();
  element.dataset.key = JSON.stringify(key);
  element.props = props;
  element.create = (redraw, signal) => {
    const draw = create(redraw, signal);
    return (latest) => nodes(draw(latest));
  };
  return element;
}

/**
 * A part that shows what `load` gives once that has come, or else why it has not.
 * @template T, P @param {() => Promise<T>} load @param {(loaded: T, props: P) => Child} draw @param {unknown} [key] @param {P} [props]
 */
export function later(load, draw, key = Math.random(), props) {
  return part(key, /** @type {P} */ (props), (redraw) => {
    /** @type {(latest: P) => Child} */
    let shown = loading;
    const attempt = () => load().then(
      (loaded) => (shown = (latest) => draw(loaded, latest)),
      (error) => (shown = () => problem(error, h('button', { type: 'button', onclick: attempt }, 'Try again'))),
    ).then(redraw);
    attempt();
    return (latest) => shown(latest);
  });
}

/** Text in which `this` is code. @param {string} text */
export const prose = (text) => text.split('`').map((piece, at) => (at % 2 ? h('code', piece) : piece));

/** @param {string} text */
export const sentence = (text) => prose(text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/([^.?!])$/, '$1.'));

export const loading = () => h('.loading', { role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));

/** @param {string} title @param {...Child} more */
export const empty = (title, ...more) => h('.empty', h('h2', title), more.map((child) => (typeof child === 'string' ? h('p', prose(child)) : child)));

/** @param {Failure} failure @param {...Child} more */
export const problem = ({ message, hint }, ...more) => h('.notice.bad', { role: 'alert' }, h('div', h('strong', sentence(message)), hint && h('p', sentence(hint))), more);

/** @param {string} title @param {Child} note @param {...Child} body */
export const section = (title, note, ...body) => h('section.block', { 'data-key': title }, h('header', h('h2', title), note && h('.note', note)), body);

/** @param {[string, Child][]} pairs */
export const facts = (pairs) => h('dl.facts', pairs.filter(([, value]) => value).map(([name, value]) => h('div', h('dt', name), h('dd', value))));

/**
 * On a phone each row becomes a card, whose cells are labelled with their headings. A row that starts with a link is known by that.
 * @param {string[]} headings @param {Child[][]} rows
 */
export const table = (headings, rows) => h('.card.scrolls', h('table.list',
  h('thead', h('tr', headings.map((heading) => h('th', { scope: 'col' }, heading)))),
  h('tbody', rows.map((cells) => h('tr', { 'data-key': cells[0] instanceof Element && cells[0].getAttribute('href') },
    cells.map((cell, at) => h('td', { 'data-label': headings[at] }, cell)))))));

/** A bar that is filled to `share`, from 0 to 1. @param {number} share */
export const meter = (share, tone = '') => h(`.meter.${tone}`, h('i', { style: { width: `${Math.min(100, 100 * share || 0)}%` } }));

/** Opens a dialog, whose `content` gets the function that closes it. @param {string} title @param {(close: () => void) => Child} content */
function open(title, content, size = '') {
  const dialog = /** @type {HTMLDialogElement} */ (h(`dialog.${size}`, { 'aria-label': title, onclose: () => dialog.remove() }, content(() => dialog.close())));
  document.body.append(dialog);
  dialog.showModal();
}

/** Shows something in a dialog. @param {string} title @param {Child} body */
export function show(title, body, size = '') {
  open(title, (close) => h('.fields', h('.spread', h('h2', title), h('button', { onclick: close }, 'Close')), body), size);
}

/**
 * Asks in a dialog. `act` gets the form's data, and what it throws is shown with the form as it was.
 * @param {{title: string, body: Child, verb: string, tone?: string, act: (form: FormData) => unknown}} question
 */
export function ask({ title, body, verb, tone = 'primary', act }) {
  const [errorBox, button] = [h('div'), h(`button.${tone}`, verb)];
  open(title, (close) => {
    /** @param {SubmitEvent} event */
    const submit = async (event) => {
      event.preventDefault();
      button.toggleAttribute('disabled', true);
      await Promise.resolve(act(new FormData(/** @type {HTMLFormElement} */ (event.target)))).then(close, (error) => fill(errorBox, problem(error)));
      button.toggleAttribute('disabled', false);
    };
    return h('form.fields', { onsubmit: submit }, h('h2', title), body, errorBox, h('.actions', h('button', { type: 'button', onclick: close }, 'Close'), button));
  });
}

/** @param {string} text */
export function toast(text) {
  const note = h('div', prose(text));
  document.querySelector('.toasts')?.append(note);
  setTimeout(() => note.remove(), 6000);
}
