// What the other modules ask of the page.

// Colab and VS Code put outputs in a frame, which is not what the user sees and scrolls.
export const IS_JUPYTER = document.getElementById("jupyter-config-data") !== null;

/** @type {(root: Element, selector: string) => HTMLElement[]} */
export const all = (root, selector) => Array.from(root.querySelectorAll(selector));

/** All the outputs of the cell that `root` is in. @param {Element} root */
export const outputsAround = (root) => root.closest(".jp-OutputArea") ?? document.body;
