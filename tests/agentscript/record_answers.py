"""Record what Node answers to each program: `python -m tests.agentscript.record_answers`."""

import json
import os
import subprocess

from tests.agentscript.programs import ANSWERS, ORDERS, corpus, expressions

RUNNER = r"""
const {programs, orders} = JSON.parse(require('fs').readFileSync(0, 'utf8'));
const plain = (key, value) =>
  value instanceof Map ? Object.fromEntries(value)
  : value instanceof Set ? [...value]
  : typeof value === 'number' && !Number.isFinite(value) ? String(value)
  : value;
(async () => {
  const answers = {};
  for (const [name, code] of Object.entries(programs)) {
    let log = '';
    const given = {
      console: {log: (...values) => { log += require('util').format(...values) + '\n' }},
      double: async n => n * 2,
      fail: async message => { throw new Error(message) },
      orders: async () => structuredClone(orders),
    };
    const run = new (async () => {}).constructor(...Object.keys(given), `${code}\nreturn result`);
    const result = await run(...Object.values(given)) ?? null;
    answers[name] = log ? {result, log} : {result};
  }
  process.stdout.write(JSON.stringify({node: process.version, answers}, plain));
})();
"""


def ask_node(programs):
    reply = subprocess.run(
        ["node", "-e", RUNNER],
        input=json.dumps({"programs": programs, "orders": ORDERS}).encode(),
        env=os.environ | {"TZ": "UTC"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(reply.stdout)


if __name__ == "__main__":
    recorded = ask_node(corpus() | expressions())
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in recorded["answers"].items()
    )
    ANSWERS.write_text(f'{{"node": "{recorded["node"]}", "answers": {{\n{lines}\n}}}}\n')
