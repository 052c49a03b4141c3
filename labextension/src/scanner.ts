// Finds the parts of a cell or a program, by the rules of gptmagic/language/parser.py.

import DIRECTIVES from "./directives.json";

export type Kind =
  | "Magic"
  | "Flag"
  | "Directive"
  | "Name"
  | "Variable"
  | "Literal"
  | "Separator"
  | "Comment"
  | "Command"
  | "Code";

export interface Span {
  kind: Kind;
  from: number;
  to: number;
  /** For code: the names that its language may have, best first. */
  languages?: string[];
}

type Spans = Generator<Span, void>;

interface Line {
  text: string;
  from: number;
}

export const MAGIC = /^\s*%%(gptscript|gptchat|agentscript)(?!\S)/;
const FLAG = /(?<!\S)--?[a-z][\w-]*/g;
const QUOTED = /"[^"]*"|'[^']*'/g;
const VARIABLE = /\$\{[^{}]+\}/g;
const SEPARATOR = /^\s*-{3,}\s*$/;
const END_OF_HEADER = /^\s*={3,}\s*$/;
const TEXT_HEADING = /^![\w:*.-][ -.:\w]*\s*$/;
const INTERPRETER = /^#!\s*((\/usr)?\/bin\/env\s+gptscript|\S*\/gptscript|gptscript)\b/;
const FILLER = /^(#(?!!)|\s*$)/;
const SKIPPED_KEY = /^[a-z]+:(?!\/\/)/;
const CONTINUING = new Set(["prose", "list", "item", "parameter", "metadata"]);
const LITERAL = new Set(["boolean", "presence", "integer", "number"]);
// The kind of value that each spelling of a directive takes.
const VALUES = new Map(
  Object.entries(DIRECTIVES).flatMap(([value, keys]) => keys.split(" ").map((key) => [key, value])),
);

/** The spans of `text`, in order. What they leave out is prose. */
export function* scan(text: string): Spans {
  const lines = [...text.matchAll(/(?<=^|\n)[^\n]*/g)].map((m) => ({ text: m[0], from: m.index }));
  const first = lines.findIndex((line) => line.text.trim());
  const magic = MAGIC.exec(lines[first]?.text ?? "");
  if (!magic) return yield* program(lines);

  const [line, ...body] = lines.slice(first);
  const unquoted = line.text.replace(QUOTED, (quoted) => "_".repeat(quoted.length));
  yield span("Magic", line, 0, magic[0].length);
  yield* matches("Flag", { ...line, text: unquoted }, FLAG);
  if (magic[1] === "gptscript") yield* program(body);
  else if (magic[1] === "agentscript" && unquoted.split(/\s/).includes("--code")) {
    yield* code(body, ["typescript"]);
  }
}

function* program(lines: Line[]): Spans {
  const first = lines.find((line) => line.text.trim());
  let block: Line[] = [];
  let isText = false;
  for (const line of lines) {
    if (line.text === "---" || (!isText && SEPARATOR.test(line.text))) {
      yield* isText ? textBlock(block) : tool(block);
      yield span("Separator", line);
      [block, isText] = [[], false];
    } else if (line === first && INTERPRETER.test(line.text)) yield span("Comment", line);
    else if (!block.length && FILLER.test(line.text)) yield* comment(line);
    else if (block.push(line) === 1) isText = TEXT_HEADING.test(line.text);
  }
  yield* isText ? textBlock(block) : tool(block);
}

function* textBlock([heading]: Line[]): Spans {
  yield span("Command", heading);
}

function* tool(lines: Line[]): Spans {
  let continues = false;
  for (const [index, line] of lines.entries()) {
    const key = /^([^:]*):/.exec(line.text)?.[1];
    const value = VALUES.get(key?.replace(/\s/g, "").toLowerCase() ?? "");
    if (continues && /^\s/.test(line.text)) {
      yield* matches("Variable", line, VARIABLE);
      continue;
    }
    continues = CONTINUING.has(value ?? "");
    if (key && value) yield* directive(line, key, value);
    else if (FILLER.test(line.text) || SKIPPED_KEY.test(line.text)) yield* comment(line);
    else if (END_OF_HEADER.test(line.text)) {
      yield span("Separator", line);
      return yield* body(lines.slice(index + 1));
    } else return yield* body(lines.slice(index));
  }
}

function* directive(line: Line, key: string, value: string): Spans {
  const start = key.length + 1;
  const colon = line.text.indexOf(":", start);
  yield span("Directive", line, 0, start);
  if (key.trim().toLowerCase() === "name") yield span("Name", line, start);
  else if (LITERAL.has(value)) yield span("Literal", line, start);
  else if (value === "parameter" && colon >= 0) yield span("Variable", line, start, colon);
  else yield* matches("Variable", line, VARIABLE);
}

function* body(lines: Line[]): Spans {
  const start = lines.findIndex((line) => line.text.trim());
  const command = /^\s*#!\s*(.*)/.exec(lines[start]?.text ?? "")?.[1];
  if (command !== undefined) {
    yield span("Command", lines[start]);
    lines = lines.slice(start + 1);
    const isText = /^(sys\.echo|sys\.call|https?:)/.test(command);
    if (!isText) return yield* code(lines, languagesOf(command));
  }
  for (const line of lines) yield* matches("Variable", line, VARIABLE);
}

/** Any word of a command may name the language, as in `/usr/bin/env python3.12 -u`. */
function languagesOf(command: string): string[] {
  const words = command.split(/\s+/).map((word) => word.replace(/^.*[/\\]|[\d.]*(\.exe)?$/g, ""));
  return words[0] === "mcp" ? ["json"] : words;
}

function* code(lines: Line[], languages: string[]): Spans {
  const last = lines.at(-1);
  if (last) yield { ...span("Code", last), from: lines[0].from, languages };
}

function* comment(line: Line): Spans {
  if (line.text.trim()) yield span("Comment", line);
}

function* matches(kind: Kind, line: Line, pattern: RegExp): Spans {
  for (const { index, 0: found } of line.text.matchAll(pattern)) {
    yield span(kind, line, index, index + found.length);
  }
}

function span(kind: Kind, line: Line, from = 0, to = line.text.length): Span {
  return { kind, from: line.from + from, to: line.from + to };
}
