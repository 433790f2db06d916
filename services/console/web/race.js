// @ts-check
// The form that starts a race. Only the terms that it shows can be started.

import { call, inCheckout, me, pages, request } from './api.js';
import { fill, h, later, loading, problem, sentence, toast } from './dom.js';
import { terms } from './terms.js';

const MAX_ATTACHMENT_BYTES = 32 << 20;

export function racePage() {
  const draw = (/** @type {{items: {agents: string[]}[]}} */ { items }) => form([...new Set(items.flatMap(({ agents }) => agents))]);
  return [h('header.heading', h('h1', 'New race')), later(() => pages('list_hosts', 'hosts'), draw)];
}

/** What the server is asked to draft. @param {FormData} data @param {InputFile[]} inputs */
function asked(data, inputs) {
  const text = (/** @type {string} */ name) => String(data.get(name)).trim() || undefined;
  const lines = (/** @type {string} */ name) => String(data.get(name)).split('\n').map((line) => line.trim()).filter(Boolean);
  const attempts = text('attempts') && Number(text('attempts'));
  if (attempts !== undefined && !(Number.isInteger(attempts) && Number(attempts) > 0 && Number(attempts) < 1e6)) throw { field: 'attempts', message: 'give a whole number from 1 up' };
  const [task, repo, base, budget, pick] = ['task', 'repo', 'base', 'budget', 'pick'].map(text);
  return { task, repo, base, budget, pick, attempts, inputs, agents: lines('agents'), checks: lines('checks'), include_dirty: data.has('include_dirty') };
}

