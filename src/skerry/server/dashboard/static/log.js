// A window on a log of any size. It follows the end, and loads more as it is scrolled.

import { ask, inView, sleep } from "./requests.js";

const MOST_LINES = 4000;
const MOST_MATCHES = 1000;
const MOST_BEHIND = 256 * 1024; // bytes; a follower that is further back jumps to the end
const NEAR = 400; // pixels
const ESCAPE = /(\\x1b\[[0-9;?]*[A-Za-z])/;

export class LogView {
  constructor(panel) {
    this.panel = panel;
    this.text = panel.querySelector(".text");
    this.search = panel.querySelector("input[type=search]");
    this.window = null; // what is shown: bytes from `start` to `end`; none while matches are
    this.turn = 0; // an answer to an earlier wish is dropped
    this.text.addEventListener("scroll", () => this.extend());
    this.search.addEventListener("input", () => this.search.value || this.window || this.open());
    this.search.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.restart();
    });
    panel.addEventListener("click", ({ target }) => {
      const go = target.closest("[data-go]")?.dataset.go;
      if (go === "start") this.open(0);
      else if (go === "end") this.open();
      else if (go) this.open(Number(go), true);
    });
    this.follow();
  }

  /** The page may have turned to another rank or attempt. */
  sync() {
    if (this.query === this.panel.dataset.query) return;
    this.query = this.panel.dataset.query;
    this.restart();
  }

  restart() {
    return this.search.value ? this.find(this.search.value) : this.open();
  }

  async follow() {
    while (this.panel.isConnected) {
      await (this.hasFailed && !this.window ? this.restart() : this.extend());
      await sleep(this.hasFailed ? 3 : 0.4);
      await inView();
    }
  }

  /** At a byte offset, or else at the end. */
  async open(start, marked) {
    const turn = this.begin();
    const part = await this.fetch("", start === undefined ? {} : { start });
    if (!part || turn !== this.turn) return;
    this.window = { start: part.start };
    this.text.replaceChildren();
    this.append(part);
    this.text.scrollTop = start === undefined ? this.text.scrollHeight : 0;
    if (marked) {
      const line = this.text.firstChild;
      line?.classList.add("marked");
      this.text.focus({ preventScroll: true });
      await this.extend();
      if (line?.isConnected) this.text.scrollTop = line.offsetTop - this.text.clientHeight / 3;
    }
    this.describe();
  }

  /** Loads whatever the reader is close to. */
  async extend() {
    const { window, text } = this;
    if (!window) return;
    this.describe();
    if (window.isLoading) return;
    window.isLoading = true;
    if (window.start && text.scrollTop < NEAR) {
      const part = await this.fetch("", { end: window.start });
      if (part && window === this.window) this.prepend(part);
    } else if ((window.hasMore || window.isLive) && this.distanceToEnd() < NEAR) {
      const wasFollowing = this.isFollowing();
      const part = await this.fetch("", { start: window.end });
      if (part && window === this.window) {
        const follows = wasFollowing && this.isFollowing();
        const hasShrunk = !part.is_live && part.size < part.end; // it passed the server's limit
        if (hasShrunk || (follows && part.size - part.end > MOST_BEHIND)) return this.open();
        this.append(part);
        window.isCatchingUp = follows;
        if (follows) text.scrollTop = text.scrollHeight;
      }
    }
    window.isLoading = false;
    this.describe();
  }

  append(part) {
    const { window, text } = this;
    Object.assign(window, { end: part.end, hasMore: part.has_more, isLive: part.is_live });
    const unfinished = text.querySelector(".open");
    if (!part.lines.length && (unfinished?.textContent ?? "") === part.open) return;
    unfinished?.remove();
    text.append(...part.lines.map(([offset, line]) => lineOf(offset, line)));
    if (part.open) text.appendChild(lineOf(part.end, part.open)).className = "open";
    this.holdingStill(text.lastChild, () => {
      while (text.childElementCount > MOST_LINES) {
        text.firstChild.remove();
        window.start = text.firstChild.offset;
      }
    });
  }

  prepend(part) {
    const { window, text } = this;
    window.start = part.start;
    this.holdingStill(text.firstChild, () => {
      text.prepend(...part.lines.map(([offset, line]) => lineOf(offset, line)));
      while (text.childElementCount > MOST_LINES) {
        Object.assign(window, { end: text.lastChild.offset, hasMore: true, isCatchingUp: false });
        text.lastChild.remove();
      }
    });
  }

  /** From the end backwards, a step at a time, so that the latest matches show at once. */
  async find(wanted) {
    const turn = this.begin();
    this.text.replaceChildren();
    for (let end; end !== 0; ) {
      const part = await this.fetch("/matches", end ? { q: wanted, end } : { q: wanted });
      if (!part || turn !== this.turn) return;
      const below = this.distanceToEnd();
      this.text.prepend(...part.lines.map(([offset, line]) => matchOf(offset, line, wanted)));
      this.text.scrollTop = this.text.scrollHeight - this.text.clientHeight - below;
      end = part.start;
      const count = this.text.childElementCount;
      const found = `${count.toLocaleString()} matching line${count === 1 ? "" : "s"}`;
      if (end && count >= MOST_MATCHES) return this.say(`The last ${found}`);
      this.say(end ? `${found} in the last ${Math.floor(100 - (100 * end) / part.size)}%…` : found);
    }
  }

  async fetch(path, query) {
    const url = `${this.panel.dataset.log}${path}?${this.query}&${new URLSearchParams(query)}`;
    try {
      const part = await (await ask(url)).json();
      this.panel.querySelector("[data-size]").textContent = part.size_text;
      this.hasFailed = false;
      return part;
    } catch (error) {
      this.hasFailed = true;
      this.say(`Cannot read the log: ${error.message}`);
    }
  }

  begin() {
    this.window = null;
    return ++this.turn;
  }

  holdingStill(line, change) {
    const height = line?.offsetTop - this.text.scrollTop;
    change();
    if (line) this.text.scrollTop = line.offsetTop - height;
  }

  distanceToEnd() {
    return this.text.scrollHeight - this.text.scrollTop - this.text.clientHeight;
  }

  isFollowing() {
    return (!this.window.hasMore || this.window.isCatchingUp) && this.distanceToEnd() < 8;
  }

  describe() {
    if (!this.window || this.hasFailed) return;
    if (this.window.isLive) this.say(this.isFollowing() ? "Live" : "Paused: End follows it again");
    else this.say(this.text.firstChild ? "Ended" : "Empty, or no longer kept");
  }

  say(words) {
    this.panel.querySelector("[data-status]").textContent = words;
  }
}

/** Terminal escapes are text too, only fainter. */
function lineOf(offset, text) {
  const line = Object.assign(document.createElement("div"), { offset });
  line.append(...text.split(ESCAPE).map((part, index) => (index % 2 ? tag("i", part) : part)));
  return line;
}

function matchOf(offset, text, wanted) {
  const at = text.toLowerCase().indexOf(wanted.toLowerCase());
  const match = tag("button", at < 0 ? text : text.slice(0, at));
  if (at >= 0) {
    match.append(tag("mark", text.slice(at, at + wanted.length)), text.slice(at + wanted.length));
  }
  match.dataset.go = offset;
  match.title = "Show this line in the log";
  return match;
}

const tag = (name, textContent) => Object.assign(document.createElement(name), { textContent });
