// @ts-check
// A mission's events as they were hashed, and whether they still verify. New ones are added as they come.

import { call, pages } from './api.js';
import { fill, h, later, part, problem } from './dom.js';
import { count, words } from './format.js';
import { frame } from './frame.js';
import { live } from './live.js';

const PAGE = 500;
const COMMON = ['missionId', 'sequence', 'time', 'taskId', 'jobId', 'attemptId', 'blobs'];

/** @param {string} missionId */
export function ledgerPage(missionId) {
  /** @type {Entry[]} */
  let entries = [];
  let [most, hasMore] = [PAGE, false];
  const load = async () => {
    const known = entries;
    const [mission, page] = await Promise.all([
      call('get_mission', { missionId }),
      known.length < most && pages('list_entries', 'entries', { missionId, afterSequence: known.length }, most - known.length),
    ]);
    if (page) [entries, hasMore] = [[...known, ...page.items], Boolean(page.next) || known.length + page.items.length >= most];
    return mission;
  };
  /** @param {Mission} mission @param {Refresh} refresh */
  const draw = (mission, refresh) => {
    const showMore = () => {
      most += PAGE;
      return refresh();
    };
    // Verifying reads every blob, so it is done again only when the mission's state changes.
    return [
      frame(mission, 'ledger', refresh),
      later(() => call('verify_mission', { missionId }), verification, mission.status.text),
      h('.card.events', part('events', entries.length, () => () => entries.map(entry)), hasMore && h('.actions.centred', h('button', { onclick: showMore }, 'Show more'))),
    ];
  };
  return live(load, draw, { missionId });
}

/** @param {{events: number, blobs: number, problems: string[]}} verified */
function verification({ events, blobs, problems }) {
  if (problems.length) return problems.map((message) => problem({ message }));
  return h('.notice.good', h('div', h('strong', 'The record is whole.'),
    h('p', `The hash chain of its first ${count(events, 'event')} ends at the head that the scheduler keeps, and ${count(blobs, 'blob')} match their digests.`)));
}

/** @param {Entry} stored */
function entry({ event, body, hash }) {
  return part(hash, null, () => () => {
    if (!event) return h('details', h('summary', h('span'), h('span'), h('b', 'unreadable')), h('pre.quote', body));
    const kind = Object.keys(event).find((field) => !COMMON.includes(field)) ?? '';
    const detail = event[kind] ?? {};
    const by = detail.approver || detail.by || detail.sender || detail.decided?.by;
    const about = [event.taskId !== 'race' && event.taskId, event.attemptId, words(detail.kind ?? detail.state ?? detail.phase), detail.host && `on ${detail.host}`, detail.reason, by && `by ${by}`];
    const whole = h('pre.quote');
    return h('details', { ontoggle: () => fill(whole, JSON.stringify(JSON.parse(body), null, 2)) },
      h('summary', h('span.note', event.sequence), h('time.note', { datetime: event.time, title: event.time }, new Date(event.time).toLocaleTimeString('en-GB')),
        h('b', kind.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)), h('span.clipped', about.filter(Boolean).join(' · ')), h('code.note', { title: hash }, hash.slice(0, 10))),
      whole);
  });
}
