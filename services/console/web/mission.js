// A mission as it runs: its money, its graph, its merge queue, and its jobs.

import { call, pages } from './api.js';
import { h, later, live, meter, section, table } from './dom.js';
import { amount, count, number, pill, spent, toneOf, words, setbackOf } from './format.js';
import { frame } from './frame.js';
import { jobsView } from './timeline.js';

const [MAX_JOBS, MAX_NODES] = [1000, 150];
const NODE = { width: 176, height: 52, across: 232, down: 68 };

/** Goes to the page that suits a mission best. */
export function missionPage(missionId) {
  const tab = (it) => (it.tally ? 'rows' : it.graph || it.state === 'MISSION_STATE_RUNNING' ? 'live' : 'compare');
  return later(() => call('get_mission', { missionId }), (it) => location.replace(`#/missions/${missionId}/${tab(it)}`));
}

export function livePage(missionId) {
  const jobs = jobsView();
  const load = async () => {
    const [mission, listed] = await Promise.all([call('get_mission', { missionId }), pages('list_jobs', 'jobs', { missionId }, MAX_JOBS)]);
    return { mission, listed, now: mission.state === 'MISSION_STATE_RUNNING' ? Date.now() : 0 };
  };
  const draw = ({ mission, listed, now }, refresh) => [
    frame(mission, 'live', refresh),
    h('.tiles', money(mission), progress(mission), mission.graph && queue(mission)),
    mission.graph ? mission.tasks.length > 0 && section('Tasks', '', graph(mission)) : section('Attempts', '', attempts(mission)),
    section('Jobs', listed.next ? `The first ${number(MAX_JOBS)}.` : 'Choose one for its log, and for why it ran where it did.', jobs.timeline(mission, listed.items, now)),
  ];
  return [live(load, draw), jobs.detail];
}

const tile = (title, figure, ...more) => h('.card.padded.tile', h('.eyebrow', title), h('strong', figure), more);

function money({ budget, spending, tasks }) {
  const [measure, field] = budget?.total?.tokens && !budget.total.microUsd ? ['tokens', 'inputTokens outputTokens cacheReadTokens cacheWriteTokens'] : ['microUsd', 'costMicroUsd'];
  // An attempt's report counts the run that is under way too, which its charges do not yet.
  const told = (it) => field.split(' ').reduce((sum, name) => sum + Number(it.report?.usage?.[name] ?? 0), 0);
  const unsettled = tasks.flatMap((it) => it.attempts).filter((it) => it.activeSince).reduce((sum, it) => sum + Math.max(0, told(it) - Number(it.spending?.measured?.[measure] ?? 0)), 0);
  const measured = Number(spending?.measured?.[measure] ?? 0) + unsettled;
  const figure = measured ? amount({ [measure]: measured }) + (spending?.unknown ? ' + unknown' : '') : spent(spending) || 'Nothing yet';
  const share = (measured + Number(spending?.assumed?.[measure] ?? 0)) / budget?.total?.[measure];
  return tile('Spent', figure, budget && meter(share, share > 0.9 ? 'warn' : ''), h('p.note', budget ? `of a budget of ${amount(budget.total)}` : 'It has no budget.'));
}

function progress({ tally, graph, tasks }) {
  const states = graph ? Object.entries(graph.phases).map(([name, how]) => [words(name) || name.toLowerCase(), how]) : [...Map.groupBy(tasks[0].attempts, (it) => words(it.state))].map(([name, all]) => [name, all.length]);
  const counts = (tally ? Object.entries(tally.kinds) : states).filter((it) => it[1]);
  const all = tally?.expected ?? counts.reduce((sum, it) => sum + it[1], 0);
  return tile('Progress', tally ? `${number(tally.observed)} of ${count(all, 'item')}` : count(all, graph ? 'task' : 'attempt'),
    h('.meter', counts.map(([name, how]) => h(`i.${toneOf(name) || (tally ? 'good' : 'idle')}`, { style: { width: `${(100 * how) / all}%` } }))),
    h('p.note', counts.map(([name, how]) => `${number(how)} ${name}`).join(', ')));
}

function queue({ graph, tasks }) {
  const waiting = tasks.filter((it) => ['merging', 'queued'].includes(words(it.phase)));
  return tile('Merge queue', waiting.length ? count(waiting.length, 'winner') : 'Empty',
    h('.about', waiting.slice(0, 12).map((it) => pill(`${it.id} ${words(it.phase)}`, 'busy'))),
    h('p.note', graph.waitsForOthers ? 'It waits for another mission. ' : '', `${count(graph.checkRuns, 'run')} of the checks so far; at `, h('code', graph.commit.slice(0, 8))));
}

const attempts = ({ tasks: [task] }) =>
  table(['Attempt', 'State', 'Latest', 'Cost'], task.attempts.map((it) =>
    [h('strong', it.id), pill(words(it.state)), h('span.clipped', it.question || it.activity || it.failure?.message || setbackOf(it) || it.report?.lastAction), spent(it.spending)]));

/** Each task stands to the right of all that it needs. Of a large graph, those that are furthest from done are drawn. */
function graph(mission) {
  const urgency = (it) => ['warn', 'bad', 'busy', '', 'good'].indexOf(toneOf(words(it.phase)));
  const drawn = new Set(mission.tasks.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, MAX_NODES));
  const tasks = new Map(mission.tasks.filter((it) => drawn.has(it)).map((it) => [it.id, it]));
  const needs = new Map(mission.spec.tasks.map((it) => [it.id, it.needs.filter((id) => tasks.has(id))]));
  const [places, heights] = [new Map(), []];
  const place = (id) => {
    if (!places.has(id)) {
      const column = Math.max(-1, ...(needs.get(id) ?? []).map((it) => place(it).column)) + 1;
      heights[column] = (heights[column] ?? 0) + 1;
      places.set(id, { column, x: column * NODE.across, y: (heights[column] - 1) * NODE.down });
    }
    return places.get(id);
  };
  const node = ({ id, phase, failure }) =>
    h(`a.node.${toneOf(words(phase))}`, { href: `#/missions/${mission.id}/compare/${id}`, title: failure?.message, style: { left: `${place(id).x}px`, top: `${place(id).y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` } },
      h('strong.clipped', id), h('span', words(phase)));
  const edge = (from, to) => {
    const [x, y, middle] = [from.x + NODE.width, from.y + NODE.height / 2, to.x - (NODE.across - NODE.width) / 2];
    return h('path', { d: `M${x} ${y}C${middle} ${y} ${middle} ${to.y + NODE.height / 2} ${to.x} ${to.y + NODE.height / 2}` });
  };
  const nodes = [...tasks.values()].map(node);
  const edges = [...tasks.keys()].flatMap((id) => (needs.get(id) ?? []).map((it) => edge(place(it), place(id))));
  const size = { width: (heights.length - 1) * NODE.across + NODE.width, height: (Math.max(...heights) - 1) * NODE.down + NODE.height };
  return h('.card.padded.scrolls.tall', { 'data-scroll': 'graph' }, h('.graph', h('svg', { ...size, 'aria-hidden': 'true' }, edges), nodes),
    tasks.size < mission.tasks.length && h('p.note', `${count(mission.tasks.length - tasks.size, 'more task')} are not drawn.`));
}
