// Calls to the node that served this page.

export class Refused extends Error {
  /**
   * @param {number} status 0 if the node did not answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Fires `ended` when the node no longer knows this session. */
export const session = new EventTarget();

/**
 * @param {string} route
 * @param {Record<string, string>} query
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function call(route, query, options) {
  const response = await fetch(`console/api/${route}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Refused(0, "This node does not answer. Any other node shows the same cluster.");
  });
  if (response.ok) return response.json();
  if (response.status === 401 && route !== "login") session.dispatchEvent(new Event("ended"));
  const body = await response.json().catch(() => ({ error: `${response.status} ${response.statusText}` }));
  throw new Refused(response.status, body.error);
}

/**
 * @param {string} route
 * @param {Record<string, string>} [query]
 */
export const get = (route, query = {}) => call(route, query, {});

/**
 * @param {string} route
 * @param {Record<string, string>} query
 * @param {unknown} body
 * @param {AbortSignal} [signal]
 */
export const post = (route, query, body, signal) =>
  call(route, query, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    signal,
  });
