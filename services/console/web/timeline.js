// Jobs on their hosts over time, and the log and placement of the one that is chosen.

import { call, view } from './api.js';
import { fill, h, later, live, problem, section, table } from './dom.js';
import { duration, pill, words } from './format.js';

export const jobName = (job) => [job.taskId !== 'race' && job.taskId.replace(/^_/, ''), job.attemptId, words(job.kind)].filter(Boolean).join(' · ');

/** `timeline` is drawn anew as the mission changes, while `detail` stays and so keeps its place in a log. */
export function jobsView() {
  const detail = h('div');
  let chosen, latest;
  const choose = (id) => {
    chosen = id;
    document.querySelectorAll('.bar').forEach((it) => it.setAttribute('aria-pressed', it.dataset.key === id));
    const job = () => latest.jobs.find((it) => it.id === id);
    fill(detail, section(jobName(job()), '', log(() => latest.mission, job), h('details.more', h('summary', 'Why it ran there'), placement(id))));
  };
  const timeline = (mission, jobs, now) => {
    latest = { mission, jobs };
    const started = jobs.filter((it) => it.startTime).map((job) => ({ job, start: Date.parse(job.startTime), end: Date.parse(job.finishTime) || now || Date.parse(mission.updateTime) }));
    if (!started.length) return h('.card', h('p.blank', 'No job has started yet.'));
    const first = Math.min(...started.map((it) => it.start));
    const span = Math.max(1, ...started.map((it) => it.end - first));
    const agents = started.filter((it) => words(it.job.kind) === 'attempt');
    const usual = agents.find((it) => !it.job.result) ?? agents[0];
    if (!chosen && usual) choose(usual.job.id);
    const bar = ({ job, start, end }) => {
      const hasFailed = job.result?.failure || job.result?.checks.some((it) => !it.passed) && words(job.kind) === 'check';
      const tone = hasFailed ? 'bad' : { attempt: 'agent', vote: 'agent', items: 'agent', check: 'good', 'merge check': 'good' }[words(job.kind)] ?? '';
      const style = { left: `${(100 * (start - first)) / span}%`, width: `${(100 * (end - start)) / span}%` };
      const title = `${jobName(job)}, ${duration((end - start) / 1000)}`;
      return h(`button.bar.${tone}.${job.result ? '' : 'running'}`, { style, title, 'aria-label': title, 'data-key': job.id, 'aria-pressed': String(job.id === chosen), onclick: () => choose(job.id) }, h('span', jobName(job)));
    };
    const host = ([name, own]) => h('.host', h('strong.clipped', name), h('div', lanes(own).map((lane) => h('.lane', lane.map(bar)))));
    return h('.card.padded.timeline.tall', { 'data-scroll': 'timeline' }, [...Map.groupBy(started, (it) => it.job.host)].map(host),
      h('.host', h('div'), h('.axis', [0, 1, 2, 3, 4].map((it) => h('span', duration((span * it) / 4000))))));
  };
  return { timeline, detail };
}

/** Rows in which no two overlap. An attempt's jobs stay in one row where they can. */
function lanes(spans) {
  const all = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const free = all.filter((lane) => lane.at(-1).end <= span.start);
    const isOwn = ({ job }) => job.attemptId === span.job.attemptId && job.taskId === span.job.taskId;
    const isSpokenFor = (lane) => all.length < 8 && spans.some((it) => it.start > span.start && it.job.attemptId === lane.at(-1).job.attemptId && it.job.taskId === lane.at(-1).job.taskId);
    const lane = free.find((it) => isOwn(it.at(-1))) ?? free.find((it) => !isSpokenFor(it));
    if (lane) lane.push(span);
    else all.push([span]);
  }
  return all;
}

/** It follows the end for as long as the reader is there. */
function log(mission, job) {
  const screen = h('pre.log', { tabindex: 0, role: 'log', 'aria-live': 'off' });
  let final;
  const load = async () => {
    const [now, { id, graph, tasks, spec }] = [job(), mission()];
    const whose = { id, graph, spec: { policy: spec.policy }, tasks: tasks.filter((it) => it.id === now.taskId) };
    const ends = final ?? (await view('log', { job: now, mission: whose }));
    if (now.result) final = ends;
    return { ends, failure: now.result?.failure, isOver: Boolean(now.result) };
  };
  const draw = ({ ends, failure, isOver }) => {
    const [top, isAtEnd] = [screen.scrollTop, screen.scrollHeight - screen.scrollTop - screen.clientHeight < 24];
    const printed = ends.filter((it) => it.text);
    fill(screen, printed.length ? printed.map((it) => [h('b', `${it.name}\n`), `${it.text}\n`]) : isOver ? 'It printed nothing.' : 'Nothing yet.');
    queueMicrotask(() => (screen.scrollTop = isAtEnd ? screen.scrollHeight : top));
    return [failure && problem(failure), screen];
  };
  return live(load, draw, 700);
}

export function placement(jobId) {
  const draw = ({ placements, ranking }) => {
    const placed = placements.at(-1)?.jobPlaced;
    const row = (it) => [h('strong', it.name, ' ', it.name === placed?.host && pill('chosen', 'solid')), it.fit.slice(4).toLowerCase(), it.weight.toFixed(2), it.score?.toFixed(3), it.reason];
    return [h('p.note', placed?.reassigned || 'The lowest score gets the job, and an attempt stays with its worktree.'), table(['Host', 'Fits', 'Weight', 'Score', 'Reason'], (placed?.ranking ?? ranking).map(row))];
  };
  return later(() => call('explain_placement', { jobId }), draw);
}
