// The page's half of surface.py. It places HTML, sends actions and guards input.

/** @typedef {import("@anywidget/types").AnyModel<{comm_id: string, is_asking: boolean}>} Model */
/** @typedef {{whole: boolean, handled: string | null}} Patch */

const STILL_MILLISECONDS = 500;
const TICK_MILLISECONDS = 100;
const TICKS_BEFORE_FLOATING = 10;
// Colab and VS Code put outputs in a frame, which is not what the user sees and scrolls.
const IS_JUPYTER = document.getElementById("jupyter-config-data") !== null;
const DISCONNECTED = "jupyter-widgets-disconnected";

/** @type {(root: Element, selector: string) => HTMLElement[]} */
const all = (root, selector) => Array.from(root.querySelectorAll(selector));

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

/** Where `element` is on the screen, and in the document. @param {Element} element */
function position(element) {
  const { top, left } = element.getBoundingClientRect();
  let scrolled = 0;
  for (let up = element.parentElement; up; up = up.parentElement) scrolled += up.scrollTop;
  return { left, onScreen: top, inDocument: top + scrolled };
}

class View {
  /** @type {WeakMap<Element, Map<string, {node: HTMLElement, html: string}>>} */
  drawn = new WeakMap();
  /** @type {Map<Element, ReturnType<typeof position> & {since: number}>} */
  cards = new Map();
  /** @type {WeakMap<Element, number>} */
  missingSince = new WeakMap();
  /** @type {Map<string, Element>} */
  echoes = new Map();
  /** @type {Map<Element, Element[]>} */
  offered = new Map();
  isFollowing = false;
  wantsFocus = false;
  /** @type {{id: string, item: Element} | undefined} */
  lastOfPage;

  /** @param {Model} model @param {Map<string, Map<string, string>>} places @param {Element} host */
  constructor(model, places, host) {
    this.model = model;
    this.places = places;
    const root = (this.root = host.appendChild(document.createElement("div")));
    root.className = "gm gm-live mathjax_ignore tex2jax_ignore";
    Object.assign(root.dataset, { place: "root", lmSuppressShortcuts: "true" });
    Object.assign(root, { tabIndex: -1, role: "region", ariaLabel: "Live run" });
    root.addEventListener("click", (event) => this.onClick(event));
    root.addEventListener("keydown", (event) => this.onKey(event));
    root.addEventListener("toggle", (event) => this.onToggle(event), true);
    this.listeners = new AbortController();
    for (const type of ["wheel", "touchmove", "pointerdown"]) {
      const options = { signal: this.listeners.signal, passive: true, capture: true };
      document.addEventListener(type, () => (this.isFollowing = false), options);
    }
    this.cardList = root.getElementsByClassName("gm-card");
    this.copyList = root.getElementsByClassName("gm-copy");
    this.offerList = root.getElementsByClassName("gm-offer");
    this.draw(root);
    this.send("greet");
  }

  close() {
    this.listeners.abort();
    this.withdrawOffer();
    this.root.remove();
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
      if (whole || changed.has(place.dataset.place ?? "")) this.draw(place);
    }
    this.echoes.get(handled ?? "")?.remove();
    this.echoes.delete(handled ?? "");
    for (const scroller of atEnd) scroller.scrollTop = scroller.scrollHeight;
    if (hadFocus && !root.contains(document.activeElement)) {
      const next = [".gm-editor", ".gm-card", "textarea"].flatMap((kind) => all(root, kind));
      (next[0] ?? root).focus({ preventScroll: true });
    }
    if (handled && handled === this.lastOfPage?.id) {
      const items = all(root, ".gm-item");
      (items.find((item) => item === this.lastOfPage?.item) ?? items[0])?.focus();
    }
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

  tick() {
    if (this.isFollowing) this.root.scrollIntoView({ block: "end" });
    this.guardCards();
    for (const offer of this.offerList) this.placeOffer(/** @type {HTMLTemplateElement} */ (offer));
    if (!this.copyList.length) return;
    const outputs = this.root.closest(".jp-OutputArea") ?? document.body;
    const saved = new Set(all(outputs, ".gm-saved").flatMap((turn) => [...turn.classList]));
    for (const copy of this.copyList) this.checkSaved(/** @type {HTMLElement} */ (copy), saved);
  }

