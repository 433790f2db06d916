// All missions, with a search and filters that the address keeps.

import { pages } from './api.js';
import { empty, fill, h, table } from './dom.js';
import { ago, badge, count, repositoryOf, spent } from './format.js';
import { live } from './live.js';

const PAGE = 50;
const FILTERS = {
  'Any state': [],
  Running: ['RUNNING'],
  Waiting: ['AWAITING_PICK', 'AWAITING_ANSWER', 'AWAITING_LANDING', 'HELD', 'INTERRUPTED'],
  Complete: ['COMPLETE'],
  'Without a result': ['NO_WINNER', 'FAILED', 'REFUSED', 'CANCELLED', 'ABANDONED'],
};

export function missionTable(missions) {
  const size = ({ tally, graph, tasks }) =>
    tally ? count(tally.expected, 'item') : graph ? count(Object.values(graph.phases).reduce((a, b) => a + b, 0), 'task') : count(tasks[0].attempts.length, 'attempt');
  const row = (it) => [
    h('a.title', { href: `#/missions/${it.id}` }, it.title), badge(it.status), repositoryOf(it.spec), size(it),
    !it.graph && it.tasks[0].winner && [it.tasks[0].winner, ' ', badge(it.tasks[0].assuranceStatus)], spent(it.spending), ago(it.createTime),
  ];
  return table(['Mission', 'State', 'Repository', 'Size', 'Winner', 'Cost', 'Started'], missions.map(row));
}

export function missionsPage(query) {
  const results = h('div');
  const search = h('input', { type: 'search', placeholder: 'Search titles, ids, repositories and agents', 'aria-label': 'Search', value: query.get('search') });
  const state = h('select', { 'aria-label': 'State' }, Object.keys(FILTERS).map((it) => h('option', { selected: it === query.get('state') }, it)));
  let timer;
  const show = () => {
    const request = { search: search.value, states: FILTERS[state.value].map((it) => `MISSION_STATE_${it}`) };
    let most = PAGE;
    const draw = ({ items, next }, refresh) => {
      const more = () => ((most += PAGE), refresh());
      if (items.length) return [missionTable(items), next && h('.actions.centred', h('button', { onclick: more }, 'Show more'))];
      const isFiltered = request.search || request.states.length;
      return h('.card', isFiltered ? empty('No mission matches', 'Try fewer words, or another state.') : empty('No missions yet', 'Start a race, or run `regatta demo`.'));
    };
    fill(results, live(() => pages('list_missions', 'missions', request, most), draw));
  };
  const changed = () => {
    history.replaceState(null, '', `#/missions?${new URLSearchParams({ search: search.value, state: state.value })}`);
    clearTimeout(timer);
    timer = setTimeout(show, 200);
  };
  show();
  return [h('header.heading', h('h1', 'Missions'), h('.actions.filters', { oninput: changed }, search, state)), results];
}
