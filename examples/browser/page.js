// Starts the page, and classifies the pad's picture with the saved model.
"use strict";

const CLASSES = ["T-shirt", "Trousers", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"];

const $ = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function fromBase64(text) {
  const characters = atob(text);
  return new Uint8Array(characters.length).map((_, i) => characters.charCodeAt(i));
}

// Copies bytes into a module's memory, and returns their address.
function copyInto(module, bytes) {
  const address = module._malloc(bytes.length);
  if (!address) throw new Error("there is not enough memory");
  module.HEAPU8.set(bytes, address);
  return address;
}

const scripts = {};
function loadScript(src) {
  return (scripts[src] ??= new Promise((onload, reject) => {
    const onerror = () => {
      delete scripts[src];
      reject(new Error(`${src} could not be loaded. scripts/build-browser-page.sh makes the whole folder.`));
    };
    document.head.append(Object.assign(document.createElement("script"), {src, onload, onerror}));
  }));
}

// What this browser lacks, found with a module of one function for each feature.
function missingFeatures() {
  if (typeof WebAssembly !== "object") return ["WebAssembly"];
  const start = [0, 97, 115, 109, 1, 0, 0, 0, 1, 4, 1, 96, 0, 0, 3, 2, 1, 0];
  const accepts = (...code) =>
    WebAssembly.validate(Uint8Array.of(...start, 10, code.length + 4, 1, code.length + 2, 0, ...code, 11));
  const missing = [];
  if (!accepts(65, 0, 253, 15, 26)) missing.push("WebAssembly SIMD"); // i32.const 0, i8x16.splat, drop
  if (!accepts(6, 64, 25, 11)) missing.push("WebAssembly exceptions"); // try, catch_all, end
  return missing;
}

// Opens the saved model. Returns a function from 28 x 28 bytes to 10 probabilities.
async function openClassifier(file) {
  const module = await classifierModule();
  const check = (result) => {
    if (!result) throw new Error(module.UTF8ToString(module._fluxnn_last_error()));
    return result;
  };
  const address = copyInto(module, file);
  const model = check(module._open_model(address, file.length));
  module._free(address);
  const input = module._malloc(4 * SIDE * SIDE);
  const output = module._malloc(4 * CLASSES.length);
  return (pixels) => {
    pixels.forEach((value, i) => (module.HEAPF32[input / 4 + i] = value / 255));
    check(module._classify(model, input, output));
    return [...module.HEAPF32.subarray(output / 4, output / 4 + CLASSES.length)];
  };
}

// Shows a bar for each class, or with null, empty ones.
function showProbabilities(probabilities) {
  const best = probabilities?.indexOf(Math.max(...probabilities));
  [...$("classes").children].forEach((row, i) => {
    const share = probabilities?.[i] ?? 0;
    row.classList.toggle("best", i === best);
    row.style.setProperty("--share", percent(share));
    Object.assign(row.querySelector("data"), {value: share, textContent: probabilities ? percent(share) : "–"});
  });
  // Only a new class is announced, so that a screen reader is not flooded during a stroke.
  const verdict = probabilities ? `Best guess: ${CLASSES[best]}` : "The pad is empty";
  if ($("verdict").textContent !== verdict) $("verdict").textContent = verdict;
}

function setUpClassifying(classify) {
  $("classes").innerHTML = CLASSES.map(
    (name) => `<li><span>${name}</span> <span class="bar"></span> <data class="percent"></data></li>`,
  ).join("");

  const setPicture = setUpPad((pixels) => {
    $("samples").querySelector("[aria-current]")?.removeAttribute("aria-current");
    showProbabilities(pixels.some((value) => value > 0) ? classify(pixels) : null);
  });

  samples.forEach((sample, i) => {
    const pixels = fromBase64(sample.pixels);
    const button = $("samples").appendChild(document.createElement("button"));
    button.title = CLASSES[sample.label];
    button.setAttribute("aria-label", `Picture ${i + 1}: ${button.title}`);
    button.innerHTML = `<canvas width="${SIDE}" height="${SIDE}"></canvas>`;
    showPixels(button.firstChild, pixels);
    button.onclick = () => {
      setPicture(pixels);
      button.setAttribute("aria-current", true);
    };
  });
  $("samples").firstChild.click();
}

async function startPage() {
  const missing = missingFeatures();
  if (missing.length > 0) {
    throw new Error(`this browser lacks ${missing.join(" and ")}. Try a current Chrome, Edge, Firefox or Safari.`);
  }
  await Promise.all([loadScript("classifier.js"), loadScript("model.js")]);
  const file = fromBase64(savedModel.bytes);
  setUpClassifying(await openClassifier(file));
  setUpTraining();
  $("about-model").textContent =
    `The model takes ${Math.round(file.length / 1000)} kB, and gets ${percent(savedModel.accuracy)} of the test set right.`;
  document.querySelector("main").inert = false;
}

startPage().catch((error) => {
  $("problem").textContent = `The page cannot run: ${error.message}`;
  document.querySelector("main").hidden = true;
});
