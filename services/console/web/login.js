import { goToProvider, logIn, provider } from './api.js';
import { fill, h, problem, prose } from './dom.js';

export function loginPage(refusal, onward) {
  const errorBox = h('div', refusal && problem(refusal));
  const failed = (error) => fill(errorBox, problem(error));
  const signIn = h('.actions');
  const offer = (name) => name && fill(signIn, h('button.primary', { type: 'button', onclick: () => goToProvider().catch(failed) }, `Sign in with ${name}`));
  provider().then(offer, failed);
  const submit = (event) => {
    event.preventDefault();
    logIn({ token: event.target.token.value }).then(onward, (error) => fill(errorBox, problem(error.reason === 'BAD_TOKEN' ? { message: 'that token is not in force' } : error)));
  };
  return h('form.card.padded.fields.narrow', { onsubmit: submit },
    h('h1', 'Log in'),
    signIn,
    h('p', prose('Run `regatta open` for a link that logs you in, or enter a token.')),
    errorBox,
    h('label', 'Token', h('input', { name: 'token', type: 'password', required: true, autocomplete: 'off' })),
    h('.actions', h('button.primary', 'Log in')));
}
