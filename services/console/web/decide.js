// @ts-check
// The compare page: the comparison, with picking, previews and feedback.

import { call, me, view } from './api.js';
import { Drafts, editComment, sendFeedback } from './comments.js';
import { comparison } from './compare.js';
import { ask, h, toast } from './dom.js';
import { answerButton, changed, choiceButton, frame, taskButtons } from './frame.js';
import { live } from './live.js';
import { previews } from './previews.js';

/** @param {string} missionId */
export function comparePage(missionId, taskId = '') {
  const drafts = new Drafts(missionId, taskId);
  /** @param {Attempt | null} left @param {Attempt} right @param {object} [more] @returns {Promise<DiffFile[]>} */
  const diff = (left, right, more) =>
    view('diff', { missionId, taskId, sides: [left?.candidate?.diff ?? null, right.candidate?.diff], attemptIds: [left?.id ?? [], right.id].flat(), ...more });
  /** @type {Loader} */
  const loader = {
    diff,
    file: async (left, right, { path, basePath }, whole) => (await diff(left, right, { path, basePath, whole }))[0],
    picture: (picture) => view('picture', { missionId, taskId, ...picture }),
  };

  /** @param {Comparison} data @param {Refresh} refresh */
  const draw = (data, refresh) => {
    const { mission } = data;
    const [[task], { comments }] = [mission.tasks, drafts.read()];
    const mayTell = me.submits && task.attempts.some(({ mayHear }) => mayHear);
    /** @type {Controls} */
    const controls = {
      buttons: (attempt) => (attempt.question ? answerButton(mission, task, attempt, refresh) : data.digest && attempt.mayPick && pickButton(data, attempt, refresh)),
      answer: (question) => choiceButton(mission, task, question, refresh),
      previews: (attempts) => previews(data, attempts),
      drafts: comments,
      comment: mayTell ? (comment) => editComment(comment, drafts, refresh) : null,
    };
    const label = (task.verdict ? 'Send feedback' : 'Send a note') + (comments.length ? ` (${comments.length})` : '');
    const tell = mayTell && h('button', { 'data-key': 'tell', onclick: () => sendFeedback(mission, drafts, refresh) }, label);
    return [frame(mission, 'compare', refresh, tell, taskButtons(mission, task, refresh)), comparison(data, loader, controls)];
  };
  return live(() => view('compare', { missionId, taskId }), draw, { missionId });
}

/** @type {Record<string, string>} */
const DOUBTS = { rejected: 'It did not pass the checks, so it cannot land.', ineligible: 'It was ruled out.', unverified: 'Nothing has checked it.' };

/** @param {Comparison} comparison @param {Attempt} attempt @param {Refresh} refresh */
function pickButton({ mission, digest, unpickable }, attempt, refresh) {
  const subject = { missionId: mission.id, taskId: mission.tasks[0].id };
  const act = async () => {
    const decision = await call('view_decision', subject);
    if (decision.digest !== digest) throw changed();
    await call('pick_winner', { ...subject, attemptId: attempt.id, token: decision.token });
    toast(`Picked ${attempt.id}.`);
    await refresh();
  };
  const outcome = mission.graph ? 'It goes into the merge queue.' : attempt.candidate ? `It becomes the branch regatta/${mission.id}.` : 'No change is made.';
  const onclick = () => ask({ title: `Pick ${attempt.id}?`, body: h('p', `${DOUBTS[attempt.status.text] ?? ''} ${outcome}`), verb: 'Pick', act });
  const tone = attempt.id === mission.tasks[0].verdict?.leader ? 'primary' : '';
  return h(`button.${tone}`, { onclick, disabled: attempt.id in unpickable, title: unpickable[attempt.id], 'aria-label': `Pick ${attempt.id}`, 'data-key': 'pick' }, 'Pick');
}
