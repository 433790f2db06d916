// How each agent has done, and what it has cost.

import { call, pages } from './api.js';
import { empty, h, later, meter, section } from './dom.js';
import { count, dollars, labelOf, spent } from './format.js';

const [MISSIONS, DAYS] = [1000, 30];

export function agentsPage() {
  const days = Array.from({ length: DAYS }, (_, at) => new Date(Date.now() - (DAYS - 1 - at) * 864e5).toISOString().slice(0, 10));
  const load = () => Promise.all([pages('list_missions', 'missions', {}, MISSIONS), call('get_spending', { by: ['DIMENSION_DAY'], firstDay: days[0] })]);
  const draw = ([{ items }, spending]) => {
    const all = records(items);
    if (!all.length) return h('.card', empty('No race has been decided yet', 'Wins and costs show up here after the first.'));
    const dearest = Math.max(...all.map((it) => it.micros));
    const cost = ({ micros, unknown, wins }) => (unknown ? (micros ? `${dollars(micros)} + unknown` : 'unknown') : dollars(micros) + (wins ? `, ${dollars(micros / wins)} a win` : ''));
    return [
      h('.halves',
        section('Wins', `In the newest ${count(items.length, 'mission')}.`, bars(all, (it) => it.wins / it.attempts, (it) => `${it.wins} of ${count(it.attempts, 'attempt')}`, 'good')),
        section('Cost', 'Of those attempts.', bars(all, (it) => it.micros / dearest, cost, ''))),
      section('Spending by day', `${spent(spending.total) || 'Nothing'} in ${DAYS} days, by UTC.`, columns(days, spending.rows)),
    ];
  };
  return [h('header.heading', h('h1', 'Agents')), later(load, draw)];
}

/** Most wins first. A repair counts for the agent whose work it is. */
function records(missions) {
  const runs = missions.flatMap(({ tasks, spec }) => tasks.filter((task) => task.verdict).flatMap((task) => task.attempts.flatMap((attempt) => {
    const agent = spec.tasks.find((it) => it.id === task.id)?.attempts.find((it) => it.id === attempt.id.replace(/-repair$/, ''))?.agent;
    return agent ? [{ name: labelOf({ ...agent, command: '', model: agent.model || attempt.report?.model }), won: task.attempts.some((it) => it.id === task.winner && [it.id, it.madeBy].includes(attempt.id)), spending: attempt.spending }] : [];
  })));
  const record = ([name, own]) => ({
    name,
    attempts: own.length,
    wins: own.filter((it) => it.won).length,
    micros: own.reduce((sum, it) => sum + Number(it.spending?.measured?.microUsd ?? 0), 0),
    unknown: own.some((it) => it.spending?.unknown),
  });
  return [...Map.groupBy(runs, (it) => it.name)].map(record).sort((a, b) => b.wins - a.wins);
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
