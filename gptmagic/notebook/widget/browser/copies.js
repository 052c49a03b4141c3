// Tells the kernel which turns the cell's saved output lacks, as it does after a reload.

/** @import { Send } from "./view.js" */
import { all, outputsAround } from "./dom.js";

const SAVING_MILLISECONDS = 500;

export class Copies {
  /** @type {WeakMap<Element, number>} */
  missingSince = new WeakMap();

  /** @param {HTMLElement} root @param {Send} send */
  constructor(root, send) {
    this.root = root;
    this.send = send;
    this.copyList = root.getElementsByClassName("gm-copy");
  }

  check() {
    if (!this.copyList.length) return;
    const outputs = outputsAround(this.root);
    const saved = new Set(all(outputs, ".gm-saved").flatMap((turn) => [...turn.classList]));
    for (const copy of this.copyList) this.checkSaved(/** @type {HTMLElement} */ (copy), saved);
  }

  /**
   * Shows the copy of a turn where the cell's saved output lacks it.
   * @param {HTMLElement} copy
   * @param {Set<string>} saved
   */
  checkSaved(copy, saved) {
    const { target = "" } = copy.dataset;
    const since = saved.has(target) ? Infinity : (this.missingSince.get(copy) ?? performance.now());
    this.missingSince.set(copy, since);
    const isMissing = performance.now() - since > SAVING_MILLISECONDS;
    if (isMissing !== copy.parentElement?.classList.contains("gm-unsaved")) {
      copy.parentElement?.classList.toggle("gm-unsaved", isMissing);
      this.send(isMissing ? "missing" : "found", target);
    }
  }
}
