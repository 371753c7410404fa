// Draws the scene that the kernel sends, and reports the pointer in sheet metres. It knows no physics.

const GRAB_PIXELS = 9;

function node(tag, attributes = {}, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// One window on the ice. The whole sheet lies on its side, with the throw going left to right.
class Pane {
  constructor(name, sideways, width) {
    Object.assign(this, { name, sideways, width });
    this.svg = node("svg", { class: `curling-pane curling-${name}`, role: "img", "aria-label": name });
    this.ice = this.svg.appendChild(node("g"));
    this.play = this.svg.appendChild(node("g"));
  }

  project(x, z) {
    const { left, near, far } = this.window;
    const [u, v] = this.sideways ? [z - near, x - left] : [x - left, far - z];
    return [u * this.scale, v * this.scale];
  }

  locate(event) {
    const { left, near, far } = this.window;
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    const [u, v] = [point.x / this.scale, point.y / this.scale];
    return this.sideways ? { x: left + v, z: near + u } : { x: left + u, z: far - v };
  }

  shape({ x, z, width, length, fill, edge, rounded, name }) {
    const [u, v] = this.project(x, z);
    const [w, h] = (this.sideways ? [length, width] : [width, length]).map((s) => Math.max(s * this.scale, 1));
    return node("rect", {
      x: u - w / 2, y: v - h / 2, width: w, height: h, rx: rounded ? Math.min(w, h) / 2 : 0,
      fill: fill ?? "none", stroke: edge ?? "none", "data-name": name,
    });
  }

  drawIce({ windows, shapes }) {
    this.window = windows[this.name];
    const { left, right, near, far } = this.window;
    const [across, along] = [right - left, far - near];
    this.scale = this.width / (this.sideways ? along : across);
    const height = this.scale * (this.sideways ? across : along);
    this.svg.setAttribute("viewBox", `0 0 ${this.width} ${height}`);
    const ticks = [];
    const step = this.sideways ? 5 : 1;
    for (let z = Math.ceil((near + 0.3) / step) * step; z < far - 0.2; z += step) {
      const [u, v] = this.project(0, z);
      const place = this.sideways ? { x: u, y: height - 14 } : { x: 24, y: v };
      ticks.push(node("text", { ...place, class: "curling-tick" }, z ? `${z}` : "z 0"));
    }
    for (let x = Math.ceil(left + 0.8); !this.sideways && x < right - 0.3; x++) {
      const place = { x: this.project(x, 0)[0], y: height - 8 };
      ticks.push(node("text", { ...place, class: "curling-tick" }, x ? `${x}` : "x 0"));
    }
    this.ice.replaceChildren(...shapes.map((shape) => this.shape(shape)), ...ticks);
  }

  stone({ x, z, label, fill, ink }, radius, kind) {
    const [u, v] = this.project(x, z);
    const r = radius * this.scale;
    const group = node("g", { class: kind, "data-label": label, "data-x": x, "data-z": z });
    group.append(node("circle", { cx: u, cy: v, r, fill }));
    if (!this.sideways) {
      const size = Math.min(r * 1.1, (r * 2.5) / label.length);
      group.append(node("text", { x: u, y: v, fill: ink, "font-size": size }, label));
    }
    return group;
  }

  line(points, colour, kind) {
    return node("polyline", { class: kind, stroke: colour, points: points.map((p) => this.project(...p)).join(" ") });
  }

  drawScene({ radius, fan, paths, contacts, exits, ghosts, stones, masses, wall, rings }) {
    const drawn = Object.entries(fan).flatMap(([colour, lines]) =>
      lines.map((points) => this.line(points, colour, "curling-fan")),
    );
    drawn.push(...paths.map(({ colour, points }) => this.line(points, colour, "curling-path")));
    if (wall) {
      const [u] = this.project(0, wall.z);
      drawn.push(this.shape(wall));
      if (this.sideways) drawn.push(node("text", { x: u - 44, y: 13, class: "curling-tick" }, wall.note));
    }
    drawn.push(...ghosts.map((stone) => this.stone(stone, radius, "curling-ghost")));
    drawn.push(...stones.map((stone) => this.stone(stone, radius, "curling-stone")));
    for (const { x, z, kind } of rings) {
      const [cx, cy] = this.project(x, z);
      drawn.push(node("circle", { cx, cy, r: radius * this.scale + 3, class: `curling-${kind}` }));
    }
    for (const [cx, cy] of contacts.map((p) => this.project(...p))) {
      drawn.push(node("circle", { cx, cy, r: this.sideways ? 1.8 : 2.8, class: "curling-contact" }));
    }
    for (const [u, v] of exits.map((p) => this.project(...p))) {
      drawn.push(node("path", { d: `M${u - 4} ${v - 4}l8 8m0 -8l-8 8`, class: "curling-exit" }));
    }
    if (!this.sideways && masses.length) {
      drawn.push(node("text", { x: this.width - 52, y: 7, class: "curling-tick" }, "masses in kg"));
      for (const { x, z, text } of masses) {
        const [u, v] = this.project(x, z);
        drawn.push(node("text", { x: u, y: v, class: "curling-mass" }, text));
      }
    }
    // The swap is one synchronous step, so no frame is ever painted empty.
    this.play.replaceChildren(...drawn);
  }
}

function listen(pane, model) {
  let held = null;
  const handleAt = (event) => {
    const at = pane.locate(event);
    const { handles, radius } = model.get("scene");
    const distance = (handle) => Math.hypot(handle.x - at.x, handle.z - at.z);
    const reach = Math.max(radius, GRAB_PIXELS / pane.scale);
    return handles.filter((handle) => distance(handle) <= reach).sort((a, b) => distance(a) - distance(b))[0];
  };
  pane.svg.addEventListener("pointerdown", (event) => {
    const handle = event.button === 0 && handleAt(event);
    if (!handle) return;
    held = { ...handle, from: pane.locate(event), pixel: [event.clientX, event.clientY], gesture: new Gesture(model) };
    pane.svg.setPointerCapture(event.pointerId);
    held.gesture.move({ index: held.index });
  });
  pane.svg.addEventListener("pointermove", (event) => {
    pane.svg.style.cursor = held ? "grabbing" : handleAt(event) ? "grab" : "";
    if (!held) return;
    // A click that selects a stone must not nudge it.
    held.moved ||= Math.hypot(event.clientX - held.pixel[0], event.clientY - held.pixel[1]) > 3;
    if (!held.moved) return;
    const at = pane.locate(event);
    const [x, z] = [held.start[0] + at.x - held.from.x, held.start[1] + at.z - held.from.z];
    held.gesture.move({ index: held.index, x, z });
  });
  pane.svg.addEventListener("lostpointercapture", () => {
    held?.gesture.end();
    held = null;
  });
  pane.svg.addEventListener("dblclick", (event) => {
    const handle = handleAt(event);
    const team = event.shiftKey ? "red" : "yellow";
    new Gesture(model).end(handle ? { index: handle.index, remove: true } : { team, ...pane.locate(event) });
  });
}

function render({ model, el }) {
  const panes = [new Pane("sheet", true, 940), new Pane("house", false, 340)];
  const verdict = document.createElement("div");
  verdict.setAttribute("role", "status");
  el.classList.add("curling-view");
  el.append(verdict, ...panes.map((pane) => pane.svg));

  const drawScene = () => panes.forEach((pane) => pane.drawScene(model.get("scene")));
  const drawBanner = () => {
    const [text, kind] = model.get("banner");
    Object.assign(verdict, { textContent: text, title: text, className: `curling-verdict curling-${kind}` });
  };
  const drawAll = () => {
    panes.forEach((pane) => pane.drawIce(model.get("ice")));
    drawScene();
  };
  model.on("change:scene", drawScene);
  model.on("change:ice", drawAll);
  model.on("change:banner", drawBanner);
  drawAll();
  drawBanner();
  if (model.get("editable")) panes.forEach((pane) => listen(pane, model));
}

export default { render };
