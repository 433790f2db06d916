// How often each agent, and the pick, is right on a repository's own history.

import { view } from './api.js';
import { empty, h, later, section, table } from './dom.js';
import { count, dollars } from './format.js';

const [WIDTH, HEIGHT, MARGIN] = [760, 300, 44];

export function replaysPage() {
  const draw = ({ replays }) => (replays.length ? replays.map(report) : h('.card', empty('Nothing has been replayed yet', '`regatta replay` measures your agents on your own past commits.')));
  return [h('header.heading', h('h1', 'Replays')), later(() => view('stats', {}), draw)];
}

const percent = (share) => `${Math.round(100 * share)}%`;
const RATES = ['Right', 'Rate', '95% interval'];
const rates = ({ right, cases, rate, interval }) => [`${right} of ${cases}`, percent(rate), interval.map(percent).join(' to ')];
const named = (subject, rows) => table([subject, ...RATES], rows.map((row) => [h('strong', row.name), ...rates(row)]));

function report({ repository, cases, agents, picks, assurances, lineups, recommended, settings, notes }) {
  const perRight = ({ right, microUsdPerRight, secondsPerRight }) =>
    (right ? [microUsdPerRight === null ? 'unknown' : dollars(microUsdPerRight), `${secondsPerRight.toFixed(1)}s`] : ['', '']);
  return [
    section(repository, count(cases.length, 'commit'),
      h('.card.padded', notes.map((note) => h('p', note)), settings && [h('p', 'The cheapest lineup that these cases cannot tell from the best, for regatta.toml:'), h('pre', settings)])),
    section('Cost against rate', 'Each point is a lineup, with its 95% interval. The recommended one is green.', plot(lineups, recommended)),
    section('Each agent', '', table(['Agent', ...RATES, 'Cost per right patch', 'Time per right patch'], agents.map((agent) => [h('strong.clipped', agent.name), ...rates(agent), ...perRight(agent)]))),
    section('Each way of picking', '', named('Pick', picks)),
    section('Each assurance', '', named('Assurance', assurances)),
  ];
}

/** Cost goes across, in dollars or where some are unknown in attempts, and the rate goes up. */
function plot(lineups, recommended) {
  const isPriced = lineups.every((lineup) => lineup.microUsd !== null);
  const cost = (lineup) => (isPriced ? lineup.microUsd : lineup.attempts);
  const figure = (amount) => (isPriced ? dollars(amount) : amount.toFixed(1));
  const most = 1.1 * Math.max(1, ...lineups.map(cost));
  const x = (amount) => MARGIN + ((WIDTH - 2 * MARGIN) * amount) / most;
  const y = (share) => HEIGHT - MARGIN - (HEIGHT - 1.5 * MARGIN) * share;
  const nameOf = ({ agents, escalates }) => agents.join(escalates ? ', then ' : ' with ');
  const point = (lineup) => {
    const [tone, across] = [recommended && nameOf(lineup) === nameOf(recommended) ? 'recommended' : '', x(cost(lineup))];
    return [
      h(`path.interval.${tone}`, { d: `M${across} ${y(lineup.interval[0])}V${y(lineup.interval[1])}` }),
      h(`circle.${tone}`, { cx: across, cy: y(lineup.rate), r: tone ? 7 : 5 }, h('title', `${nameOf(lineup)}: ${percent(lineup.rate)} right, at ${figure(cost(lineup))}`)),
    ];
  };
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => [
    h('path', { d: `M${MARGIN} ${y(share)}H${WIDTH - MARGIN}` }),
    h('text', { x: MARGIN - 8, y: y(share) + 4, 'text-anchor': 'end' }, percent(share)),
    h('text', { x: x(share * most), y: y(0) + 18, 'text-anchor': 'middle' }, figure(share * most)),
  ]);
  const axis = h('text', { x: WIDTH / 2, y: HEIGHT - 6, 'text-anchor': 'middle' }, isPriced ? 'cost for a task' : 'attempts for a task');
  return h('.card.padded', h('svg.plot', { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: 'img', 'aria-label': 'Cost against rate, for each lineup' }, ticks, axis, lineups.map(point)));
}
