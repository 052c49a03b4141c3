// The keys of an editor. Tab indents, so that it never lands on a button in the midst of typing.

const DEFAULT_INDENT = "    ";

/** @param {KeyboardEvent} event @param {HTMLTextAreaElement} editor */
export function onEditorKey(event, editor) {
  if (event.key === "Escape") {
    event.stopPropagation();
    /** @type {HTMLElement} */ (editor.nextElementSibling).focus(); // where no key presses anything
  } else if (event.key === "Tab") {
    event.preventDefault();
    const indent = editor.value.match(/^(\t| {2,4})(?=\S)/m)?.[0] ?? DEFAULT_INDENT;
    if (event.shiftKey) changeLines(editor, new RegExp(`^(\t| {1,${indent.length}})`, "gm"), "");
    else if (editor.selectionStart === editor.selectionEnd) type(indent);
    else changeLines(editor, /^(?=.)/gm, indent);
  }
}

/**
 * From the hint that follows an editor, Shift+Tab goes to what is before that editor.
 * @param {KeyboardEvent} event
 * @param {HTMLElement} hint
 */
export function onHintKey(event, hint) {
  if (event.key !== "Tab" || !event.shiftKey) return;
  /** @type {HTMLElement} */ (hint.previousElementSibling).focus(); // the browser goes on from there
}

/**
 * Replaces `pattern` in the lines that the selection touches.
 * @param {HTMLTextAreaElement} editor
 * @param {RegExp} pattern
 * @param {string} replacement
 */
function changeLines(editor, pattern, replacement) {
  const { value, selectionStart: from, selectionEnd: to } = editor;
  const start = value.slice(0, from).lastIndexOf("\n") + 1;
  const end = `${value}\n`.indexOf("\n", Math.max(from, to - 1));
  const lines = value.slice(start, end).replace(pattern, replacement);
  const growth = lines.length - (end - start);
  if (!growth) return;
  editor.setSelectionRange(start, end);
  type(lines);
  const last = Math.max(start, to + growth);
  editor.setSelectionRange(from === to ? last : start, last);
}

/** No newer interface keeps the field's undo history. @param {string} text */
function type(text) {
  document.execCommand("insertText", false, text);
}
