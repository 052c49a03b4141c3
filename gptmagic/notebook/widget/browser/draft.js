// Keeps what is typed in a message box, for the next box of the same chat.

/** @import { Send } from "./view.js" */

// Each widget has its own copy of this module, so the page holds the drafts for all of them.
/** @type {Map<string, string>} */
const drafts = (Object(globalThis).gptmagicDrafts ??= new Map());

export class Draft {
  /** @type {HTMLTextAreaElement | null} */
  box = null;

  /** @param {HTMLElement} root @param {Send} send */
  constructor(root, send) {
    this.send = send;
    this.boxList = root.getElementsByClassName("gm-draft");
  }

  /** Call it after each drawing, which may have brought a box or taken one away. */
  check() {
    const box = /** @type {HTMLTextAreaElement | null} */ (this.boxList.item(0));
    if (box === this.box) return;
    if (!box) return this.leave();
    const { chat = "" } = box.dataset;
    this.box = box;
    box.value = drafts.get(chat) ?? "";
    box.addEventListener("input", () => drafts.set(chat, box.value));
  }

  /** Tells the kernel that the box has gone, so that no more messages will come from it. */
  leave() {
    const { box } = this;
    this.box = null;
    if (box) this.send("leave", "box", { message: box.value });
  }
}
