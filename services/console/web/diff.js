// Diffs, as the server has laid them out and coloured them.

import { h } from './dom.js';

/** Where the rest of a line that is too long goes on: a little further in than its start. */
const indent = (line) => Math.min(14, (line.spans[0]?.[0].match(/^ */)[0].length ?? 0) + 2);

const code = (line) => h('code', { style: { '--indent': indent(line) } }, line.spans.map(([text, token, changed]) => h(`span.${token}.${changed ? 'changed' : ''}`, text)));

const kindOf = (line) => (line.old && line.new ? 'same' : line.new ? 'added' : 'removed');

const cells = (line, number) => [h('span.number', number), h('span.sign', { added: '+', removed: '−' }[kindOf(line)]), code(line)];

const file = (it, body) =>
  h('details.file', { open: true }, h('summary', h('code', it.path), it.notes.map((note) => h('span.pill', note))), it.hunks.map((hunk) => h('.hunk', body(hunk))));

/** One column. With `remark`, a line can be chosen: by a click, or by the arrow keys and Enter. */
export function unified(files, remark) {
  const row = (path, line) => {
    const choose = () => getSelection().isCollapsed && remark({ path, number: line.new ?? line.old, isRemoved: !line.new, text: line.spans.map((it) => it[0]).join('') });
    return h(`.line.${kindOf(line)}`, remark ? { tabindex: -1, onclick: choose } : {}, cells(line, line.new ?? line.old));
  };
  const move = (event) => {
    const lines = [...event.currentTarget.querySelectorAll('[open] .line')];
    const [at, step] = [lines.indexOf(event.target), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (step) lines[at + step]?.focus();
    else if (event.key === 'Enter' && at >= 0) lines[at].click();
    else return;
    event.preventDefault();
  };
  const steered = { tabindex: 0, role: 'group', 'aria-label': 'Diff. The arrow keys choose a line, and Enter comments on it.', onkeydown: move };
  return h(`.diff.${remark ? 'remarkable' : ''}`, remark ? steered : {}, files.map((it) => file(it, (hunk) => hunk.map((line) => row(it.path, line)))));
}

/** Two columns, in which a line stands beside the one that replaces it. */
export function split(files) {
  const half = (line, side) => (line ? h(`.line.${kindOf(line)}`, cells(line, line[side])) : h('.line.absent'));
  const rows = (hunk) => {
    const [left, right] = [[], []];
    for (const line of hunk) {
      if (kindOf(line) === 'same') left.length = right.length = Math.max(left.length, right.length);
      if (line.old) left.push(line);
      if (line.new) right.push(line);
    }
    return Array.from({ length: Math.max(left.length, right.length) }, (_, at) => h('.pair', half(left[at], 'old'), half(right[at], 'new')));
  };
  return h('.diff', files.map((it) => file(it, rows)));
}
