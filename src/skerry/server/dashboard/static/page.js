// Keeps a page up to date, and sends what its buttons ask for. The server draws everything.

import { LogView } from "./log.js";
import { ask, inView, sleep } from "./requests.js";

const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const clock = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit",
  hourCycle: "h23",
});

let asking = new AbortController();
let typing;

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const text = clock.format(new Date(time.dateTime));
    time["clock" in time.dataset ? "textContent" : "title"] = text;
  }
}

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.keep || ""}`;

/** Changes only what differs, so that focus, selection, scrolling and typing all survive. */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.dataset.keep || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const unused = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((node) => [unused.get(keyOf(node))?.shift(), node]);
  for (const node of [...unused.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    // To move an element would lose its focus, so the blanks around it give way instead.
    while (kept && kept !== next && next && !(next instanceof Element)) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}

function attachLog() {
  const panel = main.querySelector("[data-log]");
  if (panel) (panel.view ??= new LogView(panel)).sync();
}

/** The server answers once it has something newer than the page's mark. */
async function refresh() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const headers = {
    "Skerry-Seen": main.dataset.mark,
    "Skerry-Keeps": main.querySelector("[data-keep]")?.dataset.keep ?? "",
  };
  try {
    const html = await (await ask(location.href, { headers, signal })).text();
    const fresh = new DOMParser().parseFromString(html, "text/html");
    localise(fresh);
    morph(main, fresh.querySelector("main"));
    document.title = fresh.title;
    attachLog();
    if (document.body.classList.contains("stale")) notice.textContent = "";
    document.body.classList.remove("stale");
  } catch (error) {
    if (signal.aborted) return;
    document.body.classList.add("stale");
    notice.textContent = `This page is out of date: ${error.message}. Trying again…`;
    await sleep(3);
  }
}

async function stayFresh() {
  for (;;) {
    await sleep(0.3);
    await inView(60); // a tab in the background still keeps a personal server from leaving
    await refresh();
  }
}

/** Another view of the same page: a tab, a rank, a filter. */
function go(url, how = "pushState") {
  history[how](null, "", url);
  main.dataset.mark = "";
  refresh();
}

function filter(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  go(given.length ? `?${new URLSearchParams(given)}` : location.pathname, "replaceState");
}

async function post(button) {
  const headers = { "Skerry-Csrf": document.querySelector("meta[name=csrf]").content };
  notice.textContent = "";
  try {
    await ask(button.dataset.post, { method: "POST", headers });
    if (button.dataset.then) location.assign(button.dataset.then);
  } catch (error) {
    notice.textContent = `That did not work: ${error.message}`;
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("main a[href]");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (link?.pathname === location.pathname && isPlain && !link.hash && !link.rel) {
    event.preventDefault();
    go(link.href);
  }
  const button = event.target.closest("button");
  if (button?.dataset.post) post(button);
  if (button?.dataset.opens) document.getElementById(button.dataset.opens).showModal();
});

document.addEventListener("input", ({ target: { form } }) => {
  clearTimeout(typing);
  if (form?.matches("[data-instant]")) typing = setTimeout(filter, 150, form);
});

addEventListener("popstate", () => location.hash || location.reload());

document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.select();
    search.focus();
  }
  if (event.key === "Escape") notice.textContent = "";
});

localise(main);
attachLog();
if (main.dataset.mark) stayFresh();
