// What needs a person now.

import { call, me, pages } from './api.js';
import { ask, empty, h, prose, section, sentence } from './dom.js';
import { ago, amount, badge, count, pill, repositoryOf } from './format.js';
import { answerButton, choiceButton } from './frame.js';
import { live } from './live.js';
import { missionTable } from './missions.js';
import { terms } from './terms.js';

const STATES = ['AWAITING_ANSWER', 'AWAITING_PICK', 'AWAITING_LANDING', 'HELD', 'INTERRUPTED', 'FAILED', 'RUNNING'].map((it) => `MISSION_STATE_${it}`);

export function inboxPage() {
  const load = async () => {
    const lists = [pages('list_proposals', 'proposals'), pages('list_missions', 'missions', { states: STATES }), pages('list_missions', 'missions', {}, 8)];
    return (await Promise.all(lists)).map((it) => it.items);
  };
  const draw = ([proposals, open, recent], refresh) => {
    const items = [
      ...proposals.filter((it) => !it.approver).map((it) => approval(it, refresh)),
      ...open.toSorted((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state)).flatMap((it) => needs(it, refresh)),
    ];
    const running = open.filter((it) => it.status.text === 'running');
    const ended = recent.filter((it) => !STATES.includes(it.state));
    const start = recent.length ? 'Picks, questions, approvals and holds show up here.' : 'Start a race, or run `regatta demo` to see one that costs nothing.';
    return [
      items.length ? h('.card.inbox', items) : h('.card', empty('Nothing needs you', start)),
      running.length > 0 && section('Under way', '', missionTable(running)),
      ended.length > 0 && section('Lately', '', missionTable(ended)),
    ];
  };
  return [h('header.heading', h('h1', 'Inbox')), live(load, draw)];
}

const item = (kind, title, text, about, ...buttons) =>
  h('article', pill(kind, 'warn'), h('div', h('h2', title), h('p', text), h('.about', about.map((it) => h('span', it)))), h('.actions', buttons));

function needs(mission, refresh) {
  const [state, page] = [mission.status.text, `#/missions/${mission.id}`];
  const entry = (kind, text, href, button) =>
    item(kind, h('a', { href }, mission.title), text, [repositoryOf(mission.spec), ago(mission.updateTime)], typeof button === 'string' ? h('a.button', { href }, button) : button);
  const ofTasks = mission.tasks.flatMap((task) => {
    const href = `${page}/compare${mission.graph ? `/${task.id}` : ''}`;
    const questions = task.attempts.filter((it) => it.question).map((it) => entry('answer', `${it.id} asks: ${it.question}`, href, answerButton(mission, task, it, refresh)));
    const { awaitsPick, openQuestion: question } = task;
    if (question) return [entry('answer', prose(`The judge asks: ${question.text}`), href, choiceButton(mission, task, question, refresh))];
    return awaitsPick ? [entry('pick', [task.assurance && [badge(task.assuranceStatus), ' '], prose(task.verdict.reason)], href, 'Compare')] : questions;
  });
  // A list leaves out the tasks of a large graph.
  const unlisted = ['pick', 'answer'].map((kind) => [kind, !mission.tasks.length && mission.graph.phases[`TASK_PHASE_AWAITING_${kind.toUpperCase()}`]]);
  ofTasks.push(...unlisted.filter((it) => it[1]).map(([kind, how]) => entry(kind, `Waiting for your ${kind}: ${count(how, 'task')}.`, `${page}/live`, 'Open')));
  if (ofTasks.length || state === 'running') return ofTasks;
  const usual = { 'awaiting landing': `It is ready to land on ${mission.spec.target}`, interrupted: 'Its work is kept, and it can be resumed' }[state];
  return [entry(state.replace('awaiting ', ''), sentence(mission.hold?.message ?? usual ?? 'It waits for you'), page, 'Open')];
}

function approval({ spec, needsApproval, createTime }, refresh) {
  const prompts = [spec.graph?.objective, spec.fanout?.recipe.prompt, spec.fanout?.recipe.command, ...spec.tasks.flatMap((it) => [it.prompt, it.rolePrompt])].filter(Boolean);
  const decide = (verb, tone, method) => () =>
    ask({ title: `${verb} these terms?`, verb, tone, body: [h('pre.quote', { tabindex: 0 }, prompts.join('\n\n')), terms(spec)], act: () => call(method, { digest: spec.digest, start: true }).then(refresh) });
  return item('approve', prompts[0]?.trim().split('\n')[0] ?? 'Ready-made candidates', sentence(needsApproval),
    [repositoryOf(spec), `from ${spec.holder}`, `worst case ${amount(spec.budget?.worstCase) || 'not limited'}`, ago(createTime)],
    me.approves && [h('button', { onclick: decide('Reject', 'danger', 'reject_terms') }, 'Reject'), h('button.primary', { onclick: decide('Approve', 'primary', 'approve_terms') }, 'Review')]);
}
