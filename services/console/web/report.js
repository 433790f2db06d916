// @ts-check
// The start of a report, which has all its data in the file.

import { comparison } from './compare.js';
import { fill } from './dom.js';
import { heading } from './format.js';

/** @type {{tasks: Comparison[], diffs: Record<string, DiffFile[] | {error: Failure}>, pictures: Record<string, string | undefined>}} */
const { tasks, diffs, pictures } = JSON.parse(document.getElementById('data')?.textContent ?? '');

/** @param {string} taskId @returns {Loader} */
const loader = (taskId) => ({
  async diff(left, right) {
    const files = diffs[`${left?.candidate?.diff.digest ?? ''} ${right.candidate?.diff.digest}`];
    if ('error' in files) throw files.error;
    return files;
  },
  async picture({ blob, attemptId, before = false, path }) {
    return pictures[`${taskId} ${blob?.digest ?? `${attemptId} ${before} ${path}`}`] ?? Promise.reject({ message: 'this picture is not in the report' });
  },
});

fill(document.getElementsByTagName('main')[0], tasks.map((task) => [heading(task.mission), comparison(task, loader(task.mission.tasks[0].id))]));
