import { byId } from "./dom.js";

// The token lives in this variable only: it is never stored, and never put in a URL.
let token = "";

const form = byId("token");
form.addEventListener("submit", (event) => {
  event.preventDefault();
  token = form.elements[0].value;
  form.reset();
  form.hidden = true;
});

// call returns a route's JSON, or throws an Error that has the server's message and status.
export async function call(route, { body, timeout = 5000 } = {}) {
  const sent = token;
  const response = await fetch(`api/${route}`, {
    method: body ? "POST" : "GET",
    headers: sent ? { Authorization: `Bearer ${sent}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  });
  const answer = await response.json();
  if (response.ok) return answer;
  if (response.status === 401) {
    if (sent === token) form.hidden = false;
    answer.error = sent ? "That token is wrong." : "Enter the token to unlock this.";
  }
  throw Object.assign(new Error(answer.error), { status: response.status });
}

// The server gives a lookup or a switch less than this.
export const patience = 30000;
