// The API's values, in words. What is unknown is never shown as zero.

import { h } from './dom.js';

/** 'MISSION_STATE_NO_WINNER' gives 'no winner'. */
export const words = (name = '') => name.split('_').slice(2).join(' ').toLowerCase();

export const pill = (text, tone = '') => h(`span.pill.${tone}`, text);

/** A status, as the server has worded and coloured it. */
export const badge = (status) => status && pill(status.text, status.tone);

export const placeOf = ({ source }) => source.path ?? source.url ?? source.upload.checkout;

export const repositoryOf = (spec) => placeOf(spec).split('/').filter(Boolean).at(-1);

export const number = (it) => Number(it).toLocaleString('en');

export const count = (how, noun) => `${number(how)} ${noun}${Number(how) === 1 ? '' : 's'}`;

export const dollars = (micros) =>
  micros > 0 && micros < 5000 ? '<$0.01' : (micros / 1e6).toLocaleString('en', { style: 'currency', currency: 'USD' });

export const tokens = (how) => `${Number(how).toLocaleString('en', { notation: 'compact', maximumFractionDigits: 1 })} tokens`;

export const amount = (it) => [it?.microUsd && dollars(it.microUsd), it?.tokens && tokens(it.tokens)].filter(Boolean).join(' and ');

export function spent(spending) {
  const money = spending?.measured?.microUsd;
  if (!spending) return '';
  return money === undefined ? 'unknown' : dollars(money) + (spending.unknown ? ' + unknown' : '');
}

/** From seconds, or from a duration such as '1.5s'. */
export function duration(given) {
  const seconds = parseFloat(given);
  if (Number.isNaN(seconds)) return '';
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${Math.floor(seconds % 60)}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60000);
  const text = minutes < 1 ? 'just now' : minutes < 60 ? `${minutes} min ago` : minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, text);
}

export const change = (stat) => stat && h('span.change', h('b.plus', `+${stat.insertions}`), ' ', h('b.minus', `−${stat.deletions}`));

/** Until when an attempt waits for a usage limit, or that its budget stopped it. */
export const setbackOf = ({ retryingAfter, stoppedByBudget }) =>
  (retryingAfter?.resetTime ? `Waits until ${new Date(retryingAfter.resetTime).toLocaleString()}: ${retryingAfter.message}` : stoppedByBudget && 'Its budget stopped it.');

export const labelOf = (agent) => [agent.alias || agent.name, (agent.alias ? '' : agent.command) || agent.model].filter(Boolean).join(':');

/** A mission's title and what it is about, above its pages. */
export function heading(mission, ...actions) {
  const task = mission.graph && mission.spec.tasks.length === 1 ? mission.tasks[0] : null;
  const round = !mission.graph && mission.tasks[0].round > 1 && `round ${mission.tasks[0].round}`;
  const about = [h('code', mission.id), repositoryOf(mission.spec), h('code', mission.spec.base.slice(0, 8)), task && [`task ${task.id} `, badge(task.status)], round, ago(mission.createTime)];
  return h('header.heading',
    h('div', h('h1', mission.title), h('.about', badge(mission.status), about.filter(Boolean).map((it) => h('span', it)))),
    h('.actions', actions));
}
