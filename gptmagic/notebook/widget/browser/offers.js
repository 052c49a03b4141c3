// What the page adds to saved outputs while a kernel is there: buttons, and the traces they lack.

/** @import { Drawing } from "./drawing.js" */
/** @import { Send } from "./view.js" */
import { all, outputsAround } from "./dom.js";

export class Offers {
  /** @type {Map<Element, Element[]>} */
  offered = new Map();

  /** @param {HTMLElement} root @param {Drawing} drawing @param {Send} send */
  constructor(root, drawing, send) {
    this.root = root;
    this.drawing = drawing;
    this.send = send;
    this.offerList = root.getElementsByClassName("gm-offer");
  }

  place() {
    for (const offer of this.offerList) this.placeOffer(/** @type {HTMLTemplateElement} */ (offer));
  }

  /**
   * Adds the offer's button to each step in the saved traces of its runs.
   * Saved HTML has no buttons of its own, since none would work without a kernel.
   * @param {HTMLTemplateElement} offer
   */
  placeOffer({ content, dataset }) {
    const outputs = outputsAround(this.root);
    this.drawUnsaved(outputs, dataset.runs ?? "");
    for (const trace of this.offered.keys()) if (!trace.isConnected) this.offered.delete(trace);
    for (const trace of all(outputs, "[data-run]")) {
      const { run = "" } = trace.dataset;
      if (this.offered.has(trace) || !dataset.runs?.includes(run)) continue;
      const buttons = all(trace, "[data-step]:not(:has(> summary > button))").map((row) => {
        const button = /** @type {Element} */ (content.firstElementChild?.cloneNode(true));
        button.addEventListener("keydown", (event) => event.stopPropagation());
        button.addEventListener("click", (event) => {
          event.preventDefault();
          this.send("edit", dataset.target, { run, step: row.dataset.step ?? "" });
        });
        row.firstElementChild?.append(button);
        return button;
      });
      this.offered.set(trace, buttons);
    }
  }

  /**
   * An open row whose trace is not saved becomes a place, which the kernel fills as a live fold.
   * @param {Element} outputs
   * @param {string} runs
   */
  drawUnsaved(outputs, runs) {
    for (const place of all(outputs, "details[open] > * > [data-unsaved]")) {
      const { unsaved = "" } = place.dataset;
      if (!runs.includes(unsaved)) continue;
      if (!place.dataset.place) this.send("open", (place.dataset.place = unsaved));
      else if (!this.drawing.drawn.has(place)) continue; // another output of the cell has this run
      this.drawing.draw(place);
    }
  }

  withdraw() {
    for (const button of [...this.offered.values()].flat()) button.remove();
    this.offered.clear();
  }
}
