// @ts-check
// A reviewer's feedback. The browser keeps whatever is typed, from the first letter until it is sent.

import { call, inCheckout, me } from './api.js';
import { ask, h, toast } from './dom.js';
import { count } from './format.js';

/** What has been written on one task, and is not yet sent. */
export class Drafts {
  /** @param {string} missionId @param {string} taskId */
  constructor(missionId, taskId) {
    this.key = `regatta.drafts.${missionId}.${taskId}`;
  }

  /** @returns {{text: string, comments: LineComment[]}} */
  read() {
    return JSON.parse(localStorage.getItem(this.key) ?? '{"text": "", "comments": []}');
  }

  /** @param {{text?: string, comments?: LineComment[]}} change */
  write(change) {
    localStorage.setItem(this.key, JSON.stringify({ ...this.read(), ...change }));
  }

  /** Replaces the comment on a line. An empty one is dropped. @param {LineComment} comment */
  put(comment) {
    const placeOf = (/** @type {LineComment} */ { attemptId, tree, path, line, removed }) => JSON.stringify([attemptId, tree, path, line, removed]);
    const others = this.read().comments.filter((other) => placeOf(other) !== placeOf(comment));
    this.write({ comments: comment.text.trim() ? [...others, comment] : others });
  }
}

/** @param {LineComment} comment */
const lineOf = ({ path, line, removed }) => `${path}:${line}${removed ? ' (removed)' : ''}`;

/** @param {LineComment} comment @param {Drafts} drafts @param {Refresh} refresh */
export function editComment(comment, drafts, refresh) {
  const oninput = (/** @type {{target: HTMLTextAreaElement}} */ { target }) => drafts.put({ ...comment, text: target.value });
  const note = h('span.note', 'It goes out when you send your feedback. Empty it to delete it.');
  const body = [h('pre.quote', comment.quote.trim()), h('label', 'Comment', h('textarea', { rows: 4, autofocus: true, oninput }, comment.text), note)];
  ask({ title: lineOf(comment), body, verb: 'Keep comment', act: () => {} });
  document.querySelector('dialog')?.addEventListener('close', refresh);
}

/** Another round once there is a verdict, and until then a note to every racer. @param {Mission} mission @param {Drafts} drafts @param {Refresh} refresh */
export function sendFeedback({ id: missionId, tasks: [task] }, drafts, refresh) {
  const { text, comments } = drafts.read();
  /** @param {FormData} form */
  const act = async (form) => {
    const [feedback, attemptIds] = [form.get('text'), form.getAll('attempt')];
    const sent = task.verdict ? comments.filter(({ attemptId }) => attemptIds.includes(attemptId)) : comments;
    const round = { missionId, feedback, attemptIds, comments: sent };
    if (!task.verdict) await call('send_note', { missionId, taskId: task.id, text: feedback, comments });
    else if (attemptIds.length === 0) throw { message: 'choose at least one attempt' };
    else await (me.folder ? inCheckout('continue', round) : call('continue_mission', round));
    drafts.write({ text: '', comments: comments.filter((comment) => !sent.includes(comment)) });
    toast(task.verdict ? `${count(attemptIds.length, 'agent')} went back to work.` : 'The note is on its way.');
    await refresh();
  };
  /** @param {Attempt} attempt */
  const box = ({ id }) => h('label.check', h('input', { type: 'checkbox', name: 'attempt', value: id, checked: !comments.length || comments.some(({ attemptId }) => attemptId === id) }), id);
  const oninput = (/** @type {{target: HTMLTextAreaElement}} */ { target }) => drafts.write({ text: target.value });
  const body = [
    h('label', 'What to change', h('textarea', { name: 'text', rows: 5, required: comments.length === 0, oninput }, text)),
    comments.map((comment) => h('blockquote', h('.note', `${comment.attemptId}, ${lineOf(comment)}`), h('p.said', comment.text))),
    task.verdict && h('fieldset', h('legend', 'Each goes on from its own work'), task.attempts.filter(({ mayHear }) => mayHear).map(box)),
  ];
  ask({ title: task.verdict ? 'Start another round' : 'Tell every racer', body, verb: 'Send', act });
}
