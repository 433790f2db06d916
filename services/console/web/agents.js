// How each agent has done, and what it has cost.

import { call, view } from './api.js';
import { empty, h, later, meter, section } from './dom.js';
import { count, dollars, spent } from './format.js';

const DAYS = 30;

export function agentsPage() {
  const days = Array.from({ length: DAYS }, (_, at) => new Date(Date.now() - (DAYS - 1 - at) * 864e5).toISOString().slice(0, 10));
  const load = () => Promise.all([view('stats', {}), call('get_spending', { by: ['DIMENSION_DAY'], firstDay: days[0] })]);
  const draw = ([{ agents, picks, overruled }, spending]) => {
    if (!agents.length) return h('.card', empty('No race has been decided yet', 'Wins and costs show up here after the first.'));
    const dearest = Math.max(...agents.map((agent) => agent.costPerWinMicroUsd));
    const cost = ({ costPerWinMicroUsd, wins }) => (costPerWinMicroUsd === null ? (wins ? 'unknown' : 'no win') : dollars(costPerWinMicroUsd));
    return [
      h('.halves',
        section('Wins', `A person overruled ${overruled} of ${count(picks, 'pick')}.`, bars(agents, (agent) => agent.wins / agent.attempts, (agent) => `${agent.wins} of ${count(agent.attempts, 'attempt')}`, 'good')),
        section('Cost per win', 'Of all its attempts.', bars(agents, (agent) => agent.costPerWinMicroUsd / dearest, cost, ''))),
      section('Spending by day', `${spent(spending.total) || 'Nothing'} in ${DAYS} days, by UTC.`, columns(days, spending.rows)),
    ];
  };
  return [h('header.heading', h('h1', 'Agents')), later(load, draw)];
}

const bars = (all, share, figure, tone) =>
  h('.card.padded.fields', all.map((it) => h('div', h('.spread', h('b.clipped', it.name), h('span.note', figure(it))), meter(share(it), tone))));

function columns(days, rows) {
  const spending = days.map((day) => rows.find((it) => it.keys[0] === day)?.spending);
  const micros = spending.map((it) => Number(it?.measured?.microUsd ?? 0));
  const highest = Math.max(1, ...micros);
  const column = (day, at) => h('div', { role: 'img', title: `${day}: ${spent(spending[at]) || 'nothing'}` }, h('i', { style: { height: `${(100 * micros[at]) / highest}%` } }));
  return h('.card.padded', h('.note', `up to ${dollars(highest)} a day`), h('.chart', days.map(column)), h('.axis', h('span', days[0]), h('span', 'today')));
}
