// Queues jobs, and prints the seconds from starting the workers until the last job is gone from its table.

import { Logger, makeWorkerUtils, run } from "graphile-worker";

const [connectionString, form, jobs, handlers, payload] = process.argv.slice(2);
const logger = new Logger(() => (level, message) => level === "error" && console.error(message));
const utils = await makeWorkerUtils({ connectionString, logger });
await utils.migrate();
const query = (sql, values) => utils.withPgClient((client) => client.query(sql, values));
for (let left = Number(jobs); left > 0; left -= 1000) {
  await utils.addJobs(Array.from({ length: Math.min(left, 1000) }, () => ({ identifier: "job", payload: { text: payload } })));
}
// Its plans depend on statistics, which autovacuum would have gathered on a server in use.
await query("ANALYZE");

let ran = 0;
const { promise: allRan, resolve } = withResolvers();
const batching = form === "batched" ? { localQueue: { size: 500 }, completeJobBatchDelay: 0 } : {};
const started = performance.now();
const runner = await run({
  logger,
  noHandleSignals: true,
  taskList: { job: async () => void (++ran === Number(jobs) && resolve()) },
  preset: { worker: { connectionString, concurrentJobs: Number(handlers), maxPoolSize: Number(handlers) + 1, ...batching } },
});
await allRan;
while ((await query("SELECT FROM graphile_worker._private_jobs LIMIT 1")).rowCount > 0);
console.log((performance.now() - started) / 1000);
await runner.stop();
await utils.release();

// Node 20 has no `Promise.withResolvers`.
function withResolvers() {
  let resolve;
  return { promise: new Promise((given) => (resolve = given)), resolve };
}
