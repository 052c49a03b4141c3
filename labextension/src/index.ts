// Highlights gptmagic's cells and .gpt files in JupyterLab and Jupyter Notebook.

import { type Language, LanguageSupport } from "@codemirror/language";
import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";
import type { JupyterFrontEnd } from "@jupyterlab/application";
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";

import { createLanguage } from "./language";
import { MAGIC } from "./scanner";

const MIME = "text/x-gptscript";
const NO_LANGUAGE: Extension = [];

/** Puts `language` before the kernel's while a cell starts with one of the magics. */
function whileMagic(language: Language, source: string): Extension {
  const slot = new Compartment();
  const choose = (text: string) => (MAGIC.test(text) ? language : NO_LANGUAGE);
  const follow = EditorState.transactionExtender.of(({ docChanged, newDoc, startState }) => {
    if (!docChanged) return null;
    const wanted = choose(newDoc.toString());
    return wanted === slot.get(startState) ? null : { effects: slot.reconfigure(wanted) };
  });
  return [Prec.highest(slot.of(choose(source))), follow];
}

function activate(
  app: JupyterFrontEnd,
  languages: IEditorLanguageRegistry,
  extensions: IEditorExtensionRegistry,
): void {
  const gptscript = createLanguage(languages);
  const support = new LanguageSupport(gptscript);
  languages.addLanguage({ name: "GPTScript", mime: MIME, extensions: ["gpt"], support });
  app.docRegistry.addFileType({
    name: "gptscript",
    displayName: "GPTScript",
    extensions: [".gpt"],
    mimeTypes: [MIME],
  });

  extensions.addExtension({
    name: "gptmagic:cells",
    factory({ model: { sharedModel: cell } }) {
      if (cell.cell_type !== "code") return null;
      const extension = whileMagic(gptscript, cell.getSource());
      return EditorExtensionRegistry.createImmutableExtension(extension);
    },
  });
}

export default {
  id: "gptmagic:highlighting",
  description: "Highlights gptmagic's cells and .gpt files.",
  autoStart: true,
  requires: [IEditorLanguageRegistry, IEditorExtensionRegistry],
  activate,
};
