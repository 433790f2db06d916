// @ts-check
// A graph's tasks, where the server has laid them out, and what has come of them in the merge queue.

import { h, prose, section, sentence, table } from './dom.js';
import { badge, count } from './format.js';
import { taskButtons } from './frame.js';

/** A drawing shrinks to fit its window, but no further than it can be read. */
const SMALLEST = 0.8;

/** @param {Mission} mission @param {string} id */
const pageOf = (mission, id) => `#/missions/${mission.id}/compare/${id}`;

/** @param {LiveView} view */
export function graph({ mission, drawing, undrawn }) {
  const { width, height, node, places, arrows } = drawing;
  /** @param {Point} size */
  const shares = ([across, down]) => [`${(100 * across) / width}%`, `${(100 * down) / height}%`];
  /** @param {Task} task */
  const box = ({ id, status, failure }) => {
    const [x, y] = places[id] ?? [];
    const [[left, top], [across, down]] = [shares([x - node[0] / 2, y - node[1] / 2]), shares(node)];
    const attributes = { href: pageOf(mission, id), 'data-key': id, title: [id, status?.tone === 'bad' && failure?.message].filter(Boolean).join(': ') };
    return h(`a.node.${status?.tone}`, { ...attributes, style: x !== undefined && { left, top, width: across, height: down } }, h('strong.clipped', id), h('span.clipped', status?.text));
  };
  const { joined = [], loose = [] } = Object.groupBy(mission.tasks, ({ id }) => (Object.hasOwn(places, id) ? 'joined' : 'loose'));
  const style = { 'max-width': `${width}px`, 'min-width': `${SMALLEST * width}px`, 'aspect-ratio': `${width} / ${height}` };
  return section('Tasks', undrawn > 0 && `${count(undrawn, 'more task')} are not drawn.`, h('.card.padded.fields',
    joined.length > 0 && h('.scrolls', h('.graph', { style },
      h('svg', { viewBox: `0 0 ${width} ${height}`, 'aria-hidden': 'true' }, arrows.map(({ points }) => h('path', { d: curve(points) }))), joined.map(box))),
    loose.length > 0 && h('.loose', loose.map(box))));
}

/** A smooth line from the first point to the last, which bends at the others. @param {Point[]} points */
function curve([first, ...rest]) {
  const bends = rest.slice(0, -1).map(([x, y], at) => `Q${x} ${y} ${at === rest.length - 2 ? rest[at + 1] : [(x + rest[at + 1][0]) / 2, (y + rest[at + 1][1]) / 2]}`);
  return `M${first}${bends.join('')}L${rest.at(-1) ?? first}`;
}

/** The tasks that have failed, with why, and those that can be retried or reverted. @param {Mission} mission @param {Refresh} refresh */
export function outcomes(mission, refresh) {
  const isBad = (/** @type {Task} */ { status }) => Number(status?.tone === 'bad');
  const listed = mission.tasks.filter((task) => isBad(task) || (task.actions.length > 0 && !mission.tally)).toSorted((a, b) => isBad(b) - isBad(a));
  /** @param {Task} task */
  const row = (task) => [h('a.title', { href: pageOf(mission, task.id) }, task.id), badge(task.status), task.failure && h('p.wraps', sentence(task.failure.message)), taskButtons(mission, task, refresh)];
  return listed.length > 0 && section('Outcomes', '', h('.tall', table(['Task', 'State', 'Why', ''], listed.map(row))));
}

/** @param {Mission} mission */
export function batches(mission) {
  /** @param {Batch} batch @param {number} at */
  const row = ({ taskIds, conflictingTaskIds, status, failure }, at) => [
    h('strong', at + 1),
    badge(status),
    h('p.wraps', taskIds.map((id, nth) => [nth > 0 && ', ', h('a.title', { href: pageOf(mission, id) }, id)])),
    h('p.wraps', failure && sentence(failure.message), conflictingTaskIds.length > 0 && prose(` Left out for conflicts: ${conflictingTaskIds.join(', ')}.`)),
  ];
  const note = 'A batch that fails is split until the task at fault is found, and that task is ejected.';
  return mission.batches.length > 0 && section('Batches', note, h('.tall', table(['Batch', 'Outcome', 'Tasks', 'Why'], mission.batches.map(row))));
}
