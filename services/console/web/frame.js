// @ts-check
// What all of a mission's pages have: its heading and tabs, and the buttons for what the server says can be done.

import { call, inCheckout, me } from './api.js';
import { assuranceOf } from './compare.js';
import { ask, h, problem, prose, toast } from './dom.js';
import { change, heading } from './format.js';

/** @param {Mission} mission @param {string} tab @param {Refresh} refresh @param {...Child} more The page's own buttons. */
export function frame(mission, tab, refresh, ...more) {
  const tabs = [(!mission.graph || tab === 'compare') && 'Compare', mission.tally && 'Rows', 'Live', 'Ledger'].flatMap((name) => name || []);
  /** @param {string} name */
  const link = (name) => {
    const isCurrent = name.toLowerCase() === tab;
    return h('a', { href: isCurrent ? location.hash : `#/missions/${mission.id}/${name.toLowerCase()}`, 'aria-current': isCurrent && 'page' }, name);
  };
  leaveBranch(mission);
  // A task's own page has that task's buttons.
  const own = !(mission.graph && tab === 'compare') && buttons(mission, refresh);
  return [heading(mission, more, own), h('nav.tabs', { 'aria-label': 'Mission' }, tabs.map(link)), mission.hold && problem(mission.hold)];
}

/** @param {Mission} mission */
const resultOf = ({ graph, tasks: [task] }) => (graph ? graph.result : task.attempts.find(({ id }) => id === task.winner)?.candidate);

/** @param {Mission} mission */
const hasCheckout = (mission) => me.folder || mission.spec.source.url;

const branched = new Set();

/** A cluster's hosts cannot reach the checkout that a mission was uploaded from. @param {Mission} mission */
function leaveBranch(mission) {
  const commit = resultOf(mission)?.commit;
  if (!me.folder || !mission.spec.source.upload || mission.spec.holder !== me.name || !mission.branch || branched.has(commit)) return;
  branched.add(commit);
  inCheckout('branch', { missionId: mission.id }).catch((error) => toast(error.message));
}

/**
 * A button that asks before it acts.
 * @param {string} label @param {Refresh} refresh
 * @param {{title: string, text: string, tone: string, verb?: string, act: () => Promise<unknown>}} question
 */
function button(label, refresh, { title, text, tone, verb = label, act }) {
  const onclick = () => ask({ title, verb, tone, body: h('p', text), act: () => act().then(refresh) });
  return h(`button.${tone === 'primary' ? tone : ''}`, { onclick, 'data-key': label }, label);
}

/** @param {Mission} mission @param {Refresh} refresh */
function buttons(mission, refresh) {
  const missionId = mission.id;
  const abandon = async () => {
    const { token, mission: now } = await call('view_decision', { missionId });
    if (now.updateTime !== mission.updateTime) throw changed();
    await call('abandon_mission', { missionId, token });
  };
  const retry = async () => {
    const { id } = await inCheckout('retry', { missionId });
    if (id !== missionId) location.hash = `#/missions/${id}`;
  };
  /** @type {Partial<Record<Action, () => Child>>} */
  const each = {
    finish: () => me.submits && button('Finish now', refresh, {
      title: 'Score what there is?', text: 'Agents that are still at work, asking or parked are stopped, and cannot win.', tone: 'caution', act: () => call('finish_round', { missionId }),
    }),
    cancel: () => me.submits && button('Cancel', refresh, {
      title: 'Cancel this mission for good?', text: 'Its jobs are stopped, and its work so far stays readable.', tone: 'danger', verb: 'Cancel the mission', act: () => call('cancel_mission', { missionId }),
    }),
    abandon: () => me.approves && button('Abandon', refresh, { title: 'Abandon this mission?', text: 'All of it stays readable, and nothing more is published.', tone: 'danger', act: abandon }),
    resume: () => me.submits && button('Resume', refresh, {
      title: 'Resume this mission?', text: 'What has finished is not run again.', tone: 'primary', act: () => call('resume_mission', { missionId }),
    }),
    retry: () => me.submits && hasCheckout(mission) && button('Retry', refresh, mission.tally
      ? { title: 'Retry the held items?', text: 'They run as a new fan-out, on what is left of the budget.', tone: 'primary', act: retry }
      : { title: 'Retry the failed tasks?', text: 'They start again from the result so far, and then so do the tasks that they blocked.', tone: 'primary', act: retry }),
    land: () => me.approves && hasCheckout(mission) && h('button.primary', { 'data-key': 'Land', onclick: () => askToLand(mission, refresh) }, 'Land'),
  };
  return mission.actions.map((action) => each[action]?.());
}

