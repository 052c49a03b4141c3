// A card takes a click only once it has been still long enough to be seen.

import { all } from "./dom.js";

const STILL_MILLISECONDS = 500;

export class Guard {
  /** @type {Map<Element, ReturnType<typeof position> & {since: number}>} */
  cards = new Map();

  /** @param {HTMLElement} root */
  constructor(root) {
    this.cardList = root.getElementsByClassName("gm-card");
  }

  check() {
    const now = performance.now();
    const cards = [...this.cardList];
    if ([...this.cards.keys()].some((card) => !cards.includes(card))) this.cards.clear();
    for (const card of cards) {
      const [was, is] = [this.cards.get(card), position(card.lastElementChild ?? card)];
      // Scrolling changes only one of the two, and so does content that grows off the screen.
      const hasMoved =
        !was ||
        was.left !== is.left ||
        (Math.abs(was.onScreen - is.onScreen) > 2 && Math.abs(was.inDocument - is.inDocument) > 2);
      const since = hasMoved ? now : was.since;
      this.cards.set(card, { ...is, since });
      for (const button of all(card, "button")) {
        button.ariaDisabled = now - since < STILL_MILLISECONDS ? "true" : null;
      }
    }
  }
}

/** Where `element` is on the screen, and in the document. @param {Element} element */
function position(element) {
  const { top, left } = element.getBoundingClientRect();
  let scrolled = 0;
  for (let up = element.parentElement; up; up = up.parentElement) scrolled += up.scrollTop;
  return { left, onScreen: top, inDocument: top + scrolled };
}
