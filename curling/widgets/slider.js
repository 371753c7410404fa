// A slider with a number field. It shows what the kernel sends, and reports only what the user does.

function render({ model, el }) {
  el.classList.add("curling-slider");
  el.title = model.get("hint");
  add(el, "span", "label", model.get("description"));
  const handle = Object.assign(add(el, "input", "handle"), { type: "range", ariaLabel: model.get("name") });
  // Not type="number", which drops a decimal comma without a word and so turns 2,3 into 23.
  const field = Object.assign(add(el, "input", "field"), {
    type: "text", role: "spinbutton", inputMode: "decimal", ariaLabel: model.get("name"), spellcheck: false,
  });
  // Otherwise JupyterLab takes the arrow keys and Escape for its own commands.
  handle.dataset.lmSuppressShortcuts = field.dataset.lmSuppressShortcuts = "true";

  let drag = null; // The gesture that holds the handle.
  let awaited = null; // The id of the last gesture, until the kernel has answered it.
  let typing = false; // Whether the field holds text that has not been sent.
  let keyHeld = false;
  let selectOnClick = true;

  const paint = () => {
    const { text, value, low, high, step, dim, disabled } = model.get("shown");
    if (awaited === model.get("answered")) awaited = null;
    if (!drag && !awaited) Object.assign(handle, { min: low, max: high, step, value });
    if (!typing && !awaited && field.value !== text) {
      field.value = text;
      if (document.activeElement === field) field.select();
    }
    Object.assign(field, { title: text, ariaValueNow: value, disabled });
    handle.disabled = disabled;
    el.classList.toggle("curling-dim", dim);
    el.classList.toggle("curling-unsettled", typing || awaited !== null);
  };
  const finish = (gesture, content) => {
    gesture.end(content);
    awaited = gesture.id;
    paint();
  };

  const release = () => {
    const gesture = drag;
    drag = null;
    if (gesture) finish(gesture);
  };
  handle.addEventListener("input", () => (drag ??= new Gesture(model)).move({ text: handle.value }));
  handle.addEventListener("keydown", () => (keyHeld = true));
  handle.addEventListener("change", () => keyHeld || release());
  for (const name of ["pointerup", "pointercancel", "keyup", "blur"]) {
    handle.addEventListener(name, () => {
      keyHeld = false;
      release();
    });
  }

  const commit = () => {
    if (!typing) return;
    [typing, selectOnClick] = [false, true];
    finish(new Gesture(model), { text: field.value });
  };
  field.addEventListener("input", () => {
    [typing, selectOnClick] = [true, false];
    paint();
  });
  field.addEventListener("focus", () => field.select());
  field.addEventListener("blur", () => {
    commit();
    selectOnClick = true;
  });
  // The first click selects the number, so that typing replaces it. A second one places the caret.
  field.addEventListener("mousedown", (event) => {
    if (!selectOnClick) return;
    event.preventDefault();
    field.focus();
    field.select();
    selectOnClick = false;
  });
  field.addEventListener("keydown", (event) => {
    const steps = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (steps && field.value.trim() && Number.isFinite(Number(field.value))) {
      field.value = Number((Number(field.value) + steps * model.get("shown").step).toFixed(12));
      typing = true;
    } else if (event.key === "Escape") {
      typing = false;
    } else if (event.key !== "Enter") {
      return;
    }
    event.preventDefault();
    commit();
    paint();
    field.select();
  });
  // A click on another stone comes before the blur, and would otherwise give that stone the typed value.
  const commitFirst = (event) => event.target === field || commit();
  document.addEventListener("pointerdown", commitFirst, true);

  model.on("change:shown", paint);
  model.on("change:answered", paint);
  paint();
  return () => document.removeEventListener("pointerdown", commitFirst, true);
}

export default { render };
