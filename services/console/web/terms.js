// A mission's terms, as they are shown before anything is spent.

import { h } from './dom.js';
import { amount, count, duration, labelOf, placeOf } from './format.js';

function worstCase({ budget, agentTimeout }) {
  return h('.worst',
    h('.eyebrow', 'Worst case'),
    h('strong', amount(budget?.worstCase) || 'No limit on cost'),
    h('p.note', budget ? (budget.attempt ? `Each agent is stopped at ${amount(budget.attempt)}.` : `Each attempt has ${amount(budget.share)}, and may use what others leave.`) : `Without a budget, only the clock stops an agent: ${duration(agentTimeout)} for each.`));
}

export function terms(spec) {
  const attempts = [...spec.tasks.flatMap((it) => it.attempts), ...(spec.fanout?.attempts ?? [])];
  const entrants = Map.groupBy(attempts, (it) => (it.agent ? labelOf(it.agent) : (it.patch ?? it.branch).name));
  const { judge, judgeUnfunded } = spec.policy ?? {};
  const judges = judge ? [judge.agent, ...judge.alternates] : [];
  const helpers = { 'Test writer': spec.policy?.testWriter, Reviewer: spec.graph?.reviewer };
  const agents = [...attempts.map((it) => it.agent), ...judges, ...Object.values(helpers)].filter(Boolean);
  const checks = [...spec.checks, ...spec.tasks.flatMap((it) => it.checks), ...(spec.fanout?.recipe.probes.map((it) => it.command) ?? [])];
  const { env = [], writable = [], readable = [], sql, permissions = '' } = spec.access ?? {};
  const reach = [...env, ...agents.flatMap((it) => it.env), ...writable.map((it) => `writes ${it}`), ...readable.map((it) => `reads ${it}`), sql && 'the database', permissions.endsWith('UNRESTRICTED') && 'unrestricted'];
  const rows = [
    ['Repository', [`${placeOf(spec)} at ${spec.base.slice(0, 8)}`]],
    ['Work', [spec.fanout ? count(spec.fanout.inventory.count, 'item') : spec.graph && count(spec.tasks.length, 'task')]],
    ['Agents', [...entrants].map(([name, all]) => (all.length > 1 ? `${all.length} × ${name}` : name))],
    ['Judge', [judgeUnfunded ? 'none: the budget has no room for one' : judges.map(labelOf).join(' or ')]],
    ...Object.entries(helpers).map(([role, agent]) => [role, [agent && labelOf(agent)]]),
    ['Commands', agents.filter((it) => it.alias).flatMap((it) => [it.command, it.interactiveCommand])],
    ['Approaches', attempts.map((it) => it.approach)],
    ['Attached', spec.tasks.flatMap((task) => task.inputs.map(({ name }) => name))],
    ['Preview', [spec.preview?.command]],
    ['Setup', [spec.setup]],
    ['Checks', checks.length ? checks : ['none, so you pick']],
    ['May reach', reach],
    ['Publishes', [spec.land ? `to ${spec.target}` : spec.grant ? `a pull request to ${spec.grant.repository}` : 'only its own branch']],
    ['Digest', [spec.digest.slice(0, 16)]],
  ];
  const given = rows.map(([name, values]) => [name, [...new Set(values)].filter(Boolean)]).filter((it) => it[1].length);
  return [worstCase(spec), h('dl.remarks', given.map(([name, values]) => [h('dt', name), h('dd', values.map((it) => h('div', it)))]))];
}
