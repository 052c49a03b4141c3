// A button at the edge of the window, which leads to a question that is off the screen.

import { all } from "./dom.js";

export class Marker {
  /** @type {HTMLElement | undefined} */
  root;
  button = Object.assign(document.createElement("button"), {
    className: "gm-marker",
    textContent: "A question is waiting: show it",
    onclick: () => {
      const card = this.root?.querySelector(".gm-card") ?? this.root;
      card?.scrollIntoView({ block: "center" });
      if (card instanceof HTMLElement) card.focus({ preventScroll: true });
    },
  });

  /** Leads to the first card in `root`, or goes if there is no `root`. @param {HTMLElement} [root] */
  leadTo(root) {
    this.root = root;
    if (!root) this.button.remove();
    else if (!this.button.isConnected) document.body.append(this.button);
  }
}

/** Whether part of a card is on the screen, and under no toolbar. @param {HTMLElement} root */
export function showsCard(root) {
  return all(root, ".gm-card > *").some((part) => {
    const { x, y, width, height } = part.getBoundingClientRect();
    const top = document.elementFromPoint(x + Math.min(width / 2, 40), y + height / 2);
    return part.parentElement?.contains(top);
  });
}
