// Paints the win map that the kernel computes, and reports which cell was clicked.

// A map costs far more than one throw, so it is asked for once the hand pauses, or now and then if it never does.
const PAUSE_MS = 120;
const LONGEST_WAIT_MS = 600;

const percent = (fraction) => `${100 * fraction}%`;

function render({ model, el }) {
  el.classList.add("curling-map");
  const title = add(el, "div", "map-title");
  const plot = add(el, "div", "map-plot");
  const canvas = add(plot, "canvas", "map-cells");
  const ticks = add(plot, "div", "map-ticks");
  const marker = add(plot, "div", "map-marker");
  const problem = add(plot, "div", "map-problem");
  add(plot, "div", "map-weight", "weight: vz (m/s)");
  add(el, "div", "map-aim", "aim: x at the tee line (m)");
  const legend = add(el, "div", "map-legend");

  const paint = () => {
    const map = model.get("map");
    const picture = new ImageData(map.columns, map.rows);
    picture.data.fill(255);
    for (let i = 0; i < map.pixels.byteLength; i++) picture.data[i + Math.floor(i / 3)] = map.pixels.getUint8(i);
    Object.assign(canvas, { width: map.columns, height: map.rows });
    canvas.getContext("2d").putImageData(picture, 0, 0);
    title.textContent = map.title;
    problem.textContent = map.problem;
    ticks.replaceChildren();
    for (const [at, text] of map.aim_ticks) add(ticks, "span", "map-aim-tick", text).style.left = percent(at);
    for (const [at, text] of map.weight_ticks) add(ticks, "span", "map-weight-tick", text).style.bottom = percent(at);
    legend.replaceChildren();
    for (const [colour, text] of map.legend) {
      add(legend, "span", "map-key", text).style.setProperty("--key", `rgb(${colour})`);
    }
  };

  const mark = () => {
    const [across, up] = model.get("marker");
    marker.hidden = !(across >= 0 && across <= 1 && up >= 0 && up <= 1);
    Object.assign(marker.style, { left: percent(across), bottom: percent(up) });
  };

  let timer = null;
  let staleSince = null;
  const refresh = () => {
    const stale = model.get("map").revision !== model.get("revision");
    el.classList.toggle("curling-map-stale", stale);
    clearTimeout(timer);
    staleSince = stale ? (staleSince ?? performance.now()) : null;
    if (!stale) return;
    const ask = () => {
      staleSince = null;
      model.set("asked", model.get("asked") + 1);
      model.save_changes();
      refresh(); // The map may not be ready yet, so keep asking until it comes.
    };
    timer = setTimeout(ask, performance.now() - staleSince > LONGEST_WAIT_MS ? 0 : PAUSE_MS);
  };

  let gesture = null;
  const pick = (event) => {
    const box = canvas.getBoundingClientRect();
    gesture?.move({ across: (event.clientX - box.left) / box.width, up: (box.bottom - event.clientY) / box.height });
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    gesture = new Gesture(model);
    canvas.setPointerCapture(event.pointerId);
    pick(event);
  });
  canvas.addEventListener("pointermove", pick);
  canvas.addEventListener("lostpointercapture", () => {
    gesture?.end();
    gesture = null;
  });

  model.on("change:map", paint);
  model.on("change:map", refresh);
  model.on("change:revision", refresh);
  model.on("change:marker", mark);
  paint();
  mark();
  refresh();
  return () => clearTimeout(timer);
}

export default { render };