/** @param {Mission} mission @param {Task} task @param {Refresh} refresh */
export function taskButtons(mission, task, refresh) {
  const act = (/** @type {string} */ name) => () => inCheckout(name, { missionId: mission.id, taskId: task.id });
  return hasCheckout(mission) && [
    task.actions.includes('retry') && me.submits
      && button('Retry', refresh, { title: `Retry ${task.id}?`, text: 'It starts again from the result so far.', tone: 'caution', act: act('retry') }),
    task.actions.includes('revert') && me.approves
      && button('Revert', refresh, { title: `Revert ${task.id}?`, text: 'It is backed out through the merge queue, with the tasks that need it.', tone: 'danger', act: act('revert') }),
  ];
}

/** @param {Mission} mission @param {Refresh} refresh */
function askToLand(mission, refresh) {
  const [result, target, race] = [resultOf(mission), mission.landing?.target || mission.spec.target, !mission.graph && mission.tasks[0]];
  const own = result?.message.trim() ?? '';
  /** @param {FormData} form */
  const act = async (form) => {
    const message = String(form.get('message') ?? '').replaceAll('\r\n', '\n').trim();
    /** @type {Mission} */
    const after = await inCheckout('land', { missionId: mission.id, commit: result?.commit ?? '', message: message === own ? '' : message });
    await refresh();
    if (!after.landing?.commit) throw after.hold ?? { message: 'it has not landed' };
    toast(`Landed on ${target} as \`${after.landing.commit.slice(0, 8)}\`.`);
  };
  const body = [
    race ? [h('p', race.attempts.find(({ id }) => id === race.winner)?.label, ' ', change(result?.stat)), assuranceOf(race)] : h('p', 'Each task lands as a commit of its own.'),
    race && h('label', 'Commit message', h('textarea.mono', { name: 'message', rows: 7, required: Boolean(own), placeholder: 'Left empty, its commits keep their own.' }, own)),
    h('p.note', `It is committed in your name. If ${target} has moved, it is merged and checked again first.`),
  ];
  ask({ title: `Land ${race ? race.winner : 'the result'} on ${target}?`, body, verb: 'Land', act });
}

export const changed = () => ({ message: 'the mission has changed since it was shown', hint: 'look again, and then decide' });

/** The button that answers an attempt's question. @param {Mission} mission @param {Task} task @param {Attempt} attempt @param {Refresh} refresh */
export function answerButton(mission, task, attempt, refresh) {
  const act = (/** @type {FormData} */ form) => call('answer_question', { missionId: mission.id, taskId: task.id, attemptId: attempt.id, text: form.get('text') }).then(refresh);
  const body = () => [h('blockquote', h('p.said', attempt.question)), h('label', 'Your answer', h('textarea', { name: 'text', rows: 4, required: true }))];
  return me.submits && h('button.primary', { onclick: () => ask({ title: `${attempt.id} asks`, body: body(), verb: 'Send', act }) }, 'Answer');
}

/** The button that answers a verdict's question, and so decides the task. @param {Mission} mission @param {Task} task @param {Question} question @param {Refresh} refresh */
export function choiceButton(mission, task, { text, choices }, refresh) {
  const act = (/** @type {FormData} */ form) => call('answer_question', { missionId: mission.id, taskId: task.id, text: form.get('choice') }).then(refresh);
  const options = () => choices.map(({ behaviour }) => h('label.check', h('input', { type: 'radio', name: 'choice', value: behaviour, required: true }), prose(behaviour)));
  return me.submits && h('button.primary', { onclick: () => ask({ title: 'The judge asks', body: h('fieldset', h('legend', prose(text)), options()), verb: 'Decide', act }) }, 'Answer');
}
