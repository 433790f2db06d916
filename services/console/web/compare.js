// @ts-check
// A task's candidates side by side, with the evidence on them. The report has this too, without the controls.

import { diff } from './diff.js';
import { facts, h, part, problem, prose, section, sentence } from './dom.js';
import { badge, change, duration, pill, setbackOf, spent, tokens, words } from './format.js';
import { gallery, isPicture, screenshots } from './pictures.js';

/** @param {Comparison} data @param {Loader} loader @param {Controls} [controls] */
export function comparison(data, loader, controls) {
  const [task] = data.mission.tasks;
  const place = (/** @type {Attempt} */ { id }) => task.verdict?.standings.findIndex(({ attemptId }) => attemptId === id) ?? 0;
  const attempts = task.attempts.toSorted((a, b) => place(a) - place(b));
  const changed = attempts.filter(({ candidate }) => candidate);
  return [
    task.failure && task.status?.tone === 'bad' && problem({ ...task.failure, message: `this task is ${task.status.text}: ${task.failure.message}` }),
    verdict(task, controls),
    h('.candidates', attempts.map((attempt) => card(data, attempt, loader, controls))),
    screenshots(task, attempts, loader),
    controls?.previews(changed),
    data.grid.length > 0 && section('Tests', 'A test has a row of its own if it failed somewhere.', grid(data.grid, attempts)),
    changed.length > 1 && betweenTwo(changed, loader),
    theTask(data.mission, loader),
  ];
}

/** Why the winner or the leader is thought to do the task. @param {Task} task */
export function assuranceOf({ verdict: ranking, winner, assurance, assuranceStatus }) {
  const grounds = assurance === 'disputed' ? ranking?.dispute : ranking?.standings.find(({ attemptId }) => attemptId === (winner || ranking.leader))?.grounds;
  return assuranceStatus && h('p', badge(assuranceStatus), ' ', grounds && sentence(grounds));
}

/** @param {Task} task @param {Controls} [controls] */
function verdict(task, controls) {
  const { verdict: ranking, winner, pickedByPerson, openQuestion, status } = task;
  if (status?.text === 'unchanged') return h('.notice.idle', h('strong', 'This item needed no change.'));
  if (!ranking) return null;
  const picked = pickedByPerson && `A person picked ${winner}${winner === ranking.leader ? '' : ', overruling this'}. `;
  const notes = [ranking.close && 'The call was close. ', picked, ...ranking.notes.map((note) => [sentence(note), ' '])].filter(Boolean);
  return [
    h(`.notice.${status?.tone === 'bad' ? 'idle' : task.assuranceStatus?.tone ?? 'warn'}`, { 'data-key': 'verdict' }, h('div', assuranceOf(task),
      h('.eyebrow', ranking.leader ? `Why ${ranking.leader} leads` : 'No leader'), h('strong', prose(ranking.reason)), notes.length > 0 && h('p', notes))),
    openQuestion && h('.notice.warn', h('div', h('.eyebrow', 'The judge asks'), h('strong', prose(openQuestion.text))), controls?.answer(openQuestion)),
  ];
}

/** @param {Comparison} data @param {Attempt} attempt @param {Loader} loader @param {Controls} [controls] */
function card(data, attempt, loader, controls) {
  const [task] = data.mission.tasks;
  const standing = task.verdict?.standings.find(({ attemptId }) => attemptId === attempt.id);
  const checks = attempt.scorecard?.checks ?? [];
  const isEjected = attempt.id === task.winner && task.status?.tone === 'bad';
  const rank = !isEjected && (attempt.id === task.winner ? 'winner' : attempt.id === task.verdict?.leader && 'leader');
  const used = attempt.spending?.measured?.tokens;

  const sent = task.directions.filter(({ state }) => words(state) !== 'withdrawn').flatMap(({ comments, sender }) => comments.map((comment) => ({ ...comment, sender })));
  const comments = [...sent, ...(controls?.drafts ?? [])].filter(({ tree, attemptId }) => tree === attempt.candidate?.tree && attempt.id.startsWith(attemptId));
  const review = { comments, mayComment: Boolean(controls?.comment && attempt.mayHear), comment: controls?.comment };
  return h(`article.card.candidate.${rank ? 'first' : ''}`, { 'aria-label': attempt.id, 'data-key': attempt.id },
    h('header',
      h('div', h('h2', attempt.id, ' ', rank && pill(rank, 'solid'), ' ', badge(isEjected ? task.status : attempt.status)), h('.note.clipped', { title: attempt.label }, attempt.label)),
      controls?.buttons(attempt)),
    facts([
      ['Checks', checks.length ? `${checks.filter(({ passed }) => passed).length}/${checks.length}` : '–'],
      ['Change', change(attempt.candidate?.stat) ?? '–'],
      ['Time', duration(attempt.duration) || '–'],
      ['Cost', h('span', { title: used && tokens(used) }, spent(attempt.spending) || '–')],
      ['Judge', standing?.judgeScore?.toString()],
    ]),
    account(data, attempt, standing, loader),
    h('.changes', attempt.candidate
      ? diff({ left: null, right: attempt, loader }, review)
      : h('p.blank', attempt.activeSince ? 'Its change shows here once it has finished.' : 'No change.')));
}

