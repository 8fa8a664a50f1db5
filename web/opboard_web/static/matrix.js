// The matrix is one stop for the Tab key, and arrow keys move inside it. A square's label shows beside it.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const squares = (row) => [...row.querySelectorAll(".op > a, .group > :is(a, i)")];

addEventListener("keydown", (event) => {
  const row = event.target.closest(".matrix .row");
  if (!row || !(event.key in STEPS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const rows = [...row.parentElement.querySelectorAll(".row:not(.head)")];
  const [down, right] = STEPS[event.key];
  let [y, x] = [rows.indexOf(row), squares(row).indexOf(event.target)];
  let next;
  do {
    [y, x] = [y + down, x + right];
    next = rows[y] && squares(rows[y])[x];
  } while (next?.matches("i"));
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});

function explain({ target }) {
  const tip = document.getElementById("tip");
  tip.hidden = !target.matches?.(".matrix .group > a");
  if (tip.hidden) return;
  tip.textContent = target.ariaLabel;
  tip.style.left = "0";
  const square = target.getBoundingClientRect();
  const left = Math.min(square.left + square.width / 2 - tip.offsetWidth / 2, innerWidth - tip.offsetWidth - 16);
  tip.style.left = `${Math.max(left, 8)}px`;
  tip.style.top = `${square.top - tip.offsetHeight - 6}px`;
}

addEventListener("mouseover", explain);
addEventListener("focusin", explain);
addEventListener("wheel", () => (document.getElementById("tip").hidden = true), { passive: true });
