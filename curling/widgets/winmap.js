// Paints the win map that the kernel computes, and reports which cell was clicked.

// A sweep costs far more than one throw, so it is asked for once the hand pauses, or now and then if it never does.
const PAUSE_MS = 120;
const LONGEST_WAIT_MS = 600;

function add(parent, tag, name, text = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.className = `curling-map-${name}`;
  made.textContent = text;
  return made;
}

const percent = (fraction) => `${100 * fraction}%`;

function render({ model, el }) {
  el.classList.add("curling-map");
  const title = add(el, "div", "title");
  const plot = add(el, "div", "plot");
  const canvas = add(plot, "canvas", "cells");
  const ticks = add(plot, "div", "ticks");
  const marker = add(plot, "div", "marker");
  add(plot, "div", "weight", "weight: vz (m/s)");
  add(el, "div", "aim", "aim: x at the tee line (m)");
  const legend = add(el, "div", "legend");

  const paint = () => {
    const map = model.get("map");
    const picture = new ImageData(map.columns, map.rows);
    for (let i = 0; i < map.cells.length; i++) picture.data.set(map.colours[map.cells[i]], 4 * i);
    Object.assign(canvas, { width: map.columns, height: map.rows });
    canvas.getContext("2d").putImageData(picture, 0, 0);
    title.textContent = map.title;
    ticks.replaceChildren();
    for (const [at, text] of map.aim_ticks) add(ticks, "span", "aim-tick", text).style.left = percent(at);
    for (const [at, text] of map.weight_ticks) add(ticks, "span", "weight-tick", text).style.bottom = percent(at);
    legend.replaceChildren();
    for (const [code, text] of map.legend) {
      add(legend, "span", "key", text).style.setProperty("--key", `rgb(${map.colours[code].slice(0, 3)})`);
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
      model.set("asked", model.get("revision"));
      model.save_changes();
    };
    timer = setTimeout(ask, performance.now() - staleSince > LONGEST_WAIT_MS ? 0 : PAUSE_MS);
  };

  const pick = (event) => {
    if (event.buttons !== 1) return;
    const box = canvas.getBoundingClientRect();
    const [across, up] = [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height];
    model.set("picked", { across, up, stamp: performance.now() });
    model.save_changes();
  };
  canvas.addEventListener("pointerdown", pick);
  canvas.addEventListener("pointermove", pick);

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
