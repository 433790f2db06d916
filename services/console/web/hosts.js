// The hosts: what each can take, what limits it, and why recent jobs went where they did.

import { pages } from './api.js';
import { empty, facts, fill, h, meter, section, table } from './dom.js';
import { ago, pill } from './format.js';
import { live } from './live.js';
import { jobName, placement } from './timeline.js';

export function hostsPage() {
  const why = h('div');
  const load = async () => {
    const [hosts, missions] = await Promise.all([pages('list_hosts', 'hosts'), pages('list_missions', 'missions', {}, 4)]);
    const jobs = await Promise.all(missions.items.map(async ({ id, title }) =>
      (await pages('list_jobs', 'jobs', { missionId: id }, 200)).items.filter((it) => /_(ATTEMPT|ITEMS)$/.test(it.kind)).slice(-3).map((it) => ({ name: jobName(it), job: it.id, host: it.host, id, title }))));
    return { hosts: hosts.items, jobs: jobs.flat() };
  };
  const row = ({ name, job, host, id, title }) => {
    const explain = () => fill(why, section(`Why ${name} went there`, '', placement(job))).scrollIntoView({ block: 'nearest' });
    return [h('a.title', { href: `#/missions/${id}/live` }, title), name, host || 'waiting', h('button', { onclick: explain, 'data-key': job }, 'Why there?')];
  };
  const draw = ({ hosts, jobs }) => [
    hosts.length ? h('.tiles.hosts', hosts.map(host)) : h('.card', empty('No hosts', 'Add one with `regatta serve worker-host`.')),
    jobs.length > 0 && section('Placements', 'Of the newest missions.', table(['Mission', 'Job', 'Host', 'Reason'], jobs.map(row))),
  ];
  return [h('header.heading', h('h1', 'Hosts')), live(load, draw, { hosts: true }), why];
}

function host({ name, standing, sample, allowances, memory, confined, agents, labels, cooldowns, reportTime }) {
  const [state, tone] = { FIT_NOW: ['has room', 'good'], FIT_LATER: ['full', 'warn'], FIT_CLOSED: ['closed', 'bad'] }[standing?.fit] ?? ['silent', 'bad'];
  const allowance = ({ jobs, running, limit, binding }) =>
    h('div', h('.spread', h('span', h('b', `${running} of ${limit}`), ` ${jobs}`), h('span.note', `limited by ${binding}`)), meter(running / limit));
  return h('article.card.padded.fields',
    h('.spread', h('h2', name), pill(state, tone)),
    standing?.reason && h('p', standing.reason),
    allowances.map(allowance),
    facts([['CPU', sample && `${Math.round(100 * sample.load)} %`], ['Memory', memory && `${Math.round(memory / 2 ** 30)} GiB`], ['Waiting', String(sample?.waiting ?? '')], ['Sandbox', confined ? 'on' : 'off'], ['Seen', ago(reportTime)]]),
    h('.about', agents.map((it) => (cooldowns[it] ? pill(`${it}: rate limited`, 'warn') : pill(it))), labels.map((it) => pill(it, 'busy'))));
}
