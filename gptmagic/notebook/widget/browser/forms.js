// Turns clicks and keys into the actions of forms.

/** @import { Guard } from "./guard.js" */
/** @import { Send } from "./view.js" */
import { all } from "./dom.js";
import { onEditorKey, onHintKey } from "./editing.js";

export class Forms {
  /** @type {Map<string, Element>} */
  echoes = new Map();
  /** @type {{id: string, item: Element} | undefined} */
  lastOfPage;

  /** @param {HTMLElement} root @param {Send} send @param {Guard} guard @param {() => void} onMessage */
  constructor(root, send, guard, onMessage) {
    this.root = root;
    this.send = send;
    this.guard = guard;
    this.onMessage = onMessage;
    root.addEventListener("click", (event) => this.onClick(event));
    root.addEventListener("keydown", (event) => this.onKey(event));
    root.addEventListener("toggle", (event) => this.onToggle(event), true);
  }

  /** The kernel has answered the action of this `id`. @param {string} id */
  onHandled(id) {
    this.echoes.get(id)?.remove();
    this.echoes.delete(id);
    if (id === this.lastOfPage?.id) {
      const items = all(this.root, ".gm-item");
      (items.find((item) => item === this.lastOfPage?.item) ?? items[0])?.focus();
    }
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    const button = /** @type {Element} */ (event.target).closest("button");
    this.guard.check();
    const isByKey = event.detail === 0;
    if (button && (isByKey || (event.detail === 1 && !button.ariaDisabled))) this.press(button);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.key !== "Escape") event.stopPropagation(); // the notebook's own shortcuts
    const field = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey) offerToApplication(event);
    else if (field.matches(".gm-item")) return this.onItemKey(event, field);
    else if (field.matches(".gm-keys")) return onHintKey(event, field);
    else if (field.matches(".gm-editor") && !event.isComposing && !event.altKey) {
      onEditorKey(event, /** @type {HTMLTextAreaElement} */ (field));
    }
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.repeat) event.preventDefault();
    else if (field.dataset.enter && !event.shiftKey) {
      event.preventDefault();
      const form = field.closest("[data-target]");
      const button = form?.querySelector(`button[value="${field.dataset.enter}"]`);
      const unfilled = form && nextToFill(form, field);
      if (unfilled) unfilled.focus();
      else if (button instanceof HTMLButtonElement) this.press(button);
    }
  }

  /**
   * In a list, the arrows move between items, and a button's own key presses it.
   * @param {KeyboardEvent} event
   * @param {HTMLElement} item
   */
  onItemKey(event, item) {
    if (event.altKey) return;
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
      fields[0].dispatchEvent(new Event("input"));
      fields[0].focus({ preventScroll: true });
      this.onMessage();
    }
  }
}

/**
 * Where Enter in `field` leads: to a later field that is empty, or to any that must not be.
 * @param {Element} form
 * @param {HTMLElement} field
 */
function nextToFill(form, field) {
  const selector = `input[data-enter="${field.dataset.enter}"]`;
  const inputs = all(form, selector);
  const later = inputs.slice(inputs.indexOf(field) + 1);
  const isEmpty = (/** @type {HTMLElement} */ input) =>
    input instanceof HTMLInputElement && !input.value && !input.placeholder;
  return later.find(isEmpty) ?? inputs.find((input) => input.matches(":invalid"));
}

/**
 * Lets a shortcut of the whole application work, such as Save. Those of a notebook or a cell do
 * not match an event from outside the notebook.
 * @param {KeyboardEvent} event
 */
function offerToApplication(event) {
  // JupyterLab cancels the next line break or undo within the event's target, so that is no parent.
  const target = document.body.appendChild(document.createElement("span"));
  if (!target.dispatchEvent(new KeyboardEvent(event.type, event))) event.preventDefault();
  target.remove();
}
