//# push, pop, shift and unshift
const a = [2]; const result = [a.push(3, 4), a.unshift(0, 1), a.pop(), a.shift(), [].pop(), a];
//# slice
const a = [1, 2, 3, 4]; const result = [a.slice(1), a.slice(-2), a.slice(1, -1), a.slice(3, 1), a.slice(), a.at(-1), a.at(9)];
//# splice
const a = [1, 2, 3, 4, 5]; const result = [a.splice(1, 2, 'x'), a.splice(-1), a.splice(1, 0, 'y'), a.splice(), a];
//# length
const a = [1, 2, 3]; a.length = 1; a[3] = 4; const result = [a, a.length, a[-1], a['0'], a[1.5]];
//# map, filter and reduce
const result = [1, 2, 3, 4].map((x, i) => x * i).filter(Boolean).reduce((a, b) => a + b);
//# reduce
const result = [['a', 'b'].reduceRight((s, x, i) => s + x + i, ''), [].reduce(() => 1, undefined)];
try { [].reduce(() => 1) } catch (e) { result.push(e.message) }
//# find
const a = [1, 2, 3, 4], even = x => x % 2 == 0;
const result = [a.find(even), a.findIndex(even), a.findLast(even), a.findLastIndex(even), [].find(even), a.some(even), a.every(even), [].every(even)];
//# searching an array
const a = [1, '1', true, NaN, 1]; const result = [a.indexOf(true), a.indexOf(NaN), a.includes(NaN), a.lastIndexOf(1), a.indexOf(1, 1), a.includes(2), a.lastIndexOf(1, -2), a.lastIndexOf(1, -9)];
//# default sort
const result = [10, 9, undefined, 1, 'b', null, 'B'].sort();
//# sort is stable
const result = [['a', 2], ['b', 1], ['c', 2], ['d', 1], ['e', 0]].sort((x, y) => y[1] - x[1]).map(x => x[0]);
//# copies of an array
const a = [3, 1, 2]; const result = [a.toSorted(), a.toReversed(), a.with(-1, 0), a.toSpliced(0, 1), [...a], a.reverse()];
//# flat
const a = [1, [2, [3, [4]]]]; const result = [a.flat(), a.flat(Infinity), a.flat(0), [1, 2].flatMap(x => [x, [x]]), [1].concat(2, [3, [4]])];
//# join
const result = [[1, null, undefined, [2, 3]].join('-'), [1, 2].join(), [].join('x'), [1, 2].toString()];
//# making arrays
const result = [Array.from({length: 3}, (_, i) => i * i), Array.from('ab'), new Array(2).fill(0), Array.of(3), Array(1, 2), [...Array(3).keys()], [1, 2, 3].fill(0, 1, 2), Array.isArray([])];
//# array iterators
const it = ['a'].values(); const result = [[...['a', 'b'].entries()], it.next(), it.next().done];
//# library functions as callbacks
const result = [['1', '2', '3'].map(Number), ['1', '2', '3'].map(parseInt), [1.5, -1.5].map(Math.round), [1].map(String)];
//# bad array length
let result; try { new Array(-1) } catch (e) { result = String(e) }
//# parts of a string
const s = 'abcdef'; const result = [s[1], s[9], s.at(-1), s.charAt(9), s.slice(-3, -1), s.substring(4, 1), s.substr(-3, 2), s.charCodeAt(0), s.charCodeAt(9)];
//# searching a string
const s = 'banana'; const result = [s.indexOf('an', 2), s.lastIndexOf('an'), s.includes('nab'), s.startsWith('an', 1), s.endsWith('ban', 3), s.indexOf('', 99), s.search(/n/)];
//# case and trimming
const result = ['straße'.toUpperCase(), 'ÀB'.toLowerCase(), ' \n a\u00a0'.trim(), ' a '.trimStart(), ' a '.trimEnd(), 'e\u0301'.normalize().length];
//# padding
const result = ['5'.padStart(3, '0'), 'a'.padEnd(6, 'xy'), 'abc'.padStart(2), 'a'.padStart(3, ''), 'ab'.repeat(2), 'a'.concat(1, null)];
//# split
const result = ['a,b,,c'.split(','), 'abc'.split(''), ''.split(','), 'a b'.split(), 'a,b,c'.split(',', 2), 'a1b22c'.split(/(\d)+/), 'abc'.split(/(?:)/), ' a b'.split(/\s+/), ''.split(/,/), 'aBcD'.split(/(?=[A-Z])/)];
//# emoji are two units
const s = 'a😀b'; const result = [s.length, [...s], s.codePointAt(1), s.indexOf('b'), s.slice(1, 3), String.fromCodePoint(128512), String.fromCharCode(72, 105), JSON.stringify(s[1])];
//# localeCompare
const result = [['b', 'A', 'é', 'a', 'Z', 'e', '10', '9', '_'].sort((x, y) => x.localeCompare(y)), 'f10'.localeCompare('f9', 'en', {numeric: true}), 'a'.localeCompare('Á', 'en', {sensitivity: 'base'})];
//# replace
const result = ['a.b.c'.replace('.', '-'), 'a.b.c'.replaceAll('.', '$&$$'), 'ab'.replaceAll('', '-'), 'abc'.replace('b', "[$`$']"), 'aXb'.replace(/x/i, '$1')];
//# replace with groups
const result = ['2024-03-09'.replace(/(\d+)-(\d+)-(\d+)/, '$3/$2/$10'), 'ab'.replace(/(?<x>a)/, '$<x>$<x>'), 'hello world'.replace(/\b\w/g, (c, i) => c.toUpperCase() + i), 'baac'.replace(/a*/g, '-')];
//# match
const m = 'on 12:30'.match(/(?<h>\d+):(\d+)(x)?/); const result = [[...m], m.index, m.groups.h, 'a1b2'.match(/\d/g), 'a'.match(/\d/g), 'a.'.match('.')[0]];
//# matchAll
const result = [...'a=1, b=2'.matchAll(/(\w)=(\d)/g)].map(m => [m[1], +m[2], m.index]);
//# exec remembers its place
const r = /\d/g, result = []; let m; while ((m = r.exec('a1b2')) !== null) result.push([m[0], r.lastIndex]); result.push(r.lastIndex);
//# regex classes are ASCII
const result = [/\w/.test('é'), /\d/.test('٣'), /^a$/.test('a\n'), /^b$/m.test('a\nb\n'), /a.b/.test('a\rb'), /a.b/s.test('a\nb'), /\bé/.test(' é'), /ß/i.test('SS')];
//# regex character sets
const result = ['a-b_c [d]'.replace(/[\w-.]/g, 'x'), 'a[b]&'.replace(/[[\]&&]/g, ''), 'a\n'.match(/[^]/g), 'a1 '.replace(/[^\S\d]/g, '_'), 'a{b}'.replace(/{b}/, ''), 'a/b'.split(/\//), 'a+b*'.replace(/[.*+?^${}()|[\]\\]/g, '\\$&'), 'a-z,'.replace(/[+--]/g, '')];
//# regex lookaround and references
const result = ['1234567'.replace(/\B(?=(\d{3})+(?!\d))/g, ','), '$5 6'.match(/(?<=\$)\d/)[0], /(a)\1/.test('aa'), /(?<q>a)\k<q>/.test('ab'), '<a><b>'.match(/<.+?>/)[0]];
//# unicode regexes
const result = ['é😀x'.match(/\p{L}/gu), '😀x'.match(/x/u).index, '😀'.match(/./gu).length, '😀'.match(/./g).length, 'a😀b'.replace(/[\u{1F600}-\u{1F64F}]/gu, '')];
//# making a RegExp
const r = new RegExp('a' + '+', 'ig'); const result = [r.source, r.flags, r.global, String(r), /a/y.test('ba')];
try { new RegExp('(') } catch (e) { result.push(e.name) }
//# numbers as text
const result = [1e21, 1e20, 1e-6, 1e-7, 123.456, -0, 1.5e300, 2 ** 53, 2 ** 64, 100, 5e-324].map(String);
//# reading numbers
const result = [Number(''), Number(' 12 '), Number('1_0'), Number('0x1f'), Number('1e3'), Number('inf'), Number([5]), Number(), parseInt('12px'), parseInt('ff', 16), parseInt('-0x10'), parseInt('x'), parseFloat('3.5e1kg'), parseFloat('.')];
//# toFixed
const result = [(1.005).toFixed(2), (2.5).toFixed(), (-1.5).toFixed(0), (0.1).toFixed(20), (1e21).toFixed(1), (-0.001).toFixed(1), NaN.toFixed(1), (0).toFixed(2)];
//# precision and exponents
const result = [(123.456).toPrecision(4), (99.99).toPrecision(3), (12345).toPrecision(2), (0.00001).toPrecision(2), (0).toPrecision(3), (1500).toExponential(1), (0.015).toExponential(), (0).toExponential(1), (1).toPrecision(3)];
//# other bases
const result = [(255).toString(16), (-5).toString(2), (0.5).toString(2), (35).toString(36), (0).toString(2), true.toString()];
//# toLocaleString
const result = [(1234567.8915).toLocaleString('en-US'), (-5).toLocaleString('en-US', {style: 'currency', currency: 'USD'}), (0.256).toLocaleString('en-US', {style: 'percent'}), (2).toLocaleString('en-US', {minimumFractionDigits: 2}), (1999.5).toLocaleString('en-US', {maximumFractionDigits: 0})];
//# tests of numbers
const result = [Number.isInteger(5.0), Number.isInteger('5'), Number.isNaN('x'), isNaN('x'), isFinite('1'), Number.isSafeInteger(2 ** 53), Number.MAX_SAFE_INTEGER, Number.EPSILON];
//# rounding
const result = [Math.round(2.5), Math.round(-2.5), Math.round(0.49999999999999994), Math.floor(-1.5), Math.ceil(1.2), Math.trunc(-1.8), Math.sign(-3), 1 / Math.round(-0.2), Math.floor(NaN)];
//# Math at its edges
const result = [Math.max(), Math.min(1, NaN), Math.max('3', 2), Math.sqrt(-1), Math.log(0), Math.exp(1000), Math.pow(0, -1), (-8) ** (1 / 3), Math.hypot(3, 4), Math.log10(1000), Math.abs('-2'), Math.PI];
//# keys, values and entries
const o = {a: 1, b: 2}; const result = [Object.keys(o), Object.values(o), Object.fromEntries(Object.entries(o).map(([k, v]) => [v, k])), Object.keys('ab')];
//# assign and hasOwn
const o = Object.assign({a: 1}, {b: 2}, null, {a: 3}); const result = [o, Object.hasOwn(o, 'a'), o.hasOwnProperty('z'), Object.is(0, -0), Object.is(NaN, NaN)];
//# structuredClone
const a = {list: [1], when: new Date(0), set: new Set([1])}; a.self = a; const b = structuredClone(a); b.list.push(2);
const result = [a.list, b.list, b.self === b, b.when, b.set];
//# stringify
const result = [JSON.stringify({a: [1, undefined, NaN], b: undefined, c: () => 1, d: new Date(0), e: 'é"\n\x01', m: new Map()}), JSON.stringify(undefined), JSON.stringify('')];
//# stringify with indentation
const result = [JSON.stringify({a: [1, {b: []}], c: {}}, null, 2), JSON.stringify([1], null, '\t')];
//# replacers and revivers
const result = [JSON.stringify({a: 1, b: 2}, ['b']), JSON.stringify({a: 1}, (k, v) => typeof v == 'number' ? v + 1 : v), JSON.parse('{"a":1,"b":[2]}', (k, v) => k == 'a' ? undefined : v), JSON.stringify({toJSON() { return 1 }})];
//# parse
const result = [JSON.parse(' {"a": [1, 2.5e1, null, "\\ud83d\\ude00"]} '), JSON.parse('"\\ud83d\\ude00"').length];
for (const bad of ['', '{a:1}', 'NaN', '[1,]']) try { JSON.parse(bad) } catch (e) { result.push(e.name) }
//# circular JSON
const a = []; a.push(a); let result; try { JSON.stringify(a) } catch (e) { result = e.name }
//# Map
const k = {}, m = new Map([[1, 'a'], ['1', 'b']]); m.set(k, 'c').set(true, 'd').set(NaN, 'e');
const result = [m.size, m.get(1), m.get(k), m.get({}), m.get(NaN), m.delete('1'), m.delete('1'), m.has(true), [...m.values()]];
//# going through a Map
const m = new Map(Object.entries({a: 1, b: 2})), result = []; for (const [k, v] of m) result.push(k + v);
m.forEach((v, k) => result.push(v + k)); result.push(Object.fromEntries(m), m);
//# Set
const s = new Set([1, 1, '1', true, 0, -0, NaN, NaN]); const result = [s.size, [...s], [...new Set('hello')].join('')]; s.clear(); result.push(s.size);
//# a Set that grows on the way
const s = new Set([1]); for (const n of s) if (n < 5) s.add(n + 1); const result = s;
//# parts of a date
const d = new Date('2024-02-29T13:04:05.067Z');
const result = [d.getFullYear(), d.getMonth(), d.getDate(), d.getDay(), d.getUTCHours(), d.getMinutes(), d.getSeconds(), d.getMilliseconds(), d.getTime(), d];
//# reading dates
const result = ['2024', '2024-03', '2024-03-09', '2024-03-09T10:00', '2024-03-09 10:00:00', '2024-03-09T10:00:00.5+02:00', 'March 9, 2024', '9 Mar 2024 10:00 GMT', '3/9/2024', 'Sat, 09 Mar 2024 10:00:00 GMT', 'Mar 9, 2024 1:05 PM', '2024-13-01', 'soon'].map(Date.parse);
//# dates carry over
const d = new Date(2024, 0, 31); d.setMonth(1); const e = new Date(0); e.setDate(e.getDate() - 1); e.setHours(25, 30);
const result = [d, e, new Date(2023, 12, 0), Date.UTC(99, 1), new Date(-1)];
//# date arithmetic
const a = new Date('2024-01-01'), b = new Date('2024-03-01'); const result = [(b - a) / 864e5, a < b, +a, a + 1, a == new Date(a)];
//# dates as text
const d = new Date(Date.UTC(2024, 2, 9, 15, 4, 5));
const result = [d.toISOString(), d.toDateString(), d.toUTCString(), d.toLocaleDateString('en-US'), d.toLocaleTimeString('en-US'), d.toLocaleString('en-US'), d.toLocaleDateString('en-US', {weekday: 'long', year: 'numeric', month: 'long', day: 'numeric'}), d.toLocaleString('en-US', {month: 'short'})];
//# an invalid date
const d = new Date('x'); const result = [d.getTime(), d.getDay(), String(d), JSON.stringify(d)]; try { d.toISOString() } catch (e) { result.push(e.name) }
//# URLs
const result = [encodeURIComponent("a b&é'😀/"), encodeURI('/a b?x=1#y'), decodeURIComponent('%C3%A9%20+')]; try { decodeURIComponent('%') } catch (e) { result.push(e.name) }
//# console
console.log('a', 1, -0, null, undefined, [1, 'b', []], {a: {b: {c: {d: 1}}}, 'x y': true});
console.log(new Map([['k', 1]]), new Set([1]), new Date(0), /a/g, {}); console.log(); const result = null;
//# call, apply and bind
const add = (a, b) => a + b, tag = v => Object.prototype.toString.call(v);
const result = [Math.max.apply(null, [1, 3]), add.bind(null, 1)(2), Object.prototype.hasOwnProperty.call({a: 1}, 'a'), [[], null, {}, 1, new Date(0)].map(tag)];
