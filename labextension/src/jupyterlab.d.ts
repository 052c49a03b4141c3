// What the extension uses of JupyterLab 4. Its own types would bring in most of JupyterLab.

declare module "@jupyterlab/application" {
  export interface JupyterFrontEnd {
    docRegistry: {
      addFileType(type: {
        name: string;
        displayName: string;
        extensions: string[];
        mimeTypes: string[];
      }): void;
    };
  }
}

declare module "@jupyterlab/codemirror" {
  import type { LanguageSupport } from "@codemirror/language";
  import type { Extension } from "@codemirror/state";

  export interface IEditorLanguage {
    name: string;
    mime: string;
    extensions?: string[];
    /** Missing until the language is loaded. */
    support?: LanguageSupport;
  }

  export const IEditorLanguageRegistry: unknown;
  export interface IEditorLanguageRegistry {
    addLanguage(language: IEditorLanguage): void;
    findByName(nameOrAlias: string): IEditorLanguage | null;
    getLanguage(language: IEditorLanguage): Promise<IEditorLanguage | null>;
  }

  export interface IConfigurableExtension {
    instance(): Extension;
  }

  export const EditorExtensionRegistry: {
    createImmutableExtension(extension: Extension): IConfigurableExtension;
  };

  export const IEditorExtensionRegistry: unknown;
  export interface IEditorExtensionRegistry {
    addExtension(extension: {
      name: string;
      factory(options: {
        model: { sharedModel: { cell_type?: string; getSource(): string } };
      }): IConfigurableExtension | null;
    }): void;
  }
}
