// The start of a report, which has all its data in the file.

import { comparison } from './compare.js';
import { fill } from './dom.js';
import { heading } from './format.js';

const { tasks, diffs } = JSON.parse(document.getElementById('data').textContent);

async function diffOf(left, right) {
  const files = diffs[`${left?.digest ?? ''} ${right.digest}`];
  if (files.error) throw files.error;
  return files;
}

fill(document.querySelector('main'), tasks.map((it) => [heading(it.mission), comparison(it, diffOf)]));
