// Every widget's script starts with this one. base.py has the other end, and explains the protocol.

// One drag, click or typed entry. `move` reports its progress, and `end` its result.
class Gesture {
  constructor(model) {
    this.model = model;
    this.id = Math.random().toString(36).slice(2);
  }

  // A trait, because while the kernel is busy ipywidgets keeps only a trait's latest value.
  move(content) {
    this.content = content;
    this.model.set("move", { ...content, gesture: this.id });
    this.model.save_changes();
  }

  // A message, because messages are never dropped and arrive in the order of the user's actions.
  end(content = this.content) {
    this.model.send({ ...content, gesture: this.id });
  }
}

function add(parent, tag, name, text = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.className = `curling-${name}`;
  made.textContent = text;
  return made;
}

