// A fan-out's rows. Only those in view are loaded and drawn, so their number does not matter.

import { call } from './api.js';
import { fill, h, live, problem } from './dom.js';
import { duration, number, pill } from './format.js';
import { frame } from './frame.js';

const [HEIGHT, PAGE, KEPT_PAGES] = [36, 200, 50];
/** Browsers lay out nothing much taller, so past this the scroll bar moves faster than the rows. */
const MAX_PIXELS = 15e6;

export function rowsPage(missionId) {
  const [list, detail] = [h('div'), h('div')];
  let kind = '', sheet;
  const draw = (mission, refresh) => {
    const { expected, kinds } = mission.tally ?? { expected: 0, kinds: {} };
    const show = (chosen) => {
      kind = chosen;
      sheet = scroller(missionId, kind, (entry) => fill(detail, inFull(entry)));
      fill(list, sheet.element);
      document.querySelectorAll('.chip').forEach((it) => it.setAttribute('aria-pressed', it.dataset.key === kind));
      sheet.reset(kind ? kinds[kind] : expected);
    };
    if (sheet) sheet.reset(kind ? kinds[kind] : expected);
    else show('');
    const chip = ([name, how]) => h('button.chip', { 'data-key': name, 'aria-pressed': String(name === kind), onclick: () => show(name) }, name || 'all', ' ', h('b', number(how)));
    return [frame(mission, 'rows', refresh), h('.actions.chips', [['', expected], ...Object.entries(kinds)].map(chip), mission.verdict && h('span.note', 'Verdict ', pill(mission.verdict)))];
  };
  return [live(async () => ({ ...(await call('get_mission', { missionId })), rows: [] }), draw, 2000), list, detail];
}

function scroller(missionId, kind, choose) {
  const [errorBox, rows, extent] = [h('div'), h('.window'), h('.extent')];
  const port = h('.port', { tabindex: 0, 'aria-label': 'Rows', onscroll: () => draw() }, fill(extent, rows));
  let size = 0, loaded = new Map(), stale = new Map(), isLoading = false;

  // An item's position is its page token. Rows of one kind have gaps, so those before a page are skipped.
  const load = async (page) => {
    const [into, entries] = [loaded, []];
    let pageToken = kind ? '' : String(page * PAGE);
    do {
      const skip = pageToken ? 0 : page * PAGE;
      const answer = await call('list_rows', { missionId, kind, includeMissing: !kind, pageSize: PAGE - entries.length, pageToken, skip });
      entries.push(...answer.entries);
      pageToken = answer.nextPageToken;
    } while (pageToken && entries.length < PAGE);
    if (into.size > KEPT_PAGES) into.delete(into.keys().next().value);
    into.set(page, entries);
  };
  const draw = () => {
    const fits = Math.ceil(port.clientHeight / HEIGHT) || 20;
    const stretch = Math.max(1, (size * HEIGHT - port.clientHeight) / (MAX_PIXELS - port.clientHeight));
    const top = port.scrollTop * stretch;
    const first = Math.floor(top / HEIGHT);
    const indexes = Array.from({ length: Math.min(fits + 1, size - first) }, (_, at) => first + at);
    const pageOf = (index) => Math.floor(index / PAGE);
    const focused = rows.contains(document.activeElement) && document.activeElement.dataset.key;
    rows.style.top = `${port.scrollTop - (top % HEIGHT)}px`;
    fill(rows, size ? indexes.map((at) => line((loaded.get(pageOf(at)) ?? stale.get(pageOf(at)))?.[at % PAGE], choose)) : h('p.blank', 'No rows.'));
    if (focused) (rows.querySelector(`[data-key="${focused}"]`) ?? port).focus({ preventScroll: true });
    const missing = indexes.map(pageOf).find((page) => !loaded.has(page));
    if (missing === undefined || isLoading) return;
    isLoading = true;
    load(missing).finally(() => (isLoading = false)).then(() => (fill(errorBox), draw()), (error) => fill(errorBox, problem(error, h('button', { onclick: draw }, 'Try again'))));
  };
  const reset = (count) => {
    [size, stale, loaded] = [count, loaded, new Map()];
    extent.style.height = `${Math.min(MAX_PIXELS, Math.max(2, size) * HEIGHT)}px`;
    draw();
  };
  const head = h('.entry.head', ['#', 'Item', 'Kind', 'Says', 'Host', 'Time'].map((it) => h('span', it)));
  return { element: h('div', errorBox, h('.card.sheet', head, port)), reset };
}

function line(entry, choose) {
  if (!entry) return h('.entry', h('span'), h('span.note', '…'));
  const { item, row, position } = entry;
  const took = row?.startTime && duration((Date.parse(row.endTime) - Date.parse(row.startTime)) / 1000);
  const kind = row ? pill(row.kind, row.kind === 'hold' ? 'warn' : 'good') : pill('no row');
  return h('button.entry', { 'data-key': position, onclick: () => choose(entry) }, [number(position), item.id, kind, row?.reason || row?.output, row?.host, took].map((it) => h('span', it)));
}

function inFull({ item, row }) {
  const evidence = row?.evidence.map((it) => [it.name, `${it.holds ? '✓' : '✗'} ${it.detail}`]) ?? [];
  const parts = [['item', item.json], ['reason', row?.reason], ...evidence, ['output', row?.output], ['commit', row?.commit]];
  return h('.card.padded.block', h('h2', item.id), h('dl.remarks', parts.filter((it) => it[1]).map(([name, text]) => [h('dt', name), h('dd.said', text)])));
}
