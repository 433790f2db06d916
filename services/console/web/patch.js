// @ts-check
// Changing a page in place, so that focus, selections, scrolling and open details outlast a redraw.

/** The names of each element's listeners, such as 'onclick'. @type {WeakMap<Element, string[]>} */
export const listeners = new WeakMap();

/**
 * A part of a page that has a state of its own. It is drawn once it is on the page, and again only when its
 * `props` differ or it asks for that.
 */
export class Part extends HTMLElement {
  /** @type {unknown} */
  props;
  /** @type {(redraw: () => void, signal: AbortSignal) => (props: any) => Node[]} */
  create = () => () => [];
  /** @type {((props: any) => Node[]) | undefined} */
  #draw;
  #removal = new AbortController();

  connectedCallback() {
    if (this.#draw) return;
    this.#draw = this.create(() => this.redraw(), this.#removal.signal);
    this.redraw();
  }

  disconnectedCallback() {
    // A part that is only being moved is back by then.
    queueMicrotask(() => this.isConnected || this.#removal.abort());
  }

  redraw() {
    if (this.#draw && this.isConnected) patch(this, this.#draw(this.props));
  }
}
customElements.define('page-part', Part);

/** Nodes with the same identity stand for each other from one drawing to the next. @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute('data-key') ?? `.${node.classList[0]}`}` : node.nodeName;
}

/**
 * Makes an element's children like `wanted`, and keeps those that it has wherever they match.
 * @param {Element} parent @param {Node[]} wanted
 */
export function patch(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identity);
  const children = wanted.map((node) => {
    const present = spare.get(identity(node))?.pop();
    if (present && present !== node) update(present, node);
    return present ?? node;
  });
  spare.forEach((nodes) => nodes.forEach((node) => node.remove()));
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {Node} present @param {Node} wanted */
function update(present, wanted) {
  if (present instanceof Part && wanted instanceof Part) {
    const hasChanged = JSON.stringify(present.props) !== JSON.stringify(wanted.props);
    present.props = wanted.props;
    if (hasChanged) present.redraw();
  } else if (present instanceof Element && wanted instanceof Element) {
    copyAttributes(present, wanted);
    for (const name of [present, wanted].flatMap((element) => listeners.get(element) ?? [])) Reflect.set(present, name, Reflect.get(wanted, name));
    listeners.set(present, listeners.get(wanted) ?? []);
    patch(present, [...wanted.childNodes]);
  } else if (present.nodeValue !== wanted.nodeValue) {
    present.nodeValue = wanted.nodeValue;
  }
}

/** @param {Element} present @param {Element} wanted */
function copyAttributes(present, wanted) {
  for (const name of new Set([...present.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    // Whether details are open is the reader's to say.
    if (name === 'open' || value === present.getAttribute(name)) continue;
    if (value === null) present.removeAttribute(name);
    // The content policy lets a style be set only in this way.
    else if (name === 'style') /** @type {HTMLElement} */ (present).style.cssText = value;
    else present.setAttribute(name, value);
  }
}
