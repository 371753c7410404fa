// Shows the parts that the kernel sends, and reports what the user does. It knows no physics and keeps no state.

const GRAB_PIXELS = 9;
const SILENCE_MS = 3000;
const newId = () => Math.random().toString(36).slice(2);

// Each of these makes one kind of part listen to the user. It returns a painter if assigning properties won't do.
const KINDS = {
  slider(el, report) {
    const [handle, field] = el.querySelectorAll("input");
    let drag = null;
    let typing = false; // Whether the field holds text that has not been sent.
    let keyHeld = false;
    const release = () => {
      if (drag) report(handle.value, { gesture: drag });
      drag = null;
    };
    handle.oninput = () => report(handle.value, { gesture: (drag ??= newId()), passing: true });
    handle.onkeydown = () => (keyHeld = true);
    handle.onchange = () => keyHeld || release();
    handle.onpointerup = handle.onpointercancel = handle.onkeyup = handle.onblur = () => {
      keyHeld = false;
      release();
    };

    const commit = () => {
      if (typing) report(field.value);
      typing = false;
    };
    field.oninput = () => {
      typing = true;
      el.classList.add("curling-unsettled");
    };
    field.onblur = commit;
    field.onfocus = () => field.select();
    // A click selects the number, so that typing replaces it. Once typing has begun, it places the caret.
    field.onmousedown = (event) => {
      if (typing) return;
      event.preventDefault();
      field.focus();
      field.select();
    };
    field.onkeydown = (event) => {
      const steps = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (steps && field.value.trim() && Number.isFinite(Number(field.value))) {
        field.value = Number((Number(field.value) + steps * handle.step).toFixed(12));
        typing = true;
      } else if (event.key === "Escape") {
        typing = false;
        field.value = field.title;
        el.classList.remove("curling-unsettled");
      } else if (event.key !== "Enter") {
        return;
      }
      event.preventDefault();
      commit();
      field.select();
    };

    return ({ text = "", handle: range, dim }) => {
      if (!drag) Object.assign(handle, range);
      if (!typing && field.value !== text) {
        field.value = text;
        if (document.activeElement === field) field.select();
      }
      Object.assign(field, { title: text, ariaValueNow: text });
      handle.disabled = field.disabled = !range;
      el.classList.toggle("curling-dim", dim);
      el.classList.toggle("curling-unsettled", typing);
    };
  },

  // The kernel draws in metres, so the drawing's own transform turns the pointer into a place on the ice.
  ice(el, _, send) {
    const locate = (event) => {
      const toIce = el.querySelector("g").getScreenCTM().inverse();
      const { x, y: z } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toIce);
      return { x, z, pixel: Math.hypot(toIce.a, toIce.b) };
    };
    const stoneAt = ({ x, z, pixel }) => {
      const gap = ({ dataset }) => Math.hypot(dataset.x - x, dataset.z - z);
      const near = (stone) => gap(stone) <= Math.max(stone.dataset.radius, GRAB_PIXELS * pixel);
      return [...el.querySelectorAll("[data-start]")].filter(near).sort((a, b) => gap(a) - gap(b))[0]?.dataset;
    };
    el.onpointermove = (event) => (el.style.cursor = stoneAt(locate(event)) ? "grab" : "");
    onDrag(el, send, (event) => {
      const from = locate(event);
      const { label, start } = stoneAt(from) ?? {};
      if (!label) return null;
      const [x, z] = start.split(" ").map(Number);
      let moved = false; // A click that selects a stone must not nudge it.
      return (event) => {
        const to = locate(event);
        moved ||= Math.hypot(to.x - from.x, to.z - from.z) > 3 * to.pixel;
        return moved ? [`move.${label}`, [x + to.x - from.x, z + to.z - from.z]] : ["select", label];
      };
    });
    el.ondblclick = (event) => {
      const at = locate(event);
      const label = stoneAt(at)?.label;
      if (label) send("remove", label);
      else send(event.shiftKey ? "add.red" : "add.yellow", [at.x, at.z]);
    };
  },

  plot(el, _, send) {
    onDrag(el, send, () => (event) => {
      const box = el.getBoundingClientRect();
      return ["plot", [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height]];
    });
  },

  control(el, report) {
    if (el.matches("button")) el.onclick = () => report();
    if (el.matches("input, select")) el.onchange = () => report(el.type === "checkbox" ? el.checked : el.value);
  },
};

