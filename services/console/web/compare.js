// A task's candidates side by side, with the evidence on them. The report has this too, without `hands`.

import { split, unified } from './diff.js';
import { facts, fill, h, keeper, later, problem, prose, section, sentence } from './dom.js';
import { change, count, duration, pill, questionOf, spent, tokens, toneOf, words, setbackOf } from './format.js';

/**
 * `diffOf(left, right)` loads the difference between two diffs, of which the first may be null.
 * `hands` has what the viewer may do: `buttons(attempt)`, `remark(attempt)` for a line, and `answer(question)`.
 * `keep` is the page's `keeper`.
 */
export function comparison(data, diffOf, hands, keep = keeper()) {
  const [task] = data.mission.tasks;
  const standings = task.verdict?.standings ?? [];
  const place = (attempt) => standings.findIndex((it) => it.attemptId === attempt.id);
  const attempts = task.attempts.toSorted((a, b) => place(a) - place(b));
  const card = (attempt) => candidate({ data, task, attempt, standing: standings[place(attempt)], diffOf, hands, keep });
  const changed = attempts.filter((it) => it.candidate);
  const prompt = data.mission.spec.tasks[0]?.prompt.trim();
  return [
    verdict(data.mission, task, hands),
    h('.candidates', { 'data-scroll': 'candidates' }, attempts.map(card)),
    data.grid.length > 0 && section('Tests', 'A test has a row of its own if it failed somewhere.', grid(data.grid, attempts)),
    keep(changed.map((it) => [it.id, it.commit]), () => difference(changed, diffOf)),
    prompt && section('The task', '', h('.card.padded', h('p.said', prompt),
      task.directions.map((it) => h('blockquote', h('.note', `${words(it.kind)} from ${it.sender}, ${words(it.state)}`), h('p.said', it.text))))),
  ];
}

function verdict(mission, task, hands) {
  const { verdict, winner, assurance, pickedByPerson, failure } = task;
  if (!verdict) return failure && problem(failure);
  const picked = pickedByPerson && `A person picked ${winner}${winner === verdict.leader ? '' : ', overruling this'}.`;
  const notes = [verdict.close && 'The call was close.', picked, ...verdict.notes.map(sentence)].filter(Boolean);
  const grounds = assurance === 'disputed' ? verdict.dispute : verdict.standings.find((it) => it.attemptId === (winner || verdict.leader))?.grounds;
  const question = questionOf(mission, task);
  return [
    h(`.notice.${toneOf(assurance) || 'warn'}`,
      h('div',
        assurance && h('p', pill(assurance, 'solid'), ' ', grounds && prose(`${grounds}.`)),
        h('.eyebrow', verdict.leader ? `Why ${verdict.leader} leads` : 'No leader'), h('strong', prose(verdict.reason)), notes.length > 0 && h('p', prose(notes.join(' '))))),
    question && h('.notice.warn', h('div', h('.eyebrow', 'The judge asks'), h('strong', prose(question.text))), hands?.answer(question)),
  ];
}

function candidate({ data, task, attempt, standing, diffOf, hands, keep }) {
  const checks = attempt.scorecard?.checks ?? [];
  const badge = attempt.id === task.winner ? 'winner' : attempt.id === task.verdict?.leader && 'leader';
  const marks = data.ballots.flatMap((it) => it.marks).filter((it) => it.attemptId === attempt.id && it.comment);
  const remarks = standing?.remarks.filter((it) => it.topic !== 'judge') ?? [];
  const used = attempt.spending?.measured?.tokens;
  const approach = data.mission.spec.tasks[0]?.attempts.find((it) => it.id === attempt.id)?.approach;
  const doing = attempt.activeSince && (attempt.activity || attempt.report?.lastAction);
  const denials = (attempt.report?.denials ?? []).map((it) => ['denied', `${it.tool}, ${it.count}× (${it.hint})`]);
  const evidence = [['approach', approach], ...remarks.map((it) => [it.topic, it.text]), ...denials, ['its words', attempt.report?.summary]].filter((it) => it[1]);
  const remark = hands?.remark(attempt);
  return h(`article.card.candidate.${badge ? 'first' : ''}`, { 'aria-label': attempt.id },
    h('header',
      h('div', h('h2', attempt.id, ' ', badge && pill(badge, 'solid'), ' ', pill(words(attempt.state))), h('.note.clipped', { title: attempt.label }, attempt.label)),
      hands?.buttons(attempt)),
    facts([
      ['Checks', checks.length ? `${checks.filter((it) => it.passed).length}/${checks.length}` : '–'],
      ['Change', change(attempt.candidate?.stat) ?? '–'],
      ['Time', duration(attempt.duration) || '–'],
      ['Cost', h('span', { title: used && tokens(used) }, spent(attempt.spending) || '–')],
      ['Judge', standing?.judgeScore?.toString()],
    ]),
    h('.account',
      attempt.question && h('.notice.warn', h('p.said', attempt.question)),
      setbackOf(attempt) && h('p.note', setbackOf(attempt)),
      attempt.failure ? problem(attempt.failure) : standing && h('p', sentence(`It ${standing.reason}`)),
      doing && h('p.note.clipped', doing),
      marks.length > 0 && h('blockquote', h('.note', 'The judge'), [...new Set(marks.map((it) => it.comment))].map((it) => h('p', it))),
      (remarks.length > 0 || attempt.report?.summary) && keep([attempt.id, evidence], () =>
        h('details', h('summary', 'Evidence'), h('dl.remarks', evidence.map(([topic, text]) => [h('dt', topic), h('dd', prose(text))]))))),
    h('.changes', { 'data-scroll': attempt.id }, attempt.candidate
      ? keep([attempt.id, attempt.commit, Boolean(remark)], () => later(() => diffOf(null, attempt.candidate.diff), (files) => unified(files, remark)))
      : h('p.blank', attempt.activeSince ? 'Its change shows here once it has finished.' : 'No change.')));
}

function grid(sections, attempts) {
  const columns = [{ id: '', name: 'base' }, ...attempts.map(({ id }) => ({ id, name: id }))];
  const cell = (it) =>
    h(`td.${it ? (it.passed ? 'pass' : 'fail') : ''}`, { 'aria-label': it ? `${it.passed ? 'passed' : 'failed'} ${it.note}` : 'not run' }, it ? `${it.passed ? '✓' : '✗'} ${it.note}` : '·');
  const row = (it) => h('tr', h(`th.${it.isTest ? 'test' : ''}`, { scope: 'row' }, h('code', it.name)), columns.map(({ id }) => cell(it.cells[id])));
  return h('.card.scrolls', { tabindex: 0 }, h('table.grid',
    h('thead', h('tr', h('td'), columns.map((it) => h('th', { scope: 'col' }, it.name)))),
    sections.map((it) => h('tbody', h('tr', h('th.group', { colspan: columns.length + 1 }, it.title)), it.rows.map(row)))));
}

function difference(attempts, diffOf) {
  if (attempts.length < 2) return null;
  const body = h('.card');
  const draw = () => fill(body, later(
    () => diffOf(...sides.map((it) => attempts[it.selectedIndex].candidate.diff)),
    (files) => (files.length ? [split(files), h('p.blank', `${count(files.length, 'file')} differ${files.length === 1 ? 's' : ''}.`)] : h('p.blank', 'They are the same.'))));
  const sides = ['From', 'To'].map((name, side) =>
    h('select', { 'aria-label': name, onchange: draw }, attempts.map((it, at) => h('option', { selected: at === side }, it.id))));
  draw();
  return section('Between two', h('.actions', sides[0], '→', sides[1]), body);
}
