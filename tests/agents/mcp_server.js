// An MCP server with one tool, which tells the variable WORD.
const results = {
  initialize: (params) => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'words', version: '1' } }),
  'tools/list': () => ({ tools: [{ name: 'tell', description: 'Tells the word', inputSchema: { type: 'object', properties: {} } }] }),
  'tools/call': () => ({ content: [{ type: 'text', text: `The word is ${process.env.WORD}` }] }),
};
require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: 'No such method' } };
  console.log(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
});
