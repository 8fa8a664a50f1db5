// The server draws every view. This fetches the one at the current address, and swaps the regions that differ.
import { drawPlots, erasePlots } from "./plots.js";

const regions = (root) => [...root.querySelectorAll("[data-region]")];
const shape = (root) => regions(root).map((region) => region.id).join();
const served = new Map(); // by region id: its HTML as it came, before anyone opened or drew anything in it
let pending = null;

export function adopt() {
  for (const region of regions(document)) served.set(region.id, region.innerHTML);
  drawPlots(document);
}

function swap(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const scrolled = old.querySelector(".matrix");
  const [left, top] = [scrolled?.scrollLeft, scrolled?.scrollTop];
  const opened = new Map([...old.querySelectorAll("details[id]")].map((details) => [details.id, details.open]));
  erasePlots(old);
  old.replaceWith(fresh);
  for (const details of fresh.querySelectorAll("details[id]")) details.open = opened.get(details.id) ?? details.open;
  if (left || top) fresh.querySelector(".matrix")?.scrollTo(left, top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  drawPlots(fresh);
}

// A refresh that nobody asked for must not take away a half-written form.
function isInUse(region) {
  const active = document.activeElement;
  const typed = [...region.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  return typed || (region.contains(active) && active.matches("input"));
}

export async function refresh({ unasked = false } = {}) {
  if (unasked && pending) return;
  pending?.abort();
  const request = (pending = new AbortController());
  const offline = document.getElementById("offline");
  let page;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.any([request.signal, AbortSignal.timeout(60_000)]) });
    if (response.status >= 500) throw new Error(response.statusText);
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    if (!request.signal.aborted) offline.textContent = "The server does not answer, so this page may be out of date.";
    return;
  } finally {
    if (pending === request) pending = null;
  }
  offline.textContent = "";
  const [main, fresh] = [document, page].map((root) => root.querySelector("main"));
  if (!fresh || shape(fresh) !== shape(main)) return location.reload();
  main.dataset.live = fresh.dataset.live;
  for (const region of regions(fresh)) {
    const old = document.getElementById(region.id);
    const html = region.innerHTML;
    if (served.get(region.id) === html || (unasked && isInUse(old))) continue;
    served.set(region.id, html);
    swap(old, region);
  }
}
