// @ts-check
// Candidates running beside the base. Each is an agent's code, in a frame with an origin of its own.

import { request } from './api.js';
import { h, loading, part, problem, prose, section, toast } from './dom.js';

/** A page in it cannot move the console elsewhere, or open a window that could. */
const SANDBOX = 'allow-scripts allow-same-origin allow-forms allow-modals';

/** @param {Comparison} comparison @param {Attempt[]} attempts */
export function previews({ mission, previews: state }, attempts) {
  if (!state || attempts.length === 0) return null;
  if (!state.canStart) return section('See it run', '', h('.card', h('p.blank', prose('Previews run on your own machine. Start the console there, with `regatta open --server URL`.'))));

  /** @param {string} action @param {string} attemptId */
  const act = (action, attemptId) => request(`preview/${action}`, { missionId: mission.id, taskId: mission.tasks[0].id, attemptId }).catch((error) => toast(error.message));
  return part('previews', { started: state.started, ids: ['', ...attempts.map(({ id }) => id)] }, (redraw) => {
    const view = { path: '', size: 'desktop' };
    /** @param {Event} event */
    const change = ({ target }) => {
      const { name, value } = /** @type {HTMLInputElement} */ (target);
      Object.assign(view, { [name]: value.replace(/^[/\\\s]+/, '') });
      redraw();
    };
    return ({ started, ids }) => {
      const pane = (/** @type {string} */ id) => {
        const [preview, name] = [started[id], id || 'base'];
        const [isOn, url] = [preview && !preview.failure, preview?.url && preview.url + view.path];
        return h('article.card.preview', { 'data-key': name, 'aria-label': `Preview of ${name}` },
          h('header.spread', h('strong.clipped', name), h('.actions',
            url && h('a.button', { href: url, target: '_blank', rel: 'noopener noreferrer' }, 'Open'),
            h('button', { onclick: () => act(isOn ? 'stop' : 'start', id), 'aria-label': `${isOn ? 'Stop' : 'Run'} ${name}` }, isOn ? 'Stop' : 'Run'))),
          preview?.failure && problem(preview.failure),
          url ? h(`.screen.${view.size}`, h('iframe', { src: url, sandbox: SANDBOX, title: `${name} running`, referrerpolicy: 'no-referrer' })) : isOn && loading());
      };
      const controls = h('.actions', { onchange: change },
        h('input', { name: 'path', placeholder: '/', 'aria-label': 'Page' }),
        h('select', { name: 'size', 'aria-label': 'Size' }, h('option', { value: 'desktop' }, 'Desktop'), h('option', { value: 'phone' }, 'Phone')),
        h('button', { onclick: () => ids.forEach((id) => act('start', id)) }, 'Run all'));
      return section('See it run', controls, h('.beside', ids.map(pane)));
    };
  });
}