/** How an attempt fared, and why. @param {Comparison} data @param {Attempt} attempt @param {Standing | undefined} standing @param {Loader} loader */
function account({ mission, ballots }, attempt, standing, loader) {
  const { report, scorecard } = attempt;
  const marks = ballots.flatMap((ballot) => ballot.marks).filter(({ attemptId, comment }) => attemptId === attempt.id && comment);
  const remarks = standing?.remarks.filter(({ topic }) => topic !== 'judge').map(({ topic, text }) => [topic, text]) ?? [];
  const denials = report?.denials.map(({ tool, count, hint }) => ['denied', `${tool}, ${count}× (${hint})`]) ?? [];
  const approach = mission.spec.tasks[0]?.attempts.find(({ id }) => id === attempt.id)?.approach ?? '';
  const evidence = [['approach', approach], ...remarks, ...denials, ['its words', report?.summary ?? '']].filter(([, text]) => text);
  const [failure, doing] = [attempt.failure ?? scorecard?.failure, attempt.activity || (attempt.activeSince && report?.lastAction)];
  const failed = scorecard?.checks.filter(({ passed }) => !passed) ?? [];
  /** @param {Check} check */
  const failedCheck = ({ command, timedOut, lastLine, lastLines }) =>
    h('.failed-check', h('p', h('code', command), timedOut ? ' timed out' : ' failed'), h('pre.quote', { tabindex: 0 }, lastLines || lastLine || 'It printed nothing.'));
  return h('.account',
    attempt.question && h('.notice.warn', h('p.said', attempt.question)),
    setbackOf(attempt) && h('p.note', setbackOf(attempt)),
    failure ? problem(failure) : standing && !(failed.length && attempt.status.tone === 'bad') && h('p', sentence(`It ${standing.reason}`)),
    failed.map(failedCheck),
    doing && h('p.note.clipped', doing),
    marks.length > 0 && h('blockquote', h('.note', 'The judge'), [...new Set(marks.map(({ comment }) => comment))].map((comment) => h('p', comment))),
    gallery(scorecard?.checks.flatMap(({ images }) => images).map(({ path, content }) => [path, content]) ?? [], loader),
    (remarks.length > 0 || report?.summary) && h('details', h('summary', 'Evidence'), h('dl.remarks', evidence.map(([topic, text]) => [h('dt', topic), h('dd', prose(text))]))));
}

/** @param {GridSection[]} sections @param {Attempt[]} attempts */
function grid(sections, attempts) {
  const ids = ['', ...attempts.map(({ id }) => id)];
  /** @param {GridSection['rows'][0]['cells'][string]} run */
  const cell = (run) => (run
    ? h(`td.${run.passed ? 'pass' : 'fail'}`, { 'aria-label': `${run.passed ? 'passed' : 'failed'} ${run.note}` }, `${run.passed ? '✓' : '✗'} ${run.note}`)
    : h('td', { 'aria-label': 'not run' }, '·'));
  /** @param {GridSection} group */
  const body = ({ title, rows }) => h('tbody', h('tr', h('th.group', { colspan: ids.length + 1 }, title)),
    rows.map(({ name, isTest, cells }) => h('tr', h(`th.${isTest ? 'test' : ''}`, { scope: 'row' }, h('code', name)), ids.map((id) => cell(cells[id])))));
  return h('.card.scrolls', { tabindex: 0 }, h('table.grid', h('thead', h('tr', h('td'), ids.map((id) => h('th', { scope: 'col' }, id || 'base')))), sections.map(body)));
}

/** @param {Attempt[]} attempts @param {Loader} loader */
function betweenTwo(attempts, loader) {
  return part('between two', attempts, (redraw) => {
    const chosen = ['', ''];
    return (latest) => {
      const sides = chosen.map((id, side) => latest.find((attempt) => attempt.id === id) ?? latest[side]);
      /** @param {string} name @param {number} side */
      const choice = (name, side) => {
        const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => {
          chosen[side] = target.value;
          redraw();
        };
        return h('select', { 'aria-label': name, onchange }, latest.map(({ id }) => h('option', { 'data-key': id, selected: id === sides[side].id }, id)));
      };
      return section('Between two', h('.actions', choice('From', 0), '→', choice('To', 1)), h('.card', diff({ left: sides[0], right: sides[1], loader })));
    };
  });
}

/** @param {Mission} mission @param {Loader} loader */
function theTask({ spec, tasks: [{ directions }] }, loader) {
  const { prompt = '', inputs = [] } = spec.tasks[0] ?? {};
  const others = inputs.map(({ name }) => name).filter((name) => !isPicture(name));
  return prompt.trim() && section('The task', '', h('.card.padded', h('p.said', prompt.trim()),
    gallery(inputs.filter(({ name }) => isPicture(name)).map(({ name, content }) => [name, content]), loader),
    others.length > 0 && h('p.note', `Attached: ${others.join(', ')}`),
    directions.map(({ kind, sender, state, text }) => h('blockquote', h('.note', `${words(kind)} from ${sender}, ${words(state)}`), h('p.said', text)))));
}
