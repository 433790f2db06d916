// @ts-check
// Screenshots and other pictures, each loaded when it is first shown.

import { h, later, part, section, sentence, show } from './dom.js';

/** @param {string} path */
export const isPicture = (path) => /\.(png|jpe?g|gif|webp|avif|ico|svg)$/i.test(path);

/** A picture that opens at its full size. @param {() => Promise<string>} load @param {string} name @param {unknown} key */
export function picture(load, name, key) {
  /** @param {string} src */
  const draw = (src) => h('button.picture', { type: 'button', onclick: () => show(name, h('.scrolls', { tabindex: 0 }, h('img', { src, alt: name })), 'wide') }, h('img', { src, alt: name }));
  return later(load, draw, key);
}

/** Named pictures from the ledger, in a row. @param {[string, Stored][]} files @param {Loader} loader */
export function gallery(files, loader) {
  const figure = (/** @type {[string, Stored]} */ [path, blob]) => h('figure', picture(() => loader.picture({ blob, path }), path, blob.digest), h('figcaption.note.clipped', { title: path }, path));
  return files.length > 0 && h('.gallery', files.map(figure));
}

/** Each page at each size, with the candidates beside the base. @param {Task} task @param {Attempt[]} attempts @param {Loader} loader */
export function screenshots(task, attempts, loader) {
  const all = [{ id: 'base', screenshots: task.baseScreenshots }, ...attempts];
  const columns = all.flatMap(({ id, screenshots: taken }) => (taken ? [{ id, ...taken }] : []));
  return columns.length > 0 && part('screenshots', columns, (redraw) => {
    let marksDifferences = false;
    const toggle = () => {
      marksDifferences = !marksDifferences;
      redraw();
    };
    return (latest) => {
      const rows = Map.groupBy(latest.flatMap(({ pages }) => pages), titleOf);
      const failures = Map.groupBy(latest.filter(({ failure }) => failure), ({ failure }) => failure);
      const row = (/** @type {string} */ title) => h('.card.padded.shots', { 'data-key': title }, h('h3', title),
        h('.beside', latest.map(({ id, pages }) => screenshot(id, pages.find((shot) => titleOf(shot) === title), marksDifferences, loader))));
      return section('Screenshots', rows.size > 0 && h('label.check', h('input', { type: 'checkbox', onchange: toggle }), 'Mark what differs from the base'),
        [...failures].map(([failure, whose]) => h('.notice.warn', h('p', h('strong', `${whose.map(({ id }) => id).join(', ')}: `), sentence(failure)))),
        [...rows.keys()].map(row));
    };
  });
}

/** @param {Screenshot} shot */
const titleOf = ({ page, viewport }) => `${page} on a ${viewport}`;

/** @param {string} id @param {Screenshot | undefined} shot @param {boolean} marksDifferences @param {Loader} loader */
function screenshot(id, shot, marksDifferences, loader) {
  if (!shot) return h('figure', { 'data-key': id }, h('figcaption', h('strong', id)), h('p.note', 'No screenshot.'));
  const blob = (marksDifferences && shot.difference) || shot.image;
  const changed = shot.changed ? `${Math.max(0.1, 100 * shot.changed).toFixed(1)}% differs` : shot.changed === 0 && 'as on the base';
  return h(`figure.${shot.viewport}`, { 'data-key': id },
    h('figcaption.spread', h('strong.clipped', id), h('span.note', changed)),
    picture(() => loader.picture({ blob }), `${id}: ${titleOf(shot)}`, blob.digest),
    shot.errors.length > 0 && h('ul.errors', { 'aria-label': 'Console errors' }, shot.errors.map((error) => h('li', h('code', error)))));
}
