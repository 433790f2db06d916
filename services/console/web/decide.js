// The compare page: the comparison, with picking and feedback.

import { call, inCheckout, me, view } from './api.js';
import { comparison } from './compare.js';
import { ask, h, keeper, live, toast } from './dom.js';
import { count, hasLanded, words } from './format.js';
import { answerButton, changed, choiceButton, frame } from './frame.js';

export function comparePage(missionId, taskId = '') {
  // Comments on lines outlast a reload, until they are sent.
  const key = `regatta.remarks.${missionId}.${taskId}`;
  const remarks = {
    all: () => JSON.parse(sessionStorage.getItem(key) ?? '[]'),
    set: (all) => sessionStorage.setItem(key, JSON.stringify(all)),
  };
  const [diffs, keep] = [new Map(), keeper()];
  const diffOf = async (...sides) => {
    const name = JSON.stringify(sides);
    if (!diffs.has(name)) diffs.set(name, await view('diff', { sides }));
    return diffs.get(name);
  };
  const load = async () => ({ ...(await view('compare', { missionId, taskId })), remarks: remarks.all() });
  const draw = (data, refresh) => {
    const { mission } = data;
    const [task] = mission.tasks;
    const isOver = (hasLanded(mission) && !mission.graph) || ['cancelled', 'abandoned', 'refused'].includes(words(mission.state));
    const hearers = task.attempts.filter((it) => !/^(patch|branch) /.test(it.label) && it.purpose !== 'PURPOSE_TESTS' && !it.madeBy);
    const mayTell = me.submits && !isOver && hearers.length > 0 && !(mission.graph && task.verdict);
    const hands = {
      buttons: (attempt) => {
        if (attempt.question) return answerButton(mission, task, attempt, refresh);
        // A winner that is in doubt can be confirmed, and a race's pick changed until it has landed.
        const isOpen = mission.graph ? !task.winner : attempt.id !== task.winner || ['awaiting pick', 'awaiting answer'].includes(words(mission.state));
        return data.digest && !isOver && isOpen && pickButton(data, attempt, refresh);
      },
      answer: (question) => choiceButton(mission, task, question, refresh),
      remark: (attempt) => mayTell && hearers.includes(attempt) && ((line) => remark(attempt, line, remarks, refresh)),
    };
    const label = (task.verdict ? 'Send feedback' : 'Send a note') + (data.remarks.length ? ` (${data.remarks.length})` : '');
    const tell = mayTell && h('button', { onclick: () => feedback(mission, hearers, remarks, refresh) }, label);
    return [frame(mission, 'compare', refresh, tell), comparison(data, diffOf, hands, keep)];
  };
  return live(load, draw, 1500);
}

function pickButton({ mission, digest, unpickable }, attempt, refresh) {
  const subject = { missionId: mission.id, taskId: mission.tasks[0].id };
  const act = async () => {
    const decision = await call('view_decision', subject);
    if (decision.digest !== digest) throw changed();
    await call('pick_winner', { ...subject, attemptId: attempt.id, token: decision.token });
    toast(`Picked ${attempt.id}.`);
    await refresh();
  };
  const doubt = { rejected: 'It did not pass the checks, so it cannot land.', ineligible: 'It was ruled out.', unverified: 'Nothing has checked it.' }[words(attempt.state)];
  const outcome = mission.graph ? 'It goes into the merge queue.' : attempt.candidate ? `It becomes the branch regatta/${mission.id}.` : 'No change is made.';
  const confirm = () => ask({ title: `Pick ${attempt.id}?`, body: h('p', [doubt, outcome].filter(Boolean).join(' ')), verb: 'Pick', act });
  const tone = attempt.id === mission.tasks[0].verdict.leader ? 'primary' : '';
  return h(`button.${tone}`, { onclick: confirm, disabled: attempt.id in unpickable, title: unpickable[attempt.id], 'aria-label': `Pick ${attempt.id}`, 'data-key': attempt.id }, 'Pick');
}

function remark(attempt, { path, number, isRemoved, text }, remarks, refresh) {
  const place = `${path}:${number}${isRemoved ? ' (removed)' : ''}`;
  const act = (form) => {
    remarks.set([...remarks.all(), { attemptId: attempt.id, text: `${place}\n> ${text.trim()}\n${form.get('text')}` }]);
    toast('Added. It goes out when you send your feedback.');
    return refresh();
  };
  const body = [h('pre.quote', text.trim()), h('label', 'Comment', h('textarea', { name: 'text', rows: 4, required: true }))];
  ask({ title: place, body, verb: 'Add comment', act });
}

/** Another round once there is a verdict, and until then a note to every racer. */
function feedback(mission, hearers, remarks, refresh) {
  const [[task], pending] = [mission.tasks, remarks.all()];
  const act = async (form) => {
    const [missionId, text, attemptIds] = [mission.id, form.get('text'), form.getAll('attempt')];
    if (!task.verdict) await call('send_note', { missionId, taskId: task.id, text });
    else if (attemptIds.length === 0) throw { message: 'choose at least one attempt' };
    else await (me.folder ? inCheckout('continue', { missionId, feedback: text, attemptIds }) : call('continue_mission', { missionId, feedback: text, attemptIds }));
    remarks.set([]);
    toast(task.verdict ? `${count(attemptIds.length, 'agent')} went back to work.` : 'The note is on its way.');
    await refresh();
  };
  // All who are told get the same text.
  const isMixed = !task.verdict || new Set(pending.map((it) => it.attemptId)).size > 1;
  const said = (it) => (isMixed ? `For ${it.attemptId}; pass over it if your change lacks this line.\n` : '') + it.text;
  const box = ({ id }) =>
    h('label.check', h('input', { type: 'checkbox', name: 'attempt', value: id, checked: !pending.length || pending.some((it) => it.attemptId === id) }), id);
  const body = [
    h('label', 'What to change', h('textarea', { name: 'text', rows: 8, required: true }, pending.map(said).join('\n\n'))),
    task.verdict && h('fieldset', h('legend', 'Each goes on from its own work'), hearers.map(box)),
  ];
  ask({ title: task.verdict ? 'Start another round' : 'Tell every racer', body, verb: 'Send', act });
}
