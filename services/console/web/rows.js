// @ts-check
// A fan-out's rows. Only those in view are loaded and drawn, so their number does not matter.

import { call } from './api.js';
import { h, part, problem, show } from './dom.js';
import { badge, duration, number, pill } from './format.js';
import { frame } from './frame.js';
import { live } from './live.js';

const [HEIGHT, PAGE, KEPT_PAGES] = [36, 200, 50];
/** Browsers lay out nothing much taller, so past this the scroll bar moves faster than the rows. */
const MAX_PIXELS = 15e6;

/** @param {string} missionId */
export function rowsPage(missionId) {
  let kind = '';
  /** @param {Mission} mission @param {Refresh} refresh */
  const draw = (mission, refresh) => {
    const counts = new Map([['', mission.tally?.expected ?? 0]]);
    mission.rowCounts.forEach(({ status, count }) => counts.set(status.text, count));
    /** @param {[string, number]} each */
    const chip = ([name, count]) => {
      const onclick = () => {
        kind = name;
        return refresh();
      };
      return h('button.chip', { 'data-key': name, 'aria-pressed': String(name === kind), onclick }, name || 'all', ' ', h('b', number(count)));
    };
    return [
      frame(mission, 'rows', refresh),
      h('.actions.chips', [...counts].map(chip), mission.verdict && h('span.note', 'Verdict ', pill(mission.verdict))),
      sheet(missionId, kind, { size: counts.get(kind) ?? 0, observed: mission.tally?.observed ?? 0 }),
    ];
  };
  return live(() => call('get_mission', { missionId }), draw, { missionId });
}

/**
 * An item's position is its page token. Rows of one kind have gaps, so those before a page are skipped.
 * @param {string} missionId @param {string} kind @param {number} page
 */
async function loadPage(missionId, kind, page) {
  /** @type {ItemRow[]} */
  const entries = [];
  let pageToken = kind ? '' : String(page * PAGE);
  do {
    const skip = pageToken ? 0 : page * PAGE;
    const answer = await call('list_rows', { missionId, kind, includeMissing: !kind, pageSize: PAGE - entries.length, pageToken, skip });
    entries.push(...answer.entries);
    pageToken = answer.nextPageToken;
  } while (pageToken && entries.length < PAGE);
  return entries;
}

/** @param {string} missionId @param {string} kind @param {{size: number, observed: number}} props */
function sheet(missionId, kind, props) {
  return part(kind, props, (redraw) => {
    /** A page that was loaded when there were fewer rows is shown until it has been loaded again. @type {Map<number, {entries: ItemRow[], observed: number}>} */
    const pages = new Map();
    /** @type {Failure | null} */
    let failure = null;
    let [scrolled, isLoading] = [0, false];
    /** @param {number} page @param {number} observed */
    const load = async (page, observed) => {
      isLoading = true;
      if (pages.size > KEPT_PAGES) pages.delete([...pages.keys()][0]);
      await loadPage(missionId, kind, page).then((entries) => pages.set(page, { entries, observed }), (error) => (failure = error));
      isLoading = false;
      redraw();
    };
    const onscroll = (/** @type {{target: Element}} */ { target }) => {
      scrolled = target.scrollTop;
      redraw();
    };
    const retry = () => {
      failure = null;
      redraw();
    };
    return ({ size, observed }) => {
      const port = Math.round(0.62 * innerHeight);
      const top = scrolled * Math.max(1, (size * HEIGHT - port) / (MAX_PIXELS - port));
      const first = Math.floor(top / HEIGHT);
      const indexes = Array.from({ length: Math.min(Math.ceil(port / HEIGHT) + 1, size - first) }, (_, at) => first + at);
      const due = indexes.map((at) => Math.floor(at / PAGE)).find((page) => pages.get(page)?.observed !== observed);
      if (due !== undefined && !isLoading && !failure) load(due, observed);
      const rows = size ? indexes.map((at) => line(pages.get(Math.floor(at / PAGE))?.entries[at % PAGE])) : h('p.blank', 'No rows.');
      return [
        failure && problem(failure, h('button', { onclick: retry }, 'Try again')),
        h('.card.sheet', h('.entry.head', ['#', 'Item', 'Kind', 'Says', 'Host', 'Time'].map((heading) => h('span', heading))),
          h('.port', { tabindex: 0, 'aria-label': 'Rows', onscroll },
            h('.extent', { style: { height: `${Math.min(MAX_PIXELS, Math.max(2, size) * HEIGHT)}px` } }, h('.window', { style: { top: `${scrolled - (top % HEIGHT)}px` } }, rows)))),
      ];
    };
  });
}

/** @param {ItemRow | undefined} entry */
function line(entry) {
  if (!entry) return h('.entry', h('span'), h('span.note', '…'));
  const { item, row, position, status } = entry;
  const took = row?.startTime && duration((Date.parse(row.endTime) - Date.parse(row.startTime)) / 1000);
  const cells = [number(position), item.id, badge(status), row?.reason || row?.output, row?.host, took];
  return h('button.entry', { 'data-key': position, onclick: () => showRow(entry) }, cells.map((cell) => h('span', cell)));
}

/** @param {ItemRow} entry */
function showRow({ item, row, status }) {
  const evidence = row?.evidence.map(({ name, holds, detail }) => [name, `${holds ? '✓' : '✗'} ${detail}`]) ?? [];
  const parts = [['kind', badge(status)], ['item', item.json], ['reason', row?.reason], ...evidence, ['output', row?.output], ['commit', row?.commit]];
  show(item.id, h('dl.remarks', parts.filter(([, text]) => text).map(([name, text]) => [h('dt', name), h('dd.said', text)])));
}
