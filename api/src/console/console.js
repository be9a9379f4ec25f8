// Keeps a page current, and moves a session's slider. Every page works without it.

const REPEAT_MILLISECONDS = 2000;

const parser = new DOMParser();
const status = document.getElementById("live");
/** @type {EventSource | undefined} */
let feed;
// The inbox marks as new what has arrived after this.
const seen = document.getElementById("filters")?.dataset.seen;
let isFetching = false;
let isStale = false;
let lastSubmittedAt = -Infinity;

/** @returns {boolean} */
function hasSubmitted() {
  return lastSubmittedAt > -Infinity;
}

/**
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/**
 * Changes only what differs, so that focus, selections and typed text stay.
 * @param {Node} shown
 * @param {Node} wanted
 * @returns {void}
 */
function patch(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  // Its text is what a refused form held, which a later copy of the page no longer has.
  if (shown instanceof HTMLTextAreaElement) return;
  const children = [...wanted.childNodes];
  const staying = new Set(children.map(identity));
  const old = [...shown.childNodes].filter((it) => !(it instanceof Element && it.hasAttribute("data-kept")));
  for (const child of children) {
    while (old[0] && !staying.has(identity(old[0]))) old.shift()?.remove();
    if (old[0] && identity(old[0]) === identity(child)) patch(old.shift() ?? child, child);
    else shown.insertBefore(child, old[0] ?? null);
  }
  old.forEach((it) => it.remove());
}

/**
 * Tells a reviewer who was still typing that their form has gone, and keeps their words.
 * @param {string} typed
 * @returns {void}
 */
function tellOfLostRace(typed) {
  const notice = document.createElement("p");
  notice.className = "notice bad";
  notice.id = "lost-race";
  notice.role = "alert";
  notice.dataset.kept = "";
  notice.textContent = `This was settled while you were typing, so nothing of yours was recorded. You wrote: ${typed}`;
  document.querySelector(".heading")?.after(notice);
  notice.scrollIntoView({ block: "center" });
}

/** @returns {Promise<void>} */
async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    isStale = false;
    const asked = location.href;
    const address = new URL(asked);
    if (seen && !address.searchParams.has("seen")) address.searchParams.set("seen", seen);
    const response = await fetch(address).catch(() => undefined);
    if (response?.redirected) return location.reload();
    const text = response?.ok ? await response.text().catch(() => "") : "";
    say(text !== "");
    if (text === "" || asked !== location.href) continue;
    const page = parser.parseFromString(text, "text/html");
    const reason = document.querySelector("textarea");
    for (const id of ["nav", "main"]) {
      const [shown, wanted] = [document.getElementById(id), page.getElementById(id)];
      if (shown && wanted) patch(shown, wanted);
    }
    // A form that has been sent goes too, and its answer is on the way.
    if (reason?.value && !reason.isConnected && !hasSubmitted()) tellOfLostRace(reason.value);
    const slider = document.getElementById("event");
    if (slider instanceof HTMLInputElement && !address.searchParams.has("event")) slider.value = slider.max;
  }
  isFetching = false;
}

/**
 * @param {boolean} isLive
 * @returns {void}
 */
function say(isLive) {
  const text = isLive ? "Live" : "Reconnecting";
  if (!status || status.textContent === text) return;
  status.textContent = text;
  status.className = isLive ? "good" : "bad";
}

/**
 * A hidden tab gives up its connection, since a browser has only six for one server.
 * @returns {void}
 */
function listen() {
  feed?.close();
  if (document.hidden) return;
  feed = new EventSource("/console/live");
  feed.onmessage = refresh;
  feed.onerror = () => {
    feed?.close();
    void refresh();
    setTimeout(listen, 2000);
  };
}

// Reloading the page that shows a new key must not make another.
if (document.getElementById("key")) history.replaceState(null, "", "/console/keys");

// A second tap while a form is on its way would only be refused. A later one is meant, and passes.
document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement) || event.target.method !== "post") return;
  if (event.timeStamp - lastSubmittedAt < REPEAT_MILLISECONDS) event.preventDefault();
  else lastSubmittedAt = event.timeStamp;
});

// A refused export is not kept current, since fetching it again could start a download.
if (status && !location.pathname.endsWith("/export")) {
  // The answer to a refused form stands at the form's address.
  const page = location.pathname.replace(/^(\/console\/reviews\/[^/]+)\/\w+$/, "$1");
  history.replaceState(null, "", page + location.search + location.hash);
  listen();
  document.addEventListener("visibilitychange", listen);
  document.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.id !== "event") return;
    const address = new URL(location.href);
    if (target.value === target.max) address.searchParams.delete("event");
    else address.searchParams.set("event", target.value);
    history.replaceState(null, "", address);
    void refresh();
  });
}
