// Puts the kernel's pieces of HTML in their places.

/** @typedef {Map<string, Map<string, string>>} Places Each place's pieces, by key. */

export class Drawing {
  /** @type {WeakMap<Element, Map<string, {node: HTMLElement, html: string}>>} */
  drawn = new WeakMap();

  /** @param {Places} places */
  constructor(places) {
    this.places = places;
  }

  /** @param {HTMLElement} place */
  draw(place) {
    const pieces = this.places.get(place.dataset.place ?? "") ?? new Map();
    const drawn = this.drawn.get(place) ?? new Map();
    this.drawn.set(place, drawn);
    for (const [key, { node }] of drawn) {
      if (!pieces.has(key) && drawn.delete(key)) node.remove();
    }
    let cursor = place.firstChild;
    for (const [key, html] of pieces) {
      const piece = drawn.get(key) ?? { node: document.createElement("div"), html: "" };
      drawn.set(key, piece);
      if (piece.node === cursor) cursor = piece.node.nextSibling;
      else place.insertBefore(piece.node, cursor);
      if (piece.html === html) continue;
      piece.html = html;
      const template = Object.assign(document.createElement("template"), { innerHTML: html });
      const inner = Array.from(template.content.querySelectorAll("[data-place]"));
      morph(piece.node, template.content);
      for (const added of inner) {
        if (added instanceof HTMLElement && piece.node.contains(added)) this.draw(added);
      }
    }
  }
}

/**
 * Gives `node` the content of `model`. Focus, typed text, open folds and inner places stay.
 * @param {Node} node
 * @param {Node} model
 */
function morph(node, model) {
  const wanted = [...model.childNodes];
  while (node.childNodes.length > wanted.length) node.lastChild?.remove();
  wanted.forEach((next, index) => {
    const old = node.childNodes[index];
    if (!old) node.appendChild(next);
    else if (!(old instanceof HTMLElement && next instanceof HTMLElement)) {
      if (!old.isEqualNode(next)) old.replaceWith(next);
    } else if (identity(old) !== identity(next)) old.replaceWith(next);
    else if (!old.dataset.place) {
      old.className = next.className;
      morph(old, next);
    }
  });
}

/** @param {HTMLElement} element */
function identity(element) {
  const own = [...element.attributes].filter((a) => !/^(class|open|aria-disabled)$/.test(a.name));
  return JSON.stringify([element.tagName, own.map((a) => [a.name, a.value])]);
}
