//# await
const result = await double(await double(2));
//# a loop of calls
let result = 0; for (const n of [1, 2, 3]) result += await double(n);
//# all over map
const result = await Promise.all([1, 2, 3].map(n => double(n)));
//# all over async callbacks
const result = await Promise.all([1, 2].map(async n => ({n, twice: await double(n)})));
//# all over a list that was pushed to
const jobs = []; for (let i = 0; i < 3; i++) jobs.push(double(i)); const result = await Promise.all(jobs);
//# all keeps plain values
const result = [await Promise.all([1, double(1), Promise.resolve(3)]), await Promise.all([])];
//# all rejects
let result; try { await Promise.all([double(1), fail('no')]) } catch (e) { result = e.message }
//# allSettled
const result = (await Promise.allSettled([double(1), fail('no')])).map(r => [r.status, r.value ?? r.reason.message]);
//# race and any
const result = [await Promise.race([new Promise(() => {}), double(1)]), await Promise.any([fail('a'), double(2)])];
try { await Promise.any([fail('a')]) } catch (e) { result.push(e.name, e.errors.length) }
//# then, catch and finally
const result = []; await double(1).then(n => fail('at ' + n)).then(() => 0).catch(e => result.push(e.message)).finally(() => result.push('end'));
//# a failing tool is an Error
let result; try { await fail('down') } catch (e) { result = [e instanceof Error, e.message] }
//# retrying
let result, tries = 0; while (!result) try { result = ++tries < 3 ? await fail('again') : await double(tries) } catch {}
//# an async function starts at once
const result = []; async function f() { result.push(1); await null; result.push(3) } const p = f(); result.push(2); await p;
//# microtasks take turns
const result = []; const count = async name => { for (let i = 0; i < 3; i++) { result.push(name + i); await 0 } };
await Promise.all([count('a'), count('b')]);
//# returning a promise takes longer
const result = []; const slow = (async () => Promise.resolve())().then(() => result.push('slow'));
await Promise.resolve().then(() => result.push(1)).then(() => result.push(2)).then(() => result.push(3)).then(() => result.push(4));
//# new Promise settles once
const result = [await new Promise((ok, no) => { ok(1); no(2); ok(3) }), await new Promise(() => { throw 4 }).catch(e => e)];
//# an async function rejects
const f = async () => { throw new Error('x') }; const p = f(); const result = await p.catch(e => e.message);
//# main
async function main() { return await double(21) } const result = await main();
//# for await
const result = []; for await (const n of [Promise.resolve(1), 2]) result.push(n);
//# async reduce
const result = await [1, 2, 3].reduce(async (sum, n) => (await sum) + await double(n), 0);
//# batches
const ids = [1, 2, 3, 4, 5], result = [];
for (let i = 0; i < ids.length; i += 2) result.push(...await Promise.all(ids.slice(i, i + 2).map(id => double(id))));
//# totals by group
const result = (await orders()).reduce((by, {city, total}) => ({...by, [city]: (by[city] || 0) + total}), {});
//# the largest two
const result = (await orders()).sort((a, b) => b.total - a.total).slice(0, 2).map(o => o.id);
//# a report
const result = (await orders()).map((o, i) => `${i + 1}. ${o.city.padEnd(8)}$${o.total.toFixed(2)}`).join('\n');
//# mean and median
const xs = (await orders()).map(o => o.total).sort((a, b) => a - b), mid = xs.length >> 1;
const result = {mean: xs.reduce((a, b) => a + b, 0) / xs.length, median: xs.length % 2 ? xs[mid] : (xs[mid - 1] + xs[mid]) / 2};
//# distinct values
const result = [...new Set((await orders()).map(o => o.city))].sort();
//# counting words
const counts = new Map(); for (const w of 'The cat, the hat. THE end'.toLowerCase().match(/[a-z]+/g)) counts.set(w, (counts.get(w) ?? 0) + 1);
const result = [...counts].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
//# reading CSV
const [head, ...rows] = 'id,name\r\n1,Oslo\r\n2,Bergen\r\n'.trim().split(/\r?\n/).map(l => l.split(','));
const result = rows.map(r => Object.fromEntries(head.map((h, i) => [h, isNaN(r[i]) ? r[i] : Number(r[i])])));
//# slugs
const result = ' Crème Brûlée: 2 ways! '.normalize('NFD').replace(/[\u0300-\u036f]/g, '').toLowerCase().replace(/[^a-z0-9]+/g, '-').replace(/^-|-$/g, '');
//# primes
const sieve = Array(50).fill(true), result = [];
for (let n = 2; n < 50; n++) if (sieve[n]) { result.push(n); for (let m = n * n; m < 50; m += n) sieve[m] = false }
//# transposing
const m = [[1, 2, 3], [4, 5, 6]]; const result = m[0].map((_, c) => m.map(row => row[c]));
//# flattening keys
const flatten = (o, at = '') => Object.entries(o).flatMap(([k, v]) => v && typeof v === 'object' ? flatten(v, at + k + '.') : [[at + k, v]]);
const result = Object.fromEntries(flatten({a: {b: 1, c: [2, null]}}));
//# shortest path
const roads = {a: ['b', 'c'], b: ['d'], c: ['d'], d: ['e'], e: []}, queue = [['a']]; let result;
while (queue.length && !result) { const path = queue.shift(), at = path.at(-1); if (at === 'e') result = path; queue.push(...roads[at].map(n => [...path, n])) }
//# working days
const result = []; for (const d = new Date('2024-12-27'); result.length < 4; d.setDate(d.getDate() + 1)) if (d.getDay() % 6) result.push(d.toISOString().slice(0, 10));
