// Modal dialogs. The browser holds the focus in one, and closes it on Escape.

import { fill, h, refocus } from "../dom.js";
import { button, failure } from "./parts.js";

/** @typedef {import("../dom.js").Child} Child */

/**
 * @param {string} title
 * @param {Child[]} content
 * @param {object} [action] Without it the dialog only shows something.
 * @param {string} action.verb
 * @param {() => Promise<void>} action.run
 * @param {() => Promise<Child[]>} [action.preview] What `run` would do. It is shown first, and again after any edit.
 */
export function openDialog(title, content, action) {
  const [outcome, problem] = [h("div", { class: "stack" }), h("div")];
  // A double click on "Preview" must not also confirm.
  const click = (/** @type {Event} */ event) => event instanceof UIEvent && event.detail > 1 && event.preventDefault();
  const confirm = h("button", { class: "primary", click });
  const opener = document.activeElement;
  let [isPreviewed, isBusy, edits] = [false, false, 0];
  const label = () => (confirm.textContent = action?.preview && !isPreviewed ? "Preview" : (action?.verb ?? ""));

  const input = () => {
    [isPreviewed, edits] = [false, edits + 1];
    outcome.replaceChildren();
    label();
  };
  /** @param {Event} event */
  const submit = async (event) => {
    event.preventDefault();
    if (!action || isBusy) return;
    [isBusy, confirm.ariaDisabled] = [true, "true"];
    fill(problem);
    try {
      if (action.preview && !isPreviewed) {
        const [before, shown] = [edits, await action.preview()];
        isPreviewed = before === edits;
        if (isPreviewed) fill(outcome, shown);
      } else {
        await action.run();
        dialog.close();
      }
    } catch (error) {
      fill(problem, failure(error));
      problem.scrollIntoView({ block: "nearest" });
    }
    [isBusy, confirm.ariaDisabled] = [false, "false"];
    label();
  };

  const close = () => {
    dialog.remove();
    refocus(opener, [...document.querySelectorAll("main button")]);
  };

  const body = h("div", { class: "body" }, h("div", { class: "stack", input }, content), outcome, problem);
  const footer = h(
    "footer",
    {},
    button(action ? "Cancel" : "Close", () => dialog.close()),
    action && confirm,
  );
  const form = h("form", { submit }, h("h2", {}, title), body, footer);
  const dialog = h("dialog", { "aria-label": title, close }, form);
  label();
  document.body.append(dialog);
  dialog.showModal();
}
