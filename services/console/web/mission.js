// @ts-check
// A mission as it runs: its money, its tasks or attempts, and its jobs.

import { call, view } from './api.js';
import { h, later, meter, section, table } from './dom.js';
import { amount, badge, count, number, setbackOf, spent } from './format.js';
import { frame } from './frame.js';
import { batches, graph, outcomes } from './graph.js';
import { live } from './live.js';
import { jobsView } from './timeline.js';

/** Goes to the page that suits a mission best. @param {string} missionId */
export function missionPage(missionId) {
  const tab = (/** @type {Mission} */ mission) => (mission.tally ? 'rows' : mission.graph || mission.status.tone === 'busy' ? 'live' : 'compare');
  return later(() => call('get_mission', { missionId }), (mission) => void location.replace(`#/missions/${missionId}/${tab(mission)}`));
}

/** @param {string} missionId */
export function livePage(missionId) {
  /** @param {LiveView} shown @param {Refresh} refresh */
  const draw = (shown, refresh) => {
    const { mission } = shown;
    return [
      frame(mission, 'live', refresh),
      h('.tiles', money(mission), progress(shown), queue(mission)),
      mission.graph ? mission.tasks.length > 0 && [graph(shown), outcomes(mission, refresh), batches(mission)] : attempts(mission),
      jobsView(shown),
    ];
  };
  return live(() => view('live', { missionId }), draw, { missionId });
}

/** @param {string} title @param {string} figure @param {...Child} more */
const tile = (title, figure, ...more) => h('.card.padded.tile', h('.eyebrow', title), h('strong', figure), more);

/** @param {Mission} mission */
function money({ budget, spending, tasks }) {
  const isInTokens = budget?.total?.tokens && !budget.total.microUsd;
  const [measure, ...fields] = isInTokens ? ['tokens', 'inputTokens', 'outputTokens', 'cacheReadTokens', 'cacheWriteTokens'] : ['microUsd', 'costMicroUsd'];
  // An attempt's report counts the run that is under way too, which its charges do not yet.
  const uncharged = (/** @type {Attempt} */ { report, spending: charged }) =>
    Math.max(0, fields.reduce((sum, field) => sum + Number(report?.usage?.[field] ?? 0), 0) - Number(charged?.measured?.[measure] ?? 0));
  const active = tasks.flatMap((task) => task.attempts).filter(({ activeSince }) => activeSince);
  const measured = active.reduce((sum, attempt) => sum + uncharged(attempt), Number(spending?.measured?.[measure] ?? 0));
  const figure = measured ? amount({ [measure]: measured }) + (spending?.unknown ? ' + unknown' : '') : spent(spending) || 'Nothing yet';
  const share = (measured + Number(spending?.assumed?.[measure] ?? 0)) / Number(budget?.total?.[measure]);
  return tile('Spent', figure, budget && meter(share, share > 0.9 ? 'warn' : ''), h('p.note', budget ? `of a budget of ${amount(budget.total)}` : 'It has no budget.'));
}

/** @param {LiveView} shown */
function progress({ mission, counts: ofTasks }) {
  const { tally } = mission;
  const counts = (tally ? mission.rowCounts : ofTasks).filter((each) => each.count > 0);
  const all = tally?.expected ?? counts.reduce((sum, each) => sum + each.count, 0);
  return tile('Progress', tally ? `${number(tally.observed)} of ${count(all, 'item')}` : count(all, mission.graph ? 'task' : 'attempt'),
    h('.meter', counts.map((each) => h(`i.${each.status.tone}`, { style: { width: `${(100 * each.count) / all}%` } }))),
    h('p.note', counts.map((each) => `${number(each.count)} ${each.status.text}`).join(', ')));
}

/** @param {Mission} mission */
function queue({ graph: state, tasks }) {
  const waiting = tasks.filter(({ status }) => status?.text === 'merging' || status?.text === 'queued');
  return state && tile('Merge queue', waiting.length ? count(waiting.length, 'winner') : 'Empty',
    h('p.note', state.waitsForOthers && 'It waits for another mission. ', `${count(state.checkRuns, 'run')} of the checks so far; at `, h('code', state.commit.slice(0, 8))));
}

/** @param {Mission} mission */
function attempts({ tasks: [task] }) {
  const latest = (/** @type {Attempt} */ attempt) => attempt.question || attempt.activity || attempt.failure?.message || setbackOf(attempt) || attempt.report?.lastAction;
  const rows = task.attempts.map((attempt) => [h('strong', attempt.id), badge(attempt.status), h('span.clipped', latest(attempt)), spent(attempt.spending)]);
  return section('Attempts', '', table(['Attempt', 'State', 'Latest', 'Cost'], rows));
}
