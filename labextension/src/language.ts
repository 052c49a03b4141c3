// The scanner as a CodeMirror language. The editor's own languages parse the code within.

import {
  defineLanguageFacet,
  indentNodeProp,
  Language,
  languageDataProp,
  ParseContext,
} from "@codemirror/language";
import type { IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { type Input, NodeType, parseMixed, Parser, Tree, type TreeFragment } from "@lezer/common";
import { styleTags, type Tag, tags } from "@lezer/highlight";

import { type Kind, scan } from "./scanner";

// An apostrophe is left out, so that typing one does not add a second.
const DATA = defineLanguageFacet({
  closeBrackets: { brackets: ["(", "[", "{", '"'] },
  commentTokens: { line: "#" },
});
const DOCUMENT = NodeType.define({
  id: 1,
  name: "Document",
  top: true,
  props: [
    [languageDataProp, DATA],
    [indentNodeProp, () => null], // as the line above
  ],
});
// These are among the tags that JupyterLab's themes give a colour.
const TAGS: Record<Kind, Tag> = {
  Magic: tags.meta,
  Flag: tags.attributeName,
  Directive: tags.keyword,
  Name: tags.function(tags.definition(tags.variableName)),
  Variable: tags.string,
  Literal: tags.number,
  Separator: tags.operator,
  Comment: tags.comment,
  Command: tags.meta,
  Code: tags.content,
};
const TYPES = Object.fromEntries(
  Object.entries(TAGS).map(([name, tag], index) => [
    name,
    NodeType.define({ id: index + 2, name, props: [styleTags({ [name]: tag })] }),
  ]),
);

class GPTScriptParser extends Parser {
  constructor(private readonly languages: IEditorLanguageRegistry) {
    super();
  }

  /** A program is short, so each change scans all of it. */
  createParse(input: Input, fragments: TreeFragment[], ranges: { from: number; to: number }[]) {
    const [start, end] = [ranges[0].from, ranges[ranges.length - 1].to];
    const spans = [...scan(input.read(start, end))];
    const leaves = spans.map(({ kind, from, to }) => new Tree(TYPES[kind], [], [], to - from));
    const positions = spans.map(({ from }) => from);
    const tree = new Tree(DOCUMENT, leaves, positions, end - start);
    const parse = { advance: () => tree, parsedPos: end, stoppedAt: null, stopAt() {} };

    const withCode = parseMixed(({ name, from }) => {
      const code = name === "Code" ? spans.find((span) => start + span.from === from) : undefined;
      const parser = this.parserFor(code?.languages ?? []);
      return parser && { parser };
    });
    return withCode(parse, input, fragments, ranges);
  }

  private parserFor(names: string[]): Parser | null {
    const found = names.map((name) => this.languages.findByName(name)).find(Boolean);
    if (!found) return null;
    const loaded = found.support?.language.parser;
    return loaded ?? ParseContext.getSkippingParser(this.languages.getLanguage(found));
  }
}

export function createLanguage(languages: IEditorLanguageRegistry): Language {
  return new Language(DATA, new GPTScriptParser(languages), [], "gptscript");
}