/** @param {string[]} installed */
function form(installed) {
  const hint = () => h('p.note', `Describe the task${me.folder ? '' : ' and name the repository'} to see what it can cost.`);
  const [summary, start, attached] = [h('.fields', { 'aria-live': 'polite' }, hint()), h('button.primary', { disabled: true }, 'Start the race'), h('.actions')];
  /** @type {InputFile[]} */
  let inputs = [];
  let [submission, timer, turn] = [{}, 0, 0];

  /** Puts an error beside its field, or else in place of the terms. With none, it clears them all. @param {Failure} [failure] */
  const blame = (failure) => {
    for (const note of element.querySelectorAll('.error')) {
      const isFaulty = note.id === `${failure?.field}-error`;
      fill(note, failure && isFaulty && [sentence(failure.message), ' ', failure.hint && sentence(failure.hint)]);
      element.querySelector(`[aria-describedby~=${note.id}]`)?.setAttribute('aria-invalid', String(isFaulty));
    }
    if (failure) fill(summary, element.querySelector('[aria-invalid=true]') ? h('p.note', 'Correct the marked field to see the terms.') : problem(failure));
  };
  const update = async () => {
    const own = turn;
    try {
      const race = asked(new FormData(element), inputs);
      if (!race.task || !(me.folder || race.repo)) return void [blame(), fill(summary, hint())];
      const { request: drafted, spec, needsApproval, warnings } = await inCheckout('draft', race);
      if (own !== turn) return;
      submission = { ...drafted, termsDigest: spec.digest, requestId: `console-${crypto.getRandomValues(new Uint32Array(4)).join('')}` };
      const doubts = [...warnings, needsApproval && `it needs an approval: ${needsApproval}`].filter(Boolean);
      blame();
      fill(summary, terms(spec), doubts.map((doubt) => h('.notice.warn', h('p', sentence(doubt)))));
      start.toggleAttribute('disabled', false);
    } catch (error) {
      if (own === turn) blame(/** @type {Failure} */ (error));
    }
  };
  const changed = () => {
    turn += 1;
    start.toggleAttribute('disabled', true);
    if (!summary.querySelector('.worst')) fill(summary, loading());
    clearTimeout(timer);
    timer = setTimeout(update, 400);
  };

  /** @param {InputFile[]} files */
  const setInputs = (files) => {
    inputs = files;
    const chip = (/** @type {InputFile} */ file) =>
      h('button.chip', { type: 'button', 'aria-label': `Remove ${file.name}`, onclick: () => setInputs(inputs.filter((other) => other !== file)) }, `${file.name} ×`);
    fill(attached, inputs.map(chip));
    changed();
  };
  /** @param {FileList | null | undefined} files */
  const attach = async (files) => {
    for (const file of [...(files ?? [])]) {
      if (file.size > MAX_ATTACHMENT_BYTES) return toast(`${file.name} has more than the 32 MiB that can be attached.`);
      start.toggleAttribute('disabled', true);
      // Every picture from the clipboard has the same name.
      const name = inputs.some((input) => input.name === file.name) ? `${Date.now()}-${file.name}` : file.name;
      const stored = await request(`attach/${encodeURIComponent(name)}`, file).catch((error) => toast(`${file.name}: ${error.message}`));
      setInputs(stored ? [...inputs, stored] : inputs);
    }
  };
  /** @param {ClipboardEvent | DragEvent} event */
  const take = (event) => {
    const data = 'clipboardData' in event ? event.clipboardData : event.dataTransfer;
    // Text that is copied from a spreadsheet comes with a picture of itself.
    if (!data?.files.length || data.types.includes('text/plain')) return;
    event.preventDefault();
    attach(data.files);
  };

  /** @param {SubmitEvent} event */
  const submit = async (event) => {
    event.preventDefault();
    start.toggleAttribute('disabled', true);
    const refused = (/** @type {Failure} */ error) => {
      if (error.reason !== 'APPROVAL_NEEDED') return void fill(summary, problem({ message: error.message }, h('button', { type: 'button', onclick: changed }, 'Check again')));
      toast('The terms wait for an approval.');
      location.hash = '#/inbox';
    };
    await call('submit_mission', submission).then(({ id }) => (location.hash = `#/missions/${id}/live`), refused);
  };

  /** @param {string} name */
  const errorOf = (name) => h('p.error', { id: `${name}-error`, role: 'alert' });
  /** @param {string} label @param {string} tag @param {string} name @param {Attributes} attributes */
  const field = (label, tag, name, attributes, note = '') =>
    h('div', h('label', label, h(tag, { name, 'aria-describedby': `${name}-note ${name}-error`, ...attributes })), note && h('p.note', { id: `${name}-note` }, note), errorOf(name));
  const programs = installed.filter((name) => !['cmd', 'acp', 'ollama', 'openai'].includes(name));
  const choose = (/** @type {{target: HTMLInputElement}} */ { target }) => attach(target.files).then(() => (target.value = ''));
  const listeners = { oninput: changed, onsubmit: submit, onpaste: take, ondrop: take, ondragover: (/** @type {Event} */ event) => event.preventDefault() };
  const element = /** @type {HTMLFormElement} */ (h('form.columns', listeners,
    h('.card.padded.fields',
      field('Task', 'textarea', 'task', { rows: 6, required: true, placeholder: 'Make the date parser accept ISO weeks' }),
      field('Attachments', 'input', 'inputs', { type: 'file', multiple: true, onchange: choose }, 'A mock-up or a log, for the agents and the judge. You can also paste or drop one.'),
      attached,
      h('.row', field('Repository', 'input', 'repo', { value: me.folder, required: !me.folder, placeholder: 'https://github.com/OWNER/NAME' }), field('Base', 'input', 'base', { placeholder: 'HEAD' })),
      me.folder && h('div', h('label.check', h('input', { type: 'checkbox', name: 'include_dirty', 'aria-describedby': 'include_dirty-error' }), 'Include uncommitted changes'), errorOf('include_dirty')),
      h('.row',
        field('Agents', 'textarea.mono', 'agents', { rows: 3, placeholder: programs.join('\n') }, 'One a line, as NAME, NAME:MODEL or cmd:SHELL. Left empty, those in your settings or on the PATH.'),
        field('Checks', 'textarea.mono', 'checks', { rows: 3 }, 'One a line. Left empty, the project’s own tests.')),
      h('.row',
        field('Budget in US dollars', 'input', 'budget', { inputmode: 'decimal' }),
        field('Attempts for each agent', 'input', 'attempts', { inputmode: 'numeric', placeholder: 1 }),
        h('label', 'Who picks', h('select', { name: 'pick' }, h('option', { value: 'manual' }, 'I do'), h('option', { value: 'auto' }, 'The evidence'))))),
    h('aside.card.padded.fields', summary, start)));
  return element;
}