  /**
   * Adds the offer's button to each step in the saved traces of its runs.
   * Saved HTML has no buttons of its own, since none would work without a kernel.
   * @param {HTMLTemplateElement} offer
   */
  placeOffer({ content, dataset }) {
    const outputs = this.root.closest(".jp-OutputArea") ?? document.body;
    for (const trace of this.offered.keys()) if (!trace.isConnected) this.offered.delete(trace);
    for (const trace of all(outputs, "[data-run]")) {
      const { run = "" } = trace.dataset;
      if (this.offered.has(trace) || !dataset.runs?.includes(run)) continue;
      const buttons = all(trace, "[data-step]:not(:has(> summary > button))").map((row) => {
        const button = /** @type {Element} */ (content.firstElementChild?.cloneNode(true));
        button.addEventListener("keydown", (event) => event.stopPropagation());
        button.addEventListener("click", (event) => {
          event.preventDefault();
          this.wantsFocus = true;
          this.send("edit", dataset.target, { run, step: row.dataset.step ?? "" });
        });
        row.firstElementChild?.append(button);
        return button;
      });
      this.offered.set(trace, buttons);
    }
  }

  withdrawOffer() {
    for (const button of [...this.offered.values()].flat()) button.remove();
    this.offered.clear();
  }

  /** A card takes a click only once it has been still long enough to be seen. */
  guardCards() {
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

  /**
   * Shows the copy of a turn where the cell's saved output lacks it.
   * @param {HTMLElement} copy
   * @param {Set<string>} saved
   */
  checkSaved(copy, saved) {
    const { target = "" } = copy.dataset;
    const since = saved.has(target) ? Infinity : (this.missingSince.get(copy) ?? performance.now());
    this.missingSince.set(copy, since);
    const isMissing = performance.now() - since > STILL_MILLISECONDS;
    if (isMissing !== copy.parentElement?.classList.contains("gm-unsaved")) {
      copy.parentElement?.classList.toggle("gm-unsaved", isMissing);
      this.send(isMissing ? "missing" : "found", target);
    }
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    const button = /** @type {Element} */ (event.target).closest("button");
    this.guardCards();
    const isByKey = event.detail === 0;
    if (button && (isByKey || (event.detail === 1 && !button.ariaDisabled))) this.press(button);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.key !== "Escape") event.stopPropagation(); // the notebook's own shortcuts
    const field = /** @type {HTMLElement} */ (event.target);
    if (field.matches(".gm-item")) return this.onItemKey(event, field);
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.repeat) event.preventDefault();
    else if (field.dataset.enter && !event.shiftKey) {
      event.preventDefault();
      const selector = `button[value="${field.dataset.enter}"]`;
      const button = field.closest("[data-target]")?.querySelector(selector);
      if (button instanceof HTMLButtonElement) this.press(button);
    }
  }

  /**
   * In a list, the arrows move between items, and a button's own key presses it.
   * @param {KeyboardEvent} event
   * @param {HTMLElement} item
   */
  onItemKey(event, item) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const button = all(item, "button").find((each) => each.ariaKeyShortcuts === event.key);
    if (step || button) event.preventDefault();
    if (step) this.neighbour(item, step)?.focus();
    else if (button instanceof HTMLButtonElement && !event.repeat) this.press(button);
  }

  /** @param {HTMLElement} item @param {number} step */
  neighbour(item, step) {
    const items = all(this.root, ".gm-item");
    return items[items.indexOf(item) + step];
  }

  /** @param {Event} event */
  onToggle({ target: fold }) {
    if (!(fold instanceof HTMLDetailsElement)) return;
    const [body] = all(fold, ":scope > [data-place]");
    if (body) this.send(fold.open ? "open" : "close", body.dataset.place);
  }

  /** @param {HTMLButtonElement} button */
  press(button) {
    const form = button.closest("[data-target]");
    if (!(form instanceof HTMLElement)) return;
    const fields = /** @type {HTMLInputElement[]} */ (all(form, "input, select, textarea"));
    const values = Object.fromEntries(fields.map((field) => [field.name, field.value]));
    const id = this.send(button.value, form.dataset.target, values);
    if (form.matches(".gm-item")) {
      // After a page's last item no key counts, until the kernel has said what comes next.
      const next = this.neighbour(form, 1);
      this.lastOfPage = next ? undefined : { id, item: form };
      (next ?? this.root).focus({ preventScroll: !next });
    }
    // A message leaves its box at once, and shows as queued even while the kernel cannot listen.
    const echo = form.querySelector("template")?.content.firstElementChild?.cloneNode(true);
    if (echo instanceof Element && fields[0].value.trim()) {
      echo.prepend(fields[0].value);
      this.echoes.set(id, echo);
      form.parentElement?.parentElement?.before(echo);
      fields[0].value = "";
      fields[0].focus({ preventScroll: true });
      this.isFollowing = IS_JUPYTER;
    }
  }
}

