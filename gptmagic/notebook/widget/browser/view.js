// One showing of a surface on the page. It decides what has the focus and what is on the screen.

/** @import { Places } from "./drawing.js" */
import { Copies } from "./copies.js";
import { IS_JUPYTER, all } from "./dom.js";
import { Draft } from "./draft.js";
import { Drawing } from "./drawing.js";
import { Forms } from "./forms.js";
import { Guard } from "./guard.js";
import { Offers } from "./offers.js";

/** @typedef {import("@anywidget/types").AnyModel<{comm_id: string, is_asking: boolean}>} Model */
/** @typedef {{whole: boolean, handled: string | null}} Patch */
/** @typedef {(action: string, target?: string, values?: Record<string, string>) => string} Send */

export class View {
  isFollowing = false;
  wantsFocus = false;

  /** @param {Model} model @param {Places} places @param {Element} host */
  constructor(model, places, host) {
    this.model = model;
    const root = (this.root = host.appendChild(document.createElement("div")));
    root.className = "gm gm-live mathjax_ignore tex2jax_ignore";
    Object.assign(root.dataset, { place: "root", lmSuppressShortcuts: "true" });
    Object.assign(root, { tabIndex: -1, role: "region", ariaLabel: "Live run" });
    this.listeners = new AbortController();
    for (const type of ["wheel", "touchmove", "pointerdown"]) {
      const options = { signal: this.listeners.signal, passive: true, capture: true };
      document.addEventListener(type, () => (this.isFollowing = false), options);
    }
    this.cardList = root.getElementsByClassName("gm-card");
    this.excerptList = root.getElementsByClassName("gm-excerpt");
    const send = this.send.bind(this);
    this.drawing = new Drawing(places);
    this.guard = new Guard(root);
    this.forms = new Forms(root, send, this.guard, () => (this.isFollowing = IS_JUPYTER));
    this.copies = new Copies(root, send);
    this.offers = new Offers(root, this.drawing, (action, ...rest) => {
      this.wantsFocus ||= action === "edit";
      return send(action, ...rest);
    });
    this.draft = new Draft(root, send);
    this.drawing.draw(root);
    this.draft.check();
    this.send("greet");
  }

  close() {
    this.listeners.abort();
    this.offers.withdraw();
    this.root.remove();
    this.draft.leave();
  }

  /** @param {string} action @param {string} [target] @param {Record<string, string>} [values] */
  send(action, target, values) {
    const id = String(Math.random());
    this.model.send({ id, action, target, values });
    return id;
  }

  /** @param {Set<string>} changed @param {Patch} patch */
  update(changed, { whole, handled }) {
    const { root } = this;
    const hadFocus = root.contains(document.activeElement);
    const hadCards = this.cardList.length > 0;
    const atEnd = all(root, ".gm-scroller").filter(
      (s) => s.scrollHeight - s.scrollTop - s.clientHeight < 30 && !s.querySelector("[open]"),
    );
    for (const place of [root, ...all(root, "[data-place]")]) {
      if (whole || changed.has(place.dataset.place ?? "")) this.drawing.draw(place);
    }
    this.draft.check();
    for (const scroller of atEnd) scroller.scrollTop = scroller.scrollHeight;
    if (hadFocus && !root.contains(document.activeElement)) {
      const next = [".gm-editor", ".gm-card", "textarea"].flatMap((kind) => all(root, kind));
      (next[0] ?? root).focus({ preventScroll: true });
    }
    if (handled) this.forms.onHandled(handled);
    if (this.wantsFocus && handled) {
      this.wantsFocus = false;
      this.cardList[0]?.scrollIntoView({ block: "nearest" });
      all(root, ".gm-editor")[0]?.focus({ preventScroll: true });
    }
    const { top, bottom } = root.getBoundingClientRect();
    if (IS_JUPYTER && !hadCards && top < innerHeight && bottom > 0) {
      this.cardList[0]?.scrollIntoView({ block: "nearest" });
    }
    this.tick();
  }

  tick() {
    if (this.isFollowing) this.root.scrollIntoView({ block: "end" });
    for (const box of this.excerptList) {
      box.classList.toggle("gm-has-more", box.scrollHeight - box.scrollTop - box.clientHeight > 8);
    }
    this.guard.check();
    this.offers.place();
    this.copies.check();
  }
}
