// What all of a mission's pages have: its heading and tabs, and what can be done to it as a whole.

import { call, inCheckout, me } from './api.js';
import { ask, h, problem, prose, toast } from './dom.js';
import { hasLanded, heading, words } from './format.js';

/** `more` are the page's own buttons. */
export function frame(mission, tab, refresh, ...more) {
  const tabs = [(!mission.graph || tab === 'compare') && 'Compare', mission.tally && 'Rows', 'Live', 'Ledger'].filter(Boolean);
  const link = (name) => {
    const isCurrent = name.toLowerCase() === tab;
    return h('a', { href: isCurrent ? location.hash : `#/missions/${mission.id}/${name.toLowerCase()}`, 'aria-current': isCurrent && 'page' }, name);
  };
  leaveBranch(mission);
  return [heading(mission, more, buttons(mission, refresh)), h('nav.tabs', { 'aria-label': 'Mission' }, tabs.map(link)), mission.hold && problem(mission.hold)];
}

const resultOf = ({ graph, tasks: [task] }) => (graph ? graph.result : task.attempts.find((it) => it.id === task.winner)?.candidate);

const branched = new Set();

/** A cluster's hosts cannot reach the checkout that a mission was uploaded from. */
function leaveBranch(mission) {
  const commit = resultOf(mission)?.commit;
  if (!me.folder || !mission.spec.source.upload || mission.spec.holder !== me.name || !mission.branch || branched.has(commit)) return;
  branched.add(commit);
  inCheckout('branch', { missionId: mission.id }).catch((error) => toast(error.message));
}

function buttons(mission, refresh) {
  const [state, missionId] = [words(mission.state), mission.id];
  const isIn = (...states) => states.includes(state);
  const button = (verb, tone, title, text, act) =>
    h(`button.${tone === 'primary' ? tone : ''}`, { onclick: () => ask({ title, verb, tone, body: h('p', text), act: () => act().then(refresh) }) }, verb);
  const result = resultOf(mission);
  const hasResult = mission.graph ? result?.stat?.files > 0 : Boolean(result);
  const target = mission.landing?.target || mission.spec.target;
  const land = async () => {
    const after = await inCheckout('land', { missionId, commit: result.commit });
    if (!hasLanded(after)) throw after.hold ?? { message: 'it has not landed' };
    toast(`Landed on ${target} as \`${after.landing.commit.slice(0, 8)}\`.`);
  };
  const abandon = async () => {
    const { token, mission: now } = await call('view_decision', { missionId });
    if (now.updateTime !== mission.updateTime) throw changed();
    await call('abandon_mission', { missionId, token });
  };
  return [
    me.submits && !mission.graph && isIn('running', 'awaiting answer') && !mission.tasks[0].verdict &&
      button('Finish now', 'caution', 'Score what there is?', 'Agents that are still at work, asking or parked are stopped, and cannot win.', () => call('finish_round', { missionId })),
    me.submits && isIn('running') &&
      button('Stop', 'danger', 'Stop this mission for good?', 'Its work so far stays readable.', () => call('cancel_mission', { missionId })),
    me.approves && isIn('awaiting pick', 'awaiting answer', 'awaiting landing', 'held', 'interrupted', 'failed', 'no winner') &&
      button('Abandon', 'danger', 'Abandon this mission?', 'All of it stays readable, and nothing is published.', abandon),
    me.submits && isIn('interrupted', 'failed') &&
      button('Resume', 'primary', 'Resume this mission?', 'What has finished is not run again.', () => call('resume_mission', { missionId })),
    me.approves && (me.folder || mission.spec.source.url) && hasResult && target && isIn('complete', 'awaiting landing', 'held') && !(hasLanded(mission) && isIn('complete')) &&
      button('Land', 'primary', `Land on ${target}?`, `The result is committed in your name. If ${target} has moved, it is merged and checked again first.`, land),
  ];
}

export const changed = () => ({ message: 'the mission has changed since it was shown', hint: 'look again, and then decide' });

/** The button that answers an attempt's question. */
export function answerButton(mission, task, attempt, refresh) {
  const act = (form) => call('answer_question', { missionId: mission.id, taskId: task.id, attemptId: attempt.id, text: form.get('text') }).then(refresh);
  const body = () => [h('blockquote', h('p.said', attempt.question)), h('label', 'Your answer', h('textarea', { name: 'text', rows: 4, required: true }))];
  return me.submits && h('button.primary', { onclick: () => ask({ title: `${attempt.id} asks`, body: body(), verb: 'Send', act }) }, 'Answer');
}

/** The button that answers a verdict's question, and so decides the task. */
export function choiceButton(mission, task, { text, choices }, refresh) {
  const act = (form) => call('answer_question', { missionId: mission.id, taskId: task.id, text: form.get('choice') }).then(refresh);
  const choice = ({ behaviour }) => h('label.check', h('input', { type: 'radio', name: 'choice', value: behaviour, required: true }), prose(behaviour));
  const body = () => h('fieldset', h('legend', prose(text)), choices.map(choice));
  return me.submits && h('button.primary', { onclick: () => ask({ title: 'The judge asks', body: body(), verb: 'Decide', act }) }, 'Answer');
}
