//# arithmetic
const result = [1 + 2 * 3, 7 / 2, -7 % 3, 2 ** 10, 2 ** 3 ** 2, 0.1 + 0.2, 1 / 0, 0 / 0, 5 % 0];
//# number literals
const result = [0xff, 0b101, 0o17, 1_000, 1e3, .5, 5., 1e21, 9007199254740993];
//# bitwise
const result = [5 & 3, 5 | 3, 5 ^ 3, ~5, 1 << 31, -8 >> 1, -8 >>> 28, 2 ** 32 | 0, 1 << 33];
//# plus coerces
const result = [1 + '2', [] + [], [1] + [2], {} + '', null + 1, undefined + 1, true + true, '3' * '4'];
//# equality
const result = [null == undefined, null == 0, '' == 0, [1] == 1, NaN == NaN, 1 === true, [] == [], '1' != 1];
//# comparison
const result = ['10' < '9', '10' < 9, null >= 0, undefined < 1, [2] > 1, 'a' < 'B'];
//# logic returns an operand
const result = [0 || 'a', 1 && 'b', 0 ?? 'c', null ?? 'd', '' && 1, [] && 2, NaN || 3];
//# logical assignment
let a = null, b = 0, c = 1; a ??= 5; b ||= 6; c &&= 7; const o = {}; (o.list ??= []).push(1);
const result = [a, b, c, o];
//# compound assignment evaluates its target once
let i = 0; const a = [1, 2]; a[i++] += 10; a[i] **= 3; const result = [a, i];
//# update
let x = '5'; const result = [x++, x, ++x, x--, --x];
//# typeof
const result = [typeof 1, typeof 'a', typeof null, typeof undefined, typeof [], typeof (() => 1), typeof nothing, typeof Map];
//# in, delete and void
const o = {a: 1, b: undefined}; const had = 'a' in o; delete o.a;
const result = [had, 'a' in o, 'b' in o, 0 in [1], 1 in [1], void 0 === undefined];
//# instanceof
const result = [[] instanceof Array, [] instanceof Object, new TypeError() instanceof Error, new Error() instanceof TypeError, 'a' instanceof String];
//# comma
let a = 0; const result = (a++, a++, a);
//# ternary
const size = n => n < 10 ? 'small' : n < 100 ? 'medium' : 'large'; const result = [1, 50, 500].map(size);
//# templates
const n = 2; const result = `a${n}b${`in${n + 1}`}\n\${x}${[1, [2]]}${null}
end`;
//# string escapes
const result = ['\x41\u0042\u{1F600}', 'it\'s', "tab\t", '\d', 'a\
b', '\0'.length, '\ud83d\ude00'];
//# optional chains
const o = {a: {b: null}, f: () => 1};
const result = [o?.a?.b?.c, o.x?.y.z.w, o.f?.(), o.g?.(), o.x?.[0], o.x?.m().n];
//# a chain is only cut at the question mark
const o = {}; let result; try { o?.a.b } catch (e) { result = [e.name, e.message] }
//# object literals
const k = 'key', v = 1; const result = {v, [k + 1]: 2, 'a b': 3, 4: 5, if: 6};
//# whole-number keys come first
const result = Object.keys({b: 1, 2: 1, a: 1, 1: 1, '-1': 1, '01': 1});
//# spread
const a = [1, 2], o = {x: 1, y: 2};
const result = [[0, ...a, ...'hi'], {...o, y: 3, ...null}, Math.max(...a), {...a}];
//# array destructuring
const [a, , b = 5, [c] = [7], ...rest] = [1, 2, undefined, undefined, 8, 9]; const result = [a, b, c, rest];
//# object destructuring
const {a, b: {c}, d = 4, e: f = 5, ['g' + 1]: h, ...rest} = {a: 1, b: {c: 2}, e: null, g1: 6, z: 7};
const result = [a, c, d, f, h, rest];
//# swapping
let a = 1, b = 2; const o = {}; [a, b] = [b, a]; ({x: o.x, y: o.y = 9} = {x: 3}); const result = [a, b, o];
//# destructuring null
let result; try { const {a} = null } catch (e) { result = e.name }
//# parameters
function f(a, {b = 2} = {}, c = a + b, ...rest) { return [a, b, c, rest] }
const result = [f(1), f(1, {b: 5}, 0, 8, 9), f()];
//# hoisting
const result = [twice(2), typeof later]; function twice(x) { return x * 2 } var later = 1;
//# var ignores blocks
function f() { for (var i = 0; i < 3; i++) { var last = i } return [i, last] } const result = f();
//# let keeps to its block
let x = 1; { let x = 2; x++ } const result = x;
//# use before declaration
let result; try { y; let y = 1 } catch (e) { result = [e.name, e.message] }
//# constants
const c = 1; let result; try { c = 2 } catch (e) { result = [e.name, e.message, c] }
//# an undeclared name becomes a global
function f() { total = 3 } f(); result = total;
//# closures
const counter = () => { let n = 0; return () => ++n }; const a = counter(), b = counter();
const result = [a(), a(), b()];
//# each turn of a loop has its own variable
const fs = []; for (let i = 0; i < 3; i++) fs.push(() => i); for (var j = 0; j < 2; j++) fs.push(() => j);
const result = fs.map(f => f());
//# recursion
const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2); const result = fib(12);
//# deep recursion
function sum(n) { return n ? n + sum(n - 1) : 0 } const result = sum(1500);
//# a named function expression sees itself
const result = (function fact(n) { return n ? n * fact(n - 1) : 1 })(10);
//# methods and this
const o = {n: 2, twice() { return [1].map(() => this.n * 2) }}; const result = o.twice();
//# if and else
let result = []; for (const n of [1, 2, 3]) if (n == 1) result.push('a'); else if (n == 2) result.push('b'); else result.push('c');
//# while
let n = 27, result = 0; while (n !== 1) { n = n % 2 ? 3 * n + 1 : n / 2; result++ }
//# do while
let result = 0; do { result++ } while (false);
//# break and continue
const result = []; for (let i = 0; ; i++) { if (i % 2) continue; if (i > 6) break; result.push(i) }
//# labels
const result = []; outer: for (const a of [1, 2, 3]) { for (const b of [1, 2, 3]) { if (b == 2) continue outer; if (a == 3) break outer; result.push([a, b]) } }
//# for with two variables
const result = []; for (let i = 0, j = 4; i < j; i++, j--) result.push(i * j);
//# for of sees what is pushed
const result = [1]; for (const n of result) if (n < 4) result.push(n + 1);
//# for in
const result = []; for (const k in {a: 1, b: 2}) result.push(k); for (const i in ['x']) result.push(i);
//# switch
const f = x => { let s = ''; switch (x) { case 1: s += 'a'; case 2: s += 'b'; break; default: s += 'd'; case 3: s += 'c' } return s };
const result = [1, 2, 3, 4, '1'].map(f);
//# continue inside switch
const result = []; for (const n of [1, 2]) { switch (n) { case 1: continue } result.push(n) }
//# try, catch and finally
const result = []; try { result.push(1); throw {code: 7} } catch ({code}) { result.push(code) } finally { result.push(3) }
//# finally wins
function f() { try { throw 1 } finally { return 2 } } function g() { try { return 1 } finally { result.push(0) } }
const result = []; result.push(f(), g());
//# rethrowing
let result; try { try { null.x } catch (e) { throw new RangeError('outer', {cause: e}) } } catch (e) { result = [String(e), e.cause.message] }
//# errors
const e = new Error('boom'); e.code = 4; const result = [e.message, e.name, `${e}`, Object.keys(e), JSON.stringify(e), String(Error())];
//# calling what is not a function
const o = {}; let result; try { o.go() } catch (e) { result = e.message }
//# an unknown name
let result; try { nothing } catch (e) { result = String(e) }
//# no semicolons
const a = 1
const b = a
  + 2
const result = [a, b]
  .map(x => x * 2)
//# Python's attributes do not exist
const result = [''.__class__, [].append, ({}).items, (() => 1).__globals__, new Map().entries_, (1).real, new Date(0).time];
//# a less-than sign does not start a type
const b = 0, n = 3; const result = [n < (undefined) !== 4, b<[1][0]>>[1][0], n<=2<1, b < n > (0), 'a < b'];
