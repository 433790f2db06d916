// @ts-check
// Jobs on their hosts over time, and the log and placement of the one that is chosen.

import { call, stream } from './api.js';
import { h, later, part, problem, section, table } from './dom.js';
import { badge, duration, pill, words } from './format.js';
import { sleep } from './live.js';

/** Of each log, a page keeps about this many characters from the end. */
const KEPT = 256 << 10;

/** @typedef {{job: Job, start: number, end: number}} Span */

/** @param {Job} job */
export const jobName = (job) => [job.taskId !== 'race' && job.taskId.replace(/^_/, ''), job.attemptId, words(job.kind)].filter(Boolean).join(' · ');

/** @param {LiveView} shown */
export function jobsView({ mission, jobs, hasMoreJobs }) {
  const props = { jobs: jobs.filter(({ startTime }) => startTime), hasMoreJobs, end: mission.status.tone === 'busy' ? 0 : Date.parse(mission.updateTime) };
  return part('jobs', props, (redraw, signal) => {
    let [chosen, isPinned, isGrowing] = ['', false, false];
    // The bars of running jobs grow with the clock, unless the server is out of reach.
    const clock = setInterval(() => isGrowing && !document.querySelector('.stale') && redraw(), 1000);
    signal.addEventListener('abort', () => clearInterval(clock));
    /** @param {string} id */
    const choose = (id) => {
      [chosen, isPinned] = [id, true];
      redraw();
    };
    return (latest) => {
      const running = latest.jobs.filter(({ finishTime }) => !finishTime);
      const isAttempt = (/** @type {Job} */ { kind }) => words(kind) === 'attempt';
      // Until the reader chooses or touches a log, the one shown is of a job that is running.
      const isStale = !isPinned && running.length > 0 && !running.some(({ id }) => id === chosen);
      const telling = running.filter(({ kind }) => !['cleanup', 'deliver', 'prepare'].includes(words(kind)));
      if (!chosen || isStale) chosen = (telling.find(isAttempt) ?? telling[0])?.id || chosen || latest.jobs.find(isAttempt)?.id || '';
      const job = latest.jobs.find(({ id }) => id === chosen);
      isGrowing = running.length > 0 && !latest.end;
      return [
        section('Jobs', latest.hasMoreJobs ? 'The first 1,000.' : 'Choose one for its log, and for why it ran where it did.', timeline(latest.jobs, latest.end || Date.now(), chosen, choose)),
        job && h('section.block', { 'data-key': job.id, onpointerdown: () => (isPinned = true), onkeydown: () => (isPinned = true) },
          h('header', h('h2', jobName(job), ' ', badge(job.status))), job.failure && problem(job.failure), log(job),
          h('details.more', h('summary', 'Why it ran there'), placement(job.id))),
      ];
    };
  });
}

/** @param {Job[]} jobs @param {number} now @param {string} chosen @param {(id: string) => void} choose */
function timeline(jobs, now, chosen, choose) {
  if (!jobs.length) return h('.card', h('p.blank', 'No job has started yet.'));
  const spans = jobs.map((job) => ({ job, start: Date.parse(job.startTime ?? ''), end: Date.parse(job.finishTime ?? '') || now }));
  const first = Math.min(...spans.map(({ start }) => start));
  const length = Math.max(1, ...spans.map(({ end }) => end - first));
  /** @param {Span} span */
  const bar = ({ job, start, end }) => {
    const style = { left: `${(100 * (start - first)) / length}%`, width: `${(100 * (end - start)) / length}%` };
    const title = `${jobName(job)}, ${job.status.text}, ${duration((end - start) / 1000)}`;
    const attributes = { style, title, 'aria-label': title, 'data-key': job.id, 'aria-pressed': String(job.id === chosen), onclick: () => choose(job.id) };
    return h(`button.bar.${job.status.tone}`, attributes, h('span', jobName(job)));
  };
  const hosts = [...Map.groupBy(spans, ({ job }) => job.host)];
  return h('.card.padded.timeline.tall',
    hosts.map(([name, own]) => h('.host', { 'data-key': name }, h('strong.clipped', name), h('div', lanes(own).map((lane) => h('.lane', lane.map(bar)))))),
    h('.host', h('div'), h('.axis', [0, 1, 2, 3, 4].map((quarter) => h('span', duration((length * quarter) / 4000))))));
}

/** Rows in which no two overlap. An attempt's jobs stay in one row where they can, and no job changes its row. @param {Span[]} spans */
function lanes(spans) {
  /** @type {Span[][]} */
  const all = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start)) {
    const free = all.filter(([last]) => last.end <= span.start);
    const own = free.find(([{ job }]) => job.attemptId === span.job.attemptId && job.taskId === span.job.taskId);
    const lane = own ?? free.find(([{ job }]) => all.length >= 8 || !job.attemptId);
    if (lane) lane.unshift(span);
    else all.push([span]);
  }
  return all.map((lane) => lane.toReversed());
}

/** Text is only ever added, and the view follows the end for as long as the reader is there. @param {Job} job */
function log(job) {
  return part(job.id, null, (redraw, signal) => {
    /** @type {Map<string, HTMLElement>} */
    const logs = new Map();
    const note = h('span.note', 'Nothing yet.');
    const screen = h('pre.log', { tabindex: 0, role: 'log', 'aria-live': 'off' }, note);
    /** @param {{name: string, text: string}} next */
    const add = ({ name, text }) => {
      if (!text) return;
      const isAtEnd = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 24;
      const body = logs.get(name) ?? h('span');
      if (!logs.has(name)) screen.append(h('b', `${name}\n`), body);
      logs.set(name, body);
      note.remove();
      body.append(h('span', text.slice(-KEPT)));
      for (let size = body.textContent?.length ?? 0; size > KEPT; body.firstChild?.remove()) size -= body.firstChild?.textContent?.length ?? size;
      if (isAtEnd) screen.scrollTop = screen.scrollHeight;
    };
    const follow = async () => {
      while (!signal.aborted) {
        let isFirst = true;
        const each = (/** @type {{name: string, text: string}[]} */ parts) => {
          // After a break the server sends it all again.
          if (isFirst && logs.size > 0) {
            logs.clear();
            screen.replaceChildren(note);
          }
          isFirst = false;
          parts.forEach(add);
        };
        const failure = await stream('log', { jobId: job.id, agent: job.agent, follow: !job.finishTime }, signal, each).catch((/** @type {Failure} */ error) => error);
        note.textContent = failure?.message ?? 'It printed nothing.';
        if (!failure || failure.reason) return;
        await sleep(2000);
      }
    };
    follow();
    return () => screen;
  });
}

/** @param {string} jobId */
export function placement(jobId) {
  /** @typedef {{name: string, fit: string, weight: number, score?: number, reason: string}} Ranked */
  /** @param {{placements: {jobPlaced?: {host: string, reassigned: string, ranking: Ranked[]}}[], ranking: Ranked[]}} explained */
  const draw = ({ placements, ranking }) => {
    const placed = placements.at(-1)?.jobPlaced;
    const row = (/** @type {Ranked} */ { name, fit, weight, score, reason }) =>
      [h('strong', name, ' ', name === placed?.host && pill('chosen', 'solid')), fit.slice(4).toLowerCase(), weight.toFixed(2), score?.toFixed(3), reason];
    return [h('p.note', placed?.reassigned || 'The lowest score gets the job, and an attempt stays with its worktree.'),
      table(['Host', 'Fits', 'Weight', 'Score', 'Reason'], (placed?.ranking ?? ranking).map(row))];
  };
  return later(() => call('explain_placement', { jobId }), draw, jobId);
}
