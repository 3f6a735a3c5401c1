// What is shown in place of the console: the login, or why there is no way in.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { button, failure, field } from "../widgets/parts.js";

export const brand = () =>
  h("div", { class: "brand" }, h("img", { src: "console/logo.svg", alt: "", width: 28, height: 28 }), "Penstock");

/**
 * @param {import("../types.js").Login} ways
 * @param {() => void} done
 */
export function loginPage(ways, done) {
  document.title = "Log in · Penstock";
  const user = h("input", { autocomplete: "username", autocapitalize: "off", required: true });
  const password = h("input", { type: "password", autocomplete: "current-password", required: true });
  const token = h("input", { type: "password", autocomplete: "off", required: true });
  const [fields, problem] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const other = button("", () => choose(!token.isConnected));
  other.hidden = !(ways.takes_passwords && ways.takes_tokens);

  /** @param {boolean} isToken */
  function choose(isToken) {
    fields.replaceChildren(...(isToken ? [field("Token", token)] : [field("User", user), field("Password", password)]));
    other.textContent = isToken ? "Use a password" : "Use a token";
    queueMicrotask(() => (isToken ? token : user).focus());
  }

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    const attempt = token.isConnected ? { secret: token.value.trim() } : { user: user.value, secret: password.value };
    post("login", {}, attempt).then(done, (error) => fill(problem, failure(error)));
  }

  choose(!ways.takes_passwords);
  const hint = h("p", { class: "faint" }, "Log in as a Kafka client would. The same ACLs apply.");
  const confirm = h("button", { class: "primary" }, "Log in");
  return h(
    "main",
    { class: "login" },
    h("form", { class: "card stack", submit }, brand(), hint, fields, problem, confirm, other),
  );
}

/**
 * @param {unknown} error
 * @param {() => void} again
 */
export function refusalPage(error, again) {
  return h(
    "main",
    { class: "login" },
    h("form", { class: "card stack" }, brand(), failure(error), button("Try again", again)),
  );
}
