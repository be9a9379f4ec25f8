// Keeps a page current, and moves a session's slider. Every page works without it.

const parser = new DOMParser();
const status = document.getElementById("live");
/** @type {EventSource | undefined} */
let feed;
let isFetching = false;
let isStale = false;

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

/** @returns {Promise<void>} */
async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    isStale = false;
    const asked = location.href;
    const response = await fetch(asked).catch(() => undefined);
    if (response?.redirected) return location.reload();
    const text = response?.ok ? await response.text().catch(() => "") : "";
    say(text !== "");
    if (text === "" || asked !== location.href) continue;
    const page = parser.parseFromString(text, "text/html");
    for (const id of ["nav", "main"]) {
      const [shown, wanted] = [document.getElementById(id), page.getElementById(id)];
      if (shown && wanted) patch(shown, wanted);
    }
    const slider = document.getElementById("event");
    if (slider instanceof HTMLInputElement && !location.search) slider.value = slider.max;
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

if (status) {
  // The answer to a refused form stands at the form's address.
  history.replaceState(null, "", location.href.replace(/\/(decision|reconciliation)$/, ""));
  listen();
  document.addEventListener("visibilitychange", listen);
  document.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.id !== "event") return;
    const query = target.value === target.max ? "" : `?event=${target.value}`;
    history.replaceState(null, "", location.pathname + query);
    void refresh();
  });
}
