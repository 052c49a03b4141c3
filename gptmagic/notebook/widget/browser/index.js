// The page's half of surface.py. It takes the kernel's patches, and keeps each view up to date.

/** @import { Places } from "./drawing.js" */
/** @import { Model, Patch } from "./view.js" */
import { IS_JUPYTER } from "./dom.js";
import { Marker, showsCard } from "./marker.js";
import { View } from "./view.js";

const TICK_MILLISECONDS = 100;
const TICKS_BEFORE_MARKING = 5;
const TICKS_BEFORE_FLOATING = 10;
const DISCONNECTED = "jupyter-widgets-disconnected";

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
  /** @type {Places} */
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
    // One that is on the page, but off the screen, gets a marker.
    const marker = new Marker();
    let ticksOffScreen = 0;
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
          view.offers.withdraw();
        }
        unfloat();
        marker.leadTo();
        return;
      }
      for (const view of views) view.tick();
      const isAsking = IS_JUPYTER && model.get("is_asking");
      const onPage = [...views]
        .map(({ root }) => root)
        .filter((root) => root.parentElement !== panel && root.getClientRects().length > 0);
      ticksOffScreen = isAsking && !onPage.some(showsCard) ? ticksOffScreen + 1 : 0;
      marker.leadTo(ticksOffScreen >= TICKS_BEFORE_MARKING ? onPage[0] : undefined);
      const isUnseen = isAsking && !onPage.length;
      ticksUnseen = isUnseen ? ticksUnseen + 1 : 0;
      if (!isUnseen) unfloat();
      else if (ticksUnseen === TICKS_BEFORE_FLOATING) {
        closeFloating = render({ model, el: document.body.appendChild(panel) });
      }
    }, TICK_MILLISECONDS);
    return () => {
      clearInterval(timer);
      marker.leadTo();
      unfloat();
    };
  }

  return { initialize, render };
}
