// @ts-check
// Diffs, as the server has laid them out and coloured them.

import { h, later, part, toast } from './dom.js';
import { count } from './format.js';
import { isPicture, picture } from './pictures.js';

/**
 * What is compared, and the comments on it. `comment` is present if lines can be commented on.
 * @typedef {{left: Attempt | null, right: Attempt, loader: Loader}} Sides
 * @typedef {{comments: ShownComment[], mayComment: boolean, comment?: Controls['comment']}} Review
 */

/**
 * A candidate against the base in one column, or against another candidate in two.
 * @param {Sides} sides @param {Review} [review]
 */
export function diff(sides, review = { comments: [], mayComment: false }) {
  const { left, right, loader } = sides;
  /** @param {DiffFile[]} files @param {Review} latest */
  const draw = (files, latest) => {
    if (files.length === 0) return h('p.blank', 'They are the same.');
    const own = (/** @type {DiffFile} */ { path }) => ({ ...latest, comments: latest.comments.filter((comment) => comment.path === path) });
    const steering = { tabindex: 0, role: 'group', 'aria-label': 'Diff. The arrow keys choose a line, and Enter comments on it.', onkeydown: moveFocus };
    return [files.length > 1 && fileList(files), h(`.diff.${latest.mayComment ? 'commentable' : ''}`, latest.mayComment ? steering : {}, files.map((one) => file(sides, one, own(one))))];
  };
  return later(() => loader.diff(left, right), draw, [left?.commit, right.commit], review);
}

/** @param {DiffFile} file */
const size = ({ added, removed }) => h('span.change', added > 0 && h('b.plus', `+${added}`), ' ', removed > 0 && h('b.minus', `−${removed}`));

/** @param {DiffFile[]} files */
function fileList(files) {
  /** @param {HTMLElement} link @param {number} at */
  const goTo = (link, at) => {
    const details = /** @type {HTMLDetailsElement} */ (link.closest('page-part')?.querySelectorAll('details.file')[at]);
    details.open = true;
    details.querySelector('summary')?.focus({ preventScroll: true });
    details.scrollIntoView({ block: 'start' });
  };
  const entry = (/** @type {DiffFile} */ one, /** @type {number} */ at) =>
    h('li', h('button', { onclick: (event) => goTo(event.currentTarget, at) }, h('code.clipped', one.path), size(one)));
  return h('details.files', { open: files.length > 4 }, h('summary', count(files.length, 'file')), h('ul', files.map(entry)));
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const lines = /** @type {HTMLElement[]} */ ([.../** @type {Element} */ (event.currentTarget).querySelectorAll('[open] .line')]);
  const target = /** @type {HTMLElement} */ (event.target);
  // From a file's heading, the next line down is its first.
  const at = target.matches('summary') ? lines.indexOf(/** @type {HTMLElement} */ (target.parentElement?.querySelector('.line'))) - 1 : lines.indexOf(target);
  if (event.key === 'ArrowDown') lines[at + 1]?.focus();
  else if (event.key === 'ArrowUp') lines[at - 1]?.focus();
  else if (event.key === 'Enter' && target.matches('.line')) target.click();
  else return;
  event.preventDefault();
}

/** The lines of a folded file are loaded and drawn only once it is opened. @param {Sides} sides @param {DiffFile} given @param {Review} review */
function file(sides, given, review) {
  const { left, right, loader } = sides;
  return part(given.path, review, (redraw) => {
    let [shown, isWhole, wasOpened] = [given, false, false];
    const load = async (/** @type {boolean} */ whole) => {
      await loader.file?.(left, right, given, whole).then((loaded) => ([shown, isWhole] = [loaded, whole]), (error) => toast(error.message));
      redraw();
    };
    const opened = () => {
      if (wasOpened) return;
      wasOpened = true;
      if (shown.hunks) redraw();
      else load(false);
    };
    return (latest) => {
      const hunks = given.isFolded && !wasOpened ? [] : shown.hunks ?? [];
      return h('details.file', { open: !given.isFolded || latest.comments.length > 0, ontoggle: given.isFolded && opened },
        h('summary', h('code', given.path), size(given), shown.notes.map((note) => h('span.pill', note))),
        isPicture(given.path) && pictures(sides, given),
        left ? hunks.map((hunk) => h('.hunk', split(hunk))) : unified(hunks, right, given.path, latest),
        loader.file && !given.isBinary && h('button.quiet.whole', { onclick: () => load(!isWhole) }, isWhole ? 'Show only the changes' : 'Show the whole file'));
    };
  });
}

