// A mission's events as they were hashed, and whether they still verify.

import { call, pages } from './api.js';
import { fill, h, later, problem } from './dom.js';
import { count, words } from './format.js';
import { frame } from './frame.js';

const PAGE = 200;
const COMMON = ['missionId', 'sequence', 'time', 'taskId', 'jobId', 'attemptId', 'blobs'];

export function ledgerPage(missionId) {
  const draw = (mission) => [
    frame(mission, 'ledger', () => dispatchEvent(new Event('hashchange'))),
    later(() => call('verify_mission', { missionId }), verification),
    h('.card.events', events(missionId, '')),
  ];
  return later(() => call('get_mission', { missionId }), draw);
}

function verification({ events, blobs, problems }) {
  if (problems.length) return problems.map((message) => problem({ message }));
  return h('.notice.good', h('div', h('strong', 'The record is whole.'),
    h('p', `The hash chain of ${count(events, 'event')} ends at the head that the scheduler keeps, and ${count(blobs, 'blob')} match their digests.`)));
}

function events(missionId, pageToken) {
  const draw = ({ items, next }) => {
    const rest = h('div', next && h('.actions.centred', h('button', { onclick: () => fill(rest, events(missionId, next)) }, 'Show more')));
    return [items.map(entry), rest];
  };
  return later(() => pages('list_entries', 'entries', { missionId, pageToken }, PAGE), draw);
}

function entry({ event, body, hash }) {
  if (!event) return h('details', h('summary', h('span'), h('span'), h('b', 'unreadable')), h('pre.quote', body));
  const kind = Object.keys(event).find((it) => !COMMON.includes(it)) ?? '';
  const detail = event[kind] ?? {};
  const about = [event.taskId !== 'race' && event.taskId, event.attemptId, words(detail.kind ?? detail.state ?? detail.phase), detail.host && `on ${detail.host}`, detail.reason, detail.approver && `by ${detail.approver}`];
  const whole = h('pre.quote');
  return h('details', { ontoggle: () => fill(whole, JSON.stringify(JSON.parse(body), null, 2)) },
    h('summary',
      h('span.note', event.sequence),
      h('time.note', { datetime: event.time, title: event.time }, new Date(event.time).toLocaleTimeString('en-GB')),
      h('b', kind.replace(/[A-Z]/g, (it) => ` ${it.toLowerCase()}`)),
      h('span.clipped', about.filter(Boolean).join(' · ')),
      h('code.note', { title: hash }, hash.slice(0, 10))),
    whole);
}
