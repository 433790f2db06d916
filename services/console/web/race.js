// The form that starts a race. Only the terms that it shows can be started.

import { call, inCheckout, me, pages } from './api.js';
import { fill, h, later, loading, problem, sentence, toast } from './dom.js';
import { terms } from './terms.js';

const lines = (text) => text.split('\n').map((it) => it.trim()).filter(Boolean);

export function racePage() {
  const draw = ({ items }) => form([...new Set(items.flatMap((it) => it.agents))]);
  return [h('header.heading', h('h1', 'New race')), later(() => pages('list_hosts', 'hosts'), draw)];
}

function form(installed) {
  const hint = () => h('p.note', `Describe the task${me.folder ? '' : ' and name the repository'} to see what it can cost.`);
  const [preview, start] = [h('.fields', { 'aria-live': 'polite' }, hint()), h('button.primary', { disabled: true }, 'Start the race')];
  let request, timer, turn = 0;
  const update = async () => {
    const [data, own] = [new FormData(element), turn];
    const text = (name) => data.get(name).trim() || undefined;
    if (!text('task') || !(me.folder || text('repo'))) return fill(preview, hint());
    try {
      const { request: drafted, warnings } = await inCheckout('draft', {
        task: text('task'), repo: text('repo'), base: text('base'), budget: text('budget'), pick: text('pick'),
        agents: lines(data.get('agents')), checks: lines(data.get('checks')), attempts: Number(text('attempts')) || undefined, include_dirty: data.has('dirty'),
      });
      const { spec, needsApproval, warnings: leftOut } = await call('preview_mission', drafted);
      if (own !== turn) return;
      request = { ...drafted, termsDigest: spec.digest, requestId: `console-${crypto.getRandomValues(new Uint32Array(4)).join('')}` };
      const doubts = [...warnings, ...leftOut, needsApproval && `it needs an approval: ${needsApproval}`].filter(Boolean);
      fill(preview, terms(spec), doubts.map((it) => h('.notice.warn', h('p', sentence(it)))));
      start.disabled = false;
    } catch (error) {
      if (own === turn) fill(preview, problem(error));
    }
  };
  const changed = () => {
    turn += 1;
    start.disabled = true;
    if (!preview.querySelector('.worst')) fill(preview, loading());
    clearTimeout(timer);
    timer = setTimeout(update, 400);
  };
  const submit = async (event) => {
    event.preventDefault();
    start.disabled = true;
    try {
      location.hash = `#/missions/${(await call('submit_mission', request)).id}/live`;
    } catch (error) {
      if (error.reason !== 'APPROVAL_NEEDED') return fill(preview, problem(error, h('button', { type: 'button', onclick: changed }, 'Check again')));
      toast('The terms wait for an approval.');
      location.hash = '#/inbox';
    }
  };
  const field = (label, tag, attributes, note) => h('label', label, h(tag, attributes), note && h('span.note', note));
  const programs = installed.filter((it) => !['cmd', 'ollama', 'openai'].includes(it));
  const element = h('form.columns', { oninput: changed, onsubmit: submit },
    h('.card.padded.fields',
      field('Task', 'textarea', { name: 'task', rows: 6, required: true, placeholder: 'Make the date parser accept ISO weeks' }),
      h('.row', field('Repository', 'input', { name: 'repo', value: me.folder, required: !me.folder, placeholder: 'https://github.com/OWNER/NAME' }), field('Base', 'input', { name: 'base', placeholder: 'HEAD' })),
      me.folder && h('label.check', h('input', { type: 'checkbox', name: 'dirty' }), 'Include uncommitted changes'),
      h('.row',
        field('Agents', 'textarea.mono', { name: 'agents', rows: 3, placeholder: programs.join('\n') }, 'One a line, as NAME, NAME:MODEL or cmd:SHELL. Left empty, those in your settings or on the PATH.'),
        field('Checks', 'textarea.mono', { name: 'checks', rows: 3 }, 'One a line. Left empty, the project’s own tests.')),
      h('.row',
        field('Budget in US dollars', 'input', { name: 'budget', inputmode: 'decimal' }),
        field('Attempts for each agent', 'input', { name: 'attempts', type: 'number', min: 1, max: 16, placeholder: 1 }),
        h('label', 'Who picks', h('select', { name: 'pick' }, h('option', { value: 'manual' }, 'I do'), h('option', { value: 'auto' }, 'The evidence'))))),
    h('aside.card.padded.fields', preview, start));
  return element;
}