/** @param {DataView} packed @returns {Promise<[string, string, string][]>} */
function unpack(packed) {
  const blob = new Blob([/** @type {BlobPart} */ (packed)]);
  return new Response(blob.stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * A function that tells whether the kernel has gone. JupyterLab does not tell a widget of every
 * restart, crash or shutdown, but its connection forgets the widget's comm.
 * @param {Model} model
 */
function watchKernel(model) {
  const manager = /** @type {{kernel?: {hasComm?: (id: string) => boolean}}} */ (
    /** @type {unknown} */ (model.widget_manager)
  );
  const hasComm = () => manager?.kernel?.hasComm?.(model.get("comm_id"));
  const hadComm = hasComm();
  return () => Boolean(hadComm && !hasComm());
}

export default function widget() {
  /** @type {Map<string, Map<string, string>>} */
  const places = new Map();
  /** @type {Set<View>} */
  const views = new Set();

  /** @param {{model: Model, el: Element}} context */
  function render({ model, el }) {
    const view = new View(model, places, el);
    views.add(view);
    return () => {
      views.delete(view);
      view.close();
    };
  }

  /** @param {Patch} patch @param {DataView} packed */
  async function apply(patch, packed) {
    const pieces = await unpack(packed);
    if (patch.whole) places.clear();
    for (const [name, key, html] of pieces) {
      const place = places.get(name) ?? new Map();
      if (html) place.set(key, html);
      else place.delete(key);
      if (place.size) places.set(name, place);
      else places.delete(name);
    }
    const changed = new Set(pieces.map(([name]) => name));
    for (const view of views) view.update(changed, patch);
  }

  /** @param {{model: Model}} context */
  function initialize({ model }) {
    let queue = Promise.resolve();
    model.on("msg:custom", (patch, [packed]) => {
      queue = queue.then(() => apply(patch, packed)).catch(console.error);
    });

    // A question whose cell is not on the page, as after a reload, floats above the notebook.
    const panel = Object.assign(document.createElement("div"), { className: "gm-floating" });
    /** @type {(() => void) | undefined} */
    let closeFloating;
    let ticksUnseen = 0;
    const hasLostKernel = watchKernel(model);
    const unfloat = () => {
      closeFloating?.();
      closeFloating = undefined;
      panel.remove();
    };
    const timer = setInterval(() => {
      if (hasLostKernel()) {
        for (const view of views) {
          view.root.parentElement?.classList.add(DISCONNECTED);
          view.withdrawOffer();
        }
        unfloat();
        return;
      }
      for (const view of views) view.tick();
      const isSeen = (/** @type {View} */ { root }) =>
        root.parentElement !== panel && root.getClientRects().length > 0;
      const isUnseen = IS_JUPYTER && model.get("is_asking") && ![...views].some(isSeen);
      ticksUnseen = isUnseen ? ticksUnseen + 1 : 0;
      if (!isUnseen) unfloat();
      else if (ticksUnseen === TICKS_BEFORE_FLOATING) {
        closeFloating = render({ model, el: document.body.appendChild(panel) });
      }
    }, TICK_MILLISECONDS);
    return () => {
      clearInterval(timer);
      unfloat();
    };
  }

  return { initialize, render };
}
