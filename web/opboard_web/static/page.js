// What every page does: the filter box, links that stay on the page, copying, and keeping up with new runs.
import "./matrix.js";
import { adopt, refresh } from "./regions.js";

const PAUSE_MS = { soon: 2000, later: 30_000 };
const filter = document.getElementById("filter");
let typing = false; // a burst of keystrokes is one step for the back button

function withParam(name, value) {
  const url = new URL(location);
  url.searchParams.delete("rows");
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  return url;
}

function showAddress() {
  typing = false;
  if (filter) filter.value = new URL(location).searchParams.get("q") ?? "";
  refresh();
}

function go(url) {
  history.pushState(null, "", url);
  showAddress();
}

filter?.addEventListener("input", () => {
  history[typing ? "replaceState" : "pushState"](null, "", withParam("q", filter.value.trim()));
  typing = true;
  document.querySelector(".matrix")?.scrollTo({ top: 0 });
  refresh();
});
filter?.addEventListener("blur", () => (typing = false));
addEventListener("popstate", showAddress);

addEventListener("submit", (event) => {
  if (event.target === filter?.form) {
    event.preventDefault();
    typing = false;
  } else if (event.target.dataset.confirm && !confirm(event.target.dataset.confirm)) {
    event.preventDefault();
  }
});

addEventListener("change", ({ target }) => {
  if (target.dataset.param) go(withParam(target.dataset.param, target.value));
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || !filter || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  filter.focus();
  filter.setSelectionRange(filter.value.length, filter.value.length);
});

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // A server on plain HTTP gets no clipboard API.
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else document.execCommand("copy");
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copy(event.target);
  const link = event.target.closest("a[data-stay]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});

async function keepUp() {
  const main = document.querySelector("main");
  while (main.querySelector("[data-region]")) {
    await new Promise((resume) => setTimeout(resume, PAUSE_MS[main.dataset.live]));
    if (!document.hidden) await refresh({ unasked: true });
  }
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && document.querySelector("[data-region]")) refresh({ unasked: true });
});

adopt();
keepUp();
