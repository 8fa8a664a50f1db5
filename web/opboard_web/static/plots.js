// Draws the figures that the server put in the page. Plotly is loaded only where there is one.

let plotly = window.Plotly; // a report holds it

function loadPlotly() {
  return (plotly ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { onload: resolve, onerror: reject });
    script.src = new URL("plotly.min.js", import.meta.url);
    document.head.append(script);
  }));
}

// Plotly knows no CSS variables, so each is looked up as the page's theme has it now.
function palette() {
  const known = new Map();
  return (name) => {
    if (!known.has(name)) {
      const probe = document.body.appendChild(document.createElement("span"));
      probe.style.color = `var(${name})`;
      known.set(name, getComputedStyle(probe).color);
      probe.remove();
    }
    return known.get(name);
  };
}

async function draw(figure, colour) {
  const themed = (key, value) => (key.endsWith("color") ? (Array.isArray(value) ? value.map(colour) : colour(value)) : value);
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent, themed);
  const font = { family: getComputedStyle(figure).fontFamily, size: 11, color: colour("--muted") };
  const axis = (own) => ({
    type: "linear",
    gridcolor: colour("--line"),
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ticklabelstandoff: 6,
    ...own,
    title: { ...own.title, font, standoff: 10 },
  });
  const target = figure.firstElementChild;
  await Plotly.newPlot(
    target,
    data,
    {
      ...layout,
      xaxis: axis(layout.xaxis),
      yaxis: axis(layout.yaxis),
      font,
      margin: { t: 10, r: 8, b: 28, l: 64 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      dragmode: false,
      hovermode: "closest",
      hoverlabel: { align: "left", bgcolor: colour("--text"), bordercolor: colour("--text"), font: { ...font, size: 12, color: colour("--surface") } },
    },
    { displayModeBar: false, responsive: true },
  );
  if (!data[0].customdata[0]) return; // a report has nowhere to go
  target.on("plotly_click", ({ points }) => location.assign(points[0].customdata));
  target.on("plotly_hover", () => (target.style.cursor = "pointer"));
  target.on("plotly_unhover", () => (target.style.cursor = ""));
}

export async function drawPlots(root) {
  const figures = root.querySelectorAll("figure.plot");
  if (!figures.length) return;
  const colour = palette();
  for (const figure of figures) {
    // The text is shown first, and a keystroke gets in between two plots.
    await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    await loadPlotly();
    if (figure.isConnected) await draw(figure, colour);
  }
}

export function erasePlots(root) {
  for (const drawn of root.querySelectorAll(".js-plotly-plot")) Plotly.purge(drawn);
}

addEventListener("theme", () => drawPlots(document));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawPlots(document));
