// @ts-check
// Parts of a page that the server keeps up to date, and that say so when it cannot.

import { stream } from './api.js';
import { h, loading, part, problem } from './dom.js';

/** The server sends something every 10 seconds. */
const SILENCE = 25_000;
const RETRY = 1000;
const OUT_OF_REACH = { message: 'the server is out of reach, so this page may be out of date', hint: 'it catches up as soon as the server is back' };

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * A part that shows what `load` gives, and loads it again whenever the server says that something has changed.
 * `draw` also gets a function that loads at once.
 * @template T @param {() => Promise<T>} load @param {(loaded: T, refresh: Refresh) => Child} draw
 * @param {{missionId?: string, hosts?: boolean}} watched
 */
export function live(load, draw, watched = {}) {
  return part(Math.random(), null, (redraw, signal) => {
    /** @type {{loaded?: T, failure?: Failure | null, loss?: Failure | null}} */
    const state = {};
    let [turn, isDue, isLoading] = [0, false, false];

    const refresh = async () => {
      const own = ++turn;
      const outcome = await load().then((loaded) => ({ loaded, failure: null }), (failure) => ({ failure }));
      if (own !== turn) return;
      Object.assign(state, outcome);
      redraw();
    };
    // Changes that come during a load are taken together, and a slow load is made less often.
    const changed = async () => {
      [state.loss, isDue] = [null, true];
      if (isLoading) return;
      for (isLoading = true; isDue && !signal.aborted;) {
        const start = performance.now();
        isDue = false;
        await refresh();
        await sleep(2 * (performance.now() - start));
      }
      isLoading = false;
    };
    watch(watched, signal, changed, (loss) => {
      state.loss = loss;
      redraw();
    });
    return () => {
      const failure = state.loss ?? state.failure;
      const body = state.loaded === undefined ? !failure && loading() : draw(state.loaded, refresh);
      return [failure && h('.lost', problem(failure)), h(`.live.${failure ? 'stale' : ''}`, body)];
    };
  });
}

/**
 * A browser has few connections to each server, so a tab holds this one only while it is in view.
 * @param {object} watched @param {AbortSignal} signal @param {() => void} changed @param {(loss: Failure) => void} lost
 */
async function watch(watched, signal, changed, lost) {
  while (!signal.aborted) {
    const ending = new AbortController();
    const end = () => ending.abort();
    let timer = setTimeout(end, SILENCE);
    document.addEventListener('visibilitychange', end, { signal: ending.signal });
    const heard = () => {
      clearTimeout(timer);
      timer = setTimeout(end, SILENCE);
      changed();
      if (document.hidden) end();
    };
    const error = await stream('changes', watched, AbortSignal.any([signal, ending.signal]), heard).catch((/** @type {Failure} */ failure) => failure);
    const wasHidden = document.hidden;
    clearTimeout(timer);
    end();
    if (wasHidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
    else {
      lost(error?.reason ? error : OUT_OF_REACH);
      await sleep(RETRY);
    }
  }
}
