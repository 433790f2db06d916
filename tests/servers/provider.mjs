// An OpenID provider for `sign_in.rs`: the certified oidc-provider package, whose own form takes any password.
import { createRequire } from 'node:module';

const [modules, port, consoleUrl] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${modules}/`).resolve('oidc-provider'));
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: 'regatta', client_secret: 'a secret: with & signs', redirect_uris: [consoleUrl] }],
  claims: { email: ['email', 'email_verified'] },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, email: id, email_verified: true }) }),
});
provider.listen(port, '127.0.0.1', () => console.log('listening'));