// `begin` is given the press. It returns null, or a function from each event of the drag to a name and a value.
function onDrag(el, send, begin) {
  let follow, last, gesture;
  const move = (event) => follow && send(...(last = follow(event)), { gesture, passing: true });
  el.addEventListener("pointerdown", (event) => {
    [follow, gesture] = [event.button === 0 && begin(event), newId()];
    if (follow) el.setPointerCapture(event.pointerId);
    move(event);
  });
  el.addEventListener("pointermove", move);
  el.addEventListener("lostpointercapture", () => {
    if (follow) send(...last, { gesture });
    follow = null;
  });
}

async function render({ model, el }) {
  const page = await model.widget_manager.get_model(model.get("link"));
  const app = Object.assign(el.appendChild(document.createElement("div")), { className: "curling-app", tabIndex: -1 });
  const notice = Object.assign(document.createElement("div"), { className: "curling-notice" });
  const parts = new Map();
  const unsettled = new Set(); // The parts that hold an entry which the kernel has yet to answer.
  let awaited = null; // The last report, until it is answered.
  let held = null; // The latest move of a drag, while the kernel is busy with the one before.
  let markup, alarm;

  const send = (name, value, { gesture = newId(), passing = false } = {}) => {
    held = passing && awaited ? [name, value, { gesture }] : null;
    if (held) return;
    awaited = { id: newId(), since: awaited?.since ?? Date.now() };
    page.send({ name, value, gesture, id: awaited.id });
  };

  const build = () => {
    const swapped = markup !== undefined;
    app.innerHTML = markup = page.get("markup");
    app.append(notice);
    parts.clear();
    for (const element of app.querySelectorAll("[data-part]")) {
      const { part: name, kind = "control" } = element.dataset;
      const report = (value, options) => {
        if (!options?.passing && element.matches("input, select, .curling-slider")) {
          unsettled.add(part);
          element.classList.add("curling-unsettled");
        }
        send(name, value, options);
      };
      const assign = (state) => Object.assign(element, state).classList.remove("curling-unsettled");
      const part = { paint: KINDS[kind](element, report, send) ?? assign };
      parts.set(name, part);
    }
    return swapped;
  };

  const update = () => {
    const swapped = markup !== page.get("markup") && build();
    if (awaited?.id === page.get("answered")) {
      awaited = null;
      for (const part of unsettled) part.shown = null; // A refused entry has to be painted over.
      unsettled.clear();
      if (held) send(...held);
    }
    for (const [name, state] of Object.entries({ ...page.get("sheets"), ...page.get("controls"), ...page.get("texts") })) {
      const [part, shown] = [parts.get(name), JSON.stringify(state)];
      if (!part || part.shown === shown || unsettled.has(part)) continue;
      part.shown = shown;
      part.paint(state);
    }
    if (swapped) app.scrollIntoView({ block: "start" });
    clearTimeout(alarm);
    if (page.get("wake")) alarm = setTimeout(() => awaited || send("wake"), page.get("wake"));
  };

  app.addEventListener("click", ({ target }) => {
    if (target.role === "tab") for (const tab of target.parentNode.children) tab.ariaSelected = tab === target;
  });
  // This takes a typed number before the click can act, which might give it to another stone. It also brings
  // the keyboard here.
  app.addEventListener("pointerdown", ({ target }) => target.matches("input, select") || app.focus({ preventScroll: true }), true);
  app.addEventListener("keydown", (event) => {
    const step = { z: event.shiftKey ? "redo" : "undo", y: "redo" }[event.key.toLowerCase()];
    const editing = event.target.matches("[data-part=file], .curling-unsettled .curling-field");
    if (!(event.ctrlKey || event.metaKey) || !parts.has(step) || editing) return;
    event.preventDefault();
    event.stopPropagation();
    send(step);
  });

  const watch = setInterval(() => {
    const gone = !page.comm_live || page.widget_manager.kernel === null;
    const silent = awaited && Date.now() - awaited.since > SILENCE_MS;
    notice.textContent = gone
      ? "This view is not live, because its kernel has stopped. Run the cell again."
      : silent
        ? "Waiting for the kernel. Until it answers, this view is not live."
        : "";
  }, 500);
  page.on("change", update);
  update();
  return () => {
    page.off("change", update);
    clearInterval(watch);
    clearTimeout(alarm);
  };
}

// After a reload, JupyterLab gives up on an output if its model arrives just as a 2 s wait runs out.
// The model is here now, so this draws the view in that output's place.
function initialize({ model }) {
  const timer = setInterval(() => {
    const still = document.querySelector(`.curling-still[data-link="${model.get("link")}"]`);
    const el = still?.closest(".jp-OutputArea-child")?.previousElementSibling?.querySelector(".jupyter-widgets");
    if (!el?.textContent.startsWith("Error displaying widget")) return;
    el.textContent = "";
    clearInterval(timer);
    render({ model, el });
  }, 1000);
  return () => clearInterval(timer);
}

export default { initialize, render };
