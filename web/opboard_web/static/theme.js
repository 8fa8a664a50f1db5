// Not a module, so that it runs before the first paint.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Coming back to the system's theme means following it again.
  if (root.dataset.theme === system) {
    delete root.dataset.theme;
    localStorage.removeItem("theme");
  } else {
    localStorage.theme = root.dataset.theme;
  }
  dispatchEvent(new Event("theme"));
});
