// Keep a served page up to date, and say so when its server cannot be reached.

const POLL_MILLISECONDS = 2000;
const PATIENCE_MILLISECONDS = 15000;

// Ask for the page again. Return null if it has not changed, and throw if there is no such page.
async function fetchPage(tag) {
  // The address is built from its parts, since fetch refuses one that holds a password.
  const response = await fetch(location.origin + location.pathname, {
    cache: "no-store",
    headers: tag ? { "If-None-Match": tag } : {},
    signal: AbortSignal.timeout(PATIENCE_MILLISECONDS),
  });
  if (response.status === 304) return null;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!one("#content", page)) throw new Error(`The answer has status ${response.status}.`);
  return { page, tag: response.headers.get("ETag") };
}

function showLost(lastHeard) {
  const banner = one("#lost");
  if (!banner.hidden) return;
  banner.textContent =
    `The server has not answered since ${lastHeard.toLocaleTimeString()}, ` +
    "so this page may be out of date. It keeps trying.";
  banner.hidden = false;
}

// Call onChange with the new content whenever it differs from what the server last sent.
function followServer(onChange) {
  let content = one("#content").outerHTML;
  let tag = null;
  let lastHeard = new Date();
  let isAsking = false;

  async function poll() {
    if (isAsking || document.hidden) return;
    isAsking = true;
    try {
      const fresh = await fetchPage(tag);
      if (fresh && one("#program", fresh.page).textContent !== one("#program").textContent) {
        location.reload(); // The server has been upgraded.
      } else if (fresh && one("#content", fresh.page).outerHTML !== content) {
        content = one("#content", fresh.page).outerHTML;
        onChange(one("#content", fresh.page));
      }
      tag = fresh ? fresh.tag : tag;
      lastHeard = new Date();
      one("#lost").hidden = true;
    } catch {
      showLost(lastHeard);
    } finally {
      isAsking = false;
    }
  }

  setInterval(poll, POLL_MILLISECONDS);
  document.addEventListener("visibilitychange", poll);
}
