// The drawing pad: 28 x 28 bytes, which a pointer or the keyboard paints.
"use strict";

const SIDE = 28;

function showPixels(canvas, pixels) {
  const image = new ImageData(SIDE, SIDE);
  pixels.forEach((value, i) => image.data.set([value, value, value, 255], 4 * i));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// Calls `onChange(pixels)` after each change. Returns a function that replaces the picture.
function setUpPad(onChange) {
  const RADIUS = 2;
  const INK = 200; // few clothes in the data are pure white
  const pad = $("pad");
  const canvas = pad.querySelector("canvas");
  const pixels = new Uint8Array(SIDE * SIDE);
  let erasing = false;

  function changed() {
    showPixels(canvas, pixels);
    onChange(pixels);
  }

  function dab(x, y) {
    pixels.forEach((value, i) => {
      const distance = Math.hypot((i % SIDE) + 0.5 - x, Math.floor(i / SIDE) + 0.5 - y);
      const cover = Math.min(1, RADIUS + 0.5 - distance);
      if (cover > 0) pixels[i] = erasing ? Math.min(value, 255 * (1 - cover)) : Math.max(value, INK * cover);
    });
  }

  function stroke(from, to) {
    const dabs = Math.ceil(2 * Math.hypot(to.x - from.x, to.y - from.y)) || 1;
    for (let i = 1; i <= dabs; i++) dab(from.x + ((to.x - from.x) * i) / dabs, from.y + ((to.y - from.y) * i) / dabs);
    changed();
  }

  function clear() {
    pixels.fill(0);
    changed();
  }

  $("clear").onclick = clear;
  $("eraser").onclick = () => $("eraser").setAttribute("aria-pressed", (erasing = !erasing));

  // A mouse, a pen or fingers.
  const pointers = new Map(); // where each one that is down was last
  function follow(event) {
    const box = canvas.getBoundingClientRect();
    const to = {x: ((event.clientX - box.left) / box.width) * SIDE, y: ((event.clientY - box.top) / box.height) * SIDE};
    stroke(pointers.get(event.pointerId) ?? to, to);
    pointers.set(event.pointerId, to);
  }
  pad.onpointerdown = (event) => {
    if (event.button !== 0) return;
    pad.setPointerCapture(event.pointerId);
    follow(event);
  };
  pad.onpointermove = (event) => {
    if (pointers.has(event.pointerId)) follow(event);
  };
  pad.onpointerup = pad.onpointercancel = (event) => pointers.delete(event.pointerId);

  // The keyboard.
  const MOVES = {ArrowLeft: [-2, 0], ArrowRight: [2, 0], ArrowUp: [0, -2], ArrowDown: [0, 2]};
  const inside = (position) => Math.min(Math.max(position, 2), SIDE - 2);
  let pen = {x: SIDE / 2, y: SIDE / 2};
  let down = false;
  function showPen() {
    Object.assign($("cursor").style, {left: percent(pen.x / SIDE), top: percent(pen.y / SIDE)});
    $("cursor").classList.toggle("down", down);
  }
  pad.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const from = pen;
    if (event.key in MOVES) {
      const [x, y] = MOVES[event.key];
      pen = {x: inside(pen.x + x), y: inside(pen.y + y)};
    } else if (event.key === " " || event.key === "Enter") {
      if (!event.repeat) down = !down;
    } else if (event.key === "Delete" || event.key === "Backspace") {
      down = false;
      clear();
    } else {
      return;
    }
    event.preventDefault();
    if (down) stroke(from, pen);
    showPen();
    $("pen").textContent = `Pen ${down ? "down" : "up"}, column ${pen.x}, row ${pen.y}`;
  };
  pad.onblur = () => {
    down = false;
    showPen();
  };
  showPen();

  return (picture) => {
    pixels.set(picture);
    changed();
  };
}