/** A side that does not change a picture has it as the base does. @param {Sides} sides @param {DiffFile} file */
function pictures({ left, right, loader }, { oldPath, path, isDeleted }) {
  /** @param {Attempt | null} own @param {Attempt | null} other @param {string} place */
  const side = (own, other, place) => {
    const ofBase = () => loader.picture({ attemptId: other?.id, path: place, before: true });
    const load = () => (own ? loader.picture({ attemptId: own.id, path: place }).catch((error) => (other ? ofBase() : Promise.reject(error))) : ofBase());
    const name = own?.id ?? 'base';
    return h('figure', picture(load, `${place} in ${name}`, name), h('figcaption.note', name));
  };
  return h('.gallery', oldPath && side(left, right, oldPath), !isDeleted && side(right, left, path));
}

/** @param {DiffLine} line */
const kindOf = (line) => (line.old && line.new ? 'same' : line.new ? 'added' : 'removed');

/** @param {DiffLine} line @param {number | null} number */
function cells(line, number) {
  // The rest of a line that is too long goes on a little further in than its start.
  const indent = Math.min(14, (line.spans[0]?.[0].search(/[^ ]|$/) ?? 0) + 2);
  const spans = line.spans.map(([text, token, changed]) => h(`span.${token}.${changed ? 'changed' : ''}`, text));
  return [h('span.number', number), h('span.sign', { added: '+', removed: '−', same: '' }[kindOf(line)]), h('code', { style: { '--indent': indent } }, spans)];
}

/** @param {DiffLine[][]} hunks @param {Attempt} attempt @param {string} path @param {Review} review */
function unified(hunks, attempt, path, { comments, mayComment, comment }) {
  const unplaced = new Set(comments);
  /** @param {ShownComment} shown */
  const note = (shown) => h('.line-comment', h('.spread', h('span.note', shown.sender ? `${shown.sender} sent` : 'Your draft'),
    !shown.sender && h('button.quiet', { onclick: () => comment?.(shown) }, 'Edit')), h('p.said', shown.text));
  /** @param {DiffLine} line */
  const row = (line) => {
    const place = { attemptId: attempt.id, tree: attempt.candidate?.tree ?? '', path, line: line.new ?? line.old ?? 0, removed: !line.new };
    const own = comments.filter((other) => other.line === place.line && other.removed === place.removed && unplaced.delete(other));
    const choose = () => getSelection()?.isCollapsed && comment?.(own.find(({ sender }) => !sender) ?? { ...place, quote: line.spans.map(([text]) => text).join('').slice(0, 400), text: '' });
    return [h(`.line.${kindOf(line)}`, mayComment ? { tabindex: -1, onclick: choose } : {}, cells(line, place.line)), own.map(note)];
  };
  const drawn = hunks.map((hunk) => h('.hunk', hunk.map(row)));
  return [drawn, [...unplaced].map((shown) => [h('pre.quote', `${shown.line}  ${shown.quote}`), note(shown)])];
}

/** Two columns, in which a line stands beside the one that replaces it. @param {DiffLine[]} hunk */
function split(hunk) {
  /** @type {DiffLine[][]} */
  const [left, right] = [[], []];
  for (const line of hunk) {
    if (kindOf(line) === 'same') left.length = right.length = Math.max(left.length, right.length);
    if (line.old) left.push(line);
    if (line.new) right.push(line);
  }
  /** @param {DiffLine | undefined} line @param {'old' | 'new'} side */
  const half = (line, side) => (line ? h(`.line.${kindOf(line)}`, cells(line, line[side])) : h('.line.absent'));
  return Array.from({ length: Math.max(left.length, right.length) }, (_, at) => h('.pair', half(left[at], 'old'), half(right[at], 'new')));
}
