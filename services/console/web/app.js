// The frame around every page, and which page an address stands for.

import { agentsPage } from './agents.js';
import { logIn, logOut, me, returnFromProvider, view } from './api.js';
import { comparePage } from './decide.js';
import { empty, fill, h, problem } from './dom.js';
import { hostsPage } from './hosts.js';
import { inboxPage } from './inbox.js';
import { ledgerPage } from './ledger.js';
import { loginPage } from './login.js';
import { missionPage, livePage } from './mission.js';
import { missionsPage } from './missions.js';
import { racePage } from './race.js';
import { replaysPage } from './replays.js';
import { rowsPage } from './rows.js';

const PAGES = { inbox: inboxPage, missions: missionsPage, hosts: hostsPage, agents: agentsPage, replays: replaysPage, race: racePage };
const OF_MISSION = { compare: comparePage, live: livePage, rows: rowsPage, ledger: ledgerPage };
const [top, main] = ['.top', 'main'].map((it) => document.querySelector(it));

function page([name, id, tab, task], query) {
  if (name === 'missions' && id) return (Object.hasOwn(OF_MISSION, tab) ? OF_MISSION[tab] : missionPage)(id, task);
  return Object.hasOwn(PAGES, name) ? PAGES[name](query) : empty('There is no such page', h('a.button', { href: '#/inbox' }, 'Go to the inbox'));
}

function bar(current) {
  const link = (name) => h('a', { href: `#/${name.toLowerCase()}`, 'aria-current': name.toLowerCase() === current && 'page' }, name);
  return [
    h('a.brand', { href: '#/inbox' }, h('img', { src: 'icon.svg', alt: '' }), 'Regatta'),
    me.name && h('nav', { 'aria-label': 'Main' }, ['Inbox', 'Missions', 'Hosts', 'Agents', 'Replays'].map(link)),
    h('.actions',
      me.submits && h('a.button.primary', { href: '#/race' }, 'New race'),
      h('button.quiet', { onclick: switchTheme, 'aria-label': 'Switch between light and dark' }, '◐'),
      me.name && h('button.quiet', { onclick: logOut, title: `Logged in as ${me.name}` }, 'Log out')),
  ];
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = isDark ? 'light' : 'dark';
  localStorage.setItem('regatta.theme', root.dataset.theme);
}

async function route() {
  let refusal;
  await returnFromProvider().catch((error) => (refusal = error));
  const [path, search] = location.hash.slice(2).split('?');
  const [parts, query] = [(path || 'inbox').split('/'), new URLSearchParams(search)];
  if (query.has('login')) {
    history.replaceState(null, '', `#/${path}`);
    await logIn({ code: query.get('login') }).catch((error) => (refusal = error));
  }
  const failure = me.name ? null : await view('me').then((it) => void Object.assign(me, it), (error) => error);
  document.querySelector('dialog')?.close();
  document.title = `${parts[1] ?? parts[0].replace(/./, (it) => it.toUpperCase())} · Regatta`;
  fill(top, bar(parts[0]));
  if (!failure) fill(main, page(parts, query));
  else if (['LOGGED_OUT', 'BAD_TOKEN'].includes(failure.reason)) fill(main, loginPage(refusal, route));
  else fill(main, problem(failure, h('button', { onclick: route }, 'Try again')));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

document.documentElement.dataset.theme = localStorage.getItem('regatta.theme') ?? '';
addEventListener('hashchange', route);
addEventListener('loggedout', () => {
  Object.keys(me).forEach((key) => delete me[key]);
  route();
});
route();
