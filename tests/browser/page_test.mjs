// Tests the page of examples/browser as a visitor uses it. scripts/build-browser-page.sh builds it.
// Usage: node tests/browser/page_test.mjs [PAGE_FOLDER [SCREENSHOT_FOLDER]]
import assert from "node:assert/strict";
import {existsSync, mkdirSync} from "node:fs";
import {join} from "node:path";
import {setTimeout as sleep} from "node:timers/promises";
import {fileURLToPath, pathToFileURL} from "node:url";
import {launch} from "./chromium.mjs";

const [folder = fileURLToPath(new URL("../../build/webassembly/browser", import.meta.url)), pictures] = process.argv.slice(2);
assert(existsSync(join(folder, "model.js")), `There is no page in ${folder}. Run scripts/build-browser-page.sh.`);
if (pictures) mkdirSync(pictures, {recursive: true});
const page = await launch();

const text = (id) => page.evaluate(`document.getElementById("${id}").textContent`);
const number = async (id) => parseFloat(await text(id));
const probabilities = () => page.evaluate(`[...document.querySelectorAll("#classes data")].map((data) => +data.value)`);
const distance = (a, b) => Math.max(...a.map((value, i) => Math.abs(value - b[i])));
const screenshot = (name) => pictures && page.screenshot(join(pictures, `${name}.png`));
const steps = `parseInt($("step").textContent)`;
const stopped = `$("train").textContent === "Train"`;

// Loads the page anew. `before` is a script that runs before its own.
async function open({phone = false, dark = false, before = ""} = {}) {
  await page.send("Emulation.setDeviceMetricsOverride",
    {width: phone ? 360 : 1100, height: phone ? 740 : 900, deviceScaleFactor: 1, mobile: phone});
  await page.send("Emulation.setTouchEmulationEnabled", {enabled: phone});
  await page.send("Emulation.setEmulatedMedia", {features: [{name: "prefers-color-scheme", value: dark ? "dark" : "light"}]});
  const script = await page.send("Page.addScriptToEvaluateOnNewDocument", {source: before});
  await page.send("Page.navigate", {url: pathToFileURL(join(folder, "index.html")).href});
  await page.until(`!!document.querySelector("main:not([inert]), main[hidden]")`);
  await page.send("Page.removeScriptToEvaluateOnNewDocument", script);
  if (!before) assert.equal(await text("problem"), "");
}

// Two legs, joined at the top.
const TROUSERS = [[0.39, 0.95], [0.39, 0.07], [0.5, 0.07], [0.5, 0.25], [0.5, 0.07], [0.61, 0.07], [0.61, 0.95]];

const tests = {
  async "samples are classified as the native Predictor does"() {
    await open();
    const samples = await page.evaluate("samples");
    assert.equal(samples.length, 20);
    let worst = 0;
    let right = 0;
    for (const [i, {native, label}] of samples.entries()) {
      await page.click(`#samples button:nth-child(${i + 1})`);
      const shown = await probabilities();
      assert.equal(shown.length, 10);
      worst = Math.max(worst, distance(shown, native));
      const best = native.indexOf(Math.max(...native));
      assert.equal(await text("verdict"), `Best guess: ${await page.evaluate(`CLASSES[${best}]`)}`);
      right += best === label;
    }
    assert(worst < 1e-5, `a probability differs by ${worst}`);
    assert(right >= 14, `only ${right} samples are right`);
    await screenshot("desktop");
    return `they differ by at most ${worst.toExponential(1)}`;
  },

  async "the mouse draws and erases"() {
    await open();
    await page.click("#clear");
    assert.equal(await text("verdict"), "The pad is empty");
    await page.drag("#pad", TROUSERS);
    assert.equal(await text("verdict"), "Best guess: Trousers");
    const drawn = await probabilities();
    await page.click("#eraser");
    await page.drag("#pad", [[0.3, 0.5], [0.7, 0.5], [0.7, 0.6], [0.3, 0.6], [0.3, 0.7], [0.7, 0.7], [0.4, 0.8], [0.4, 0.1]]);
    assert(distance(await probabilities(), drawn) > 0.01);
  },

  async "a finger draws on a phone, and the page fits it"() {
    await open({phone: true});
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);
    const smallest = await page.evaluate(
      `Math.min(...[...document.querySelectorAll("button")].flatMap((button) => [button.offsetWidth, button.offsetHeight]))`);
    assert(smallest >= 44, `a button has a side of ${smallest} px`);
    await page.click("#clear");
    await page.drag("#pad", TROUSERS, {touch: true});
    assert.equal(await text("verdict"), "Best guess: Trousers");
    await screenshot("phone");
  },

  async "the keyboard draws, and reaches every control"() {
    await open({dark: true});
    await page.press("Tab");
    await page.press("Delete");
    await page.press("ArrowUp", 3);
    assert.equal(await text("verdict"), "The pad is empty");
    await page.press(" ");
    const dot = await probabilities();
    assert(Math.abs(dot.reduce((a, b) => a + b) - 1) < 1e-5);
    for (const [key, times] of [["ArrowUp", 3], ["ArrowLeft", 2], ["ArrowDown", 12], ["ArrowUp", 12], ["ArrowRight", 3], ["ArrowDown", 12]]) {
      await page.press(key, times);
    }
    assert.equal(await text("pen"), "Pen down, column 16, row 26");
    assert(distance(await probabilities(), dot) > 0.1);
    await screenshot("dark");

    const controls = `document.querySelectorAll("#pad, button, a")`;
    for (let i = 0; i < (await page.evaluate(`${controls}.length`)); i++) {
      assert(await page.evaluate(`document.activeElement === ${controls}[${i}]`), `Tab does not reach control ${i}`);
      assert.equal(await page.evaluate("getComputedStyle(document.activeElement).outlineStyle"), "solid");
      if (await page.evaluate(`document.activeElement === $("samples").lastChild`)) await page.press("Enter");
      await page.press("Tab");
    }
    assert(distance(await probabilities(), await page.evaluate("samples.at(-1).native")) < 1e-5);
  },

  async "training stops, starts again and learns, while the page responds"() {
    await open();
    await page.click("#train");
    await page.until(`${steps} > 0 || ${stopped}`);
    assert.match(await text("progress"), /^Training(…|,)/);
    await page.click("#train");
    assert.match(await text("progress"), /^Stopped after \d+ steps/);
    const step = await text("step");
    await sleep(500);
    assert.equal(await text("step"), step);

    await page.click("#train");
    await page.until(`${steps} > 0 || ${stopped}`);
    await page.click("#samples button:nth-child(2)");
    assert.equal(await text("verdict"), "Best guess: Trousers");
    assert(!(await page.evaluate(stopped)), "the page answered only after training");
    await page.until(`${steps} > 500 || ${stopped}`, 300);
    await screenshot("training");
    await page.until(stopped, 300);
    assert.match(await text("progress"), /^Finished/);

    const curve = await page.evaluate(`Array.from($("mean-loss").points, (point) => 2.5 - point.y)`);
    assert.equal(curve.length, await number("step"));
    assert(curve[0] > 2 && curve.at(-1) < 0.6, `the loss went from ${curve[0]} to ${curve.at(-1)}`);
    assert((await number("accuracy")) > 70, await text("progress"));
    return `${await text("progress")} The loss is ${await text("loss")}, at ${await text("speed")} pictures a second`;
  },

  async "a browser that lacks a feature is told which"() {
    const without = (opcode) => `WebAssembly.validate = (bytes) => !bytes.includes(${opcode})`;
    for (const [before, message] of [["delete window.WebAssembly", /lacks WebAssembly\./],
      [without(253), /lacks WebAssembly SIMD\./], [without(25), /lacks WebAssembly exceptions\./]]) {
      await open({phone: true, before});
      assert.match(await text("problem"), message);
    }
    await screenshot("unsupported");
  },

  async "a damaged model gives the runtime's message"() {
    await open();
    const message = await page.evaluate(`openClassifier(fromBase64(savedModel.bytes).slice(0, 1000)).catch((error) => error.message)`);
    assert.match(message, /\w+ \w+/);
    return message;
  },

  async "nothing was thrown, or asked of the network"() {
    assert.deepEqual(page.errors, []);
    assert.deepEqual(page.requests.filter((url) => !/^(file|blob|data):/.test(url)), []);
  },
};

for (const [name, test] of Object.entries(tests)) {
  try {
    const note = await test();
    console.log(`ok      ${name}${note ? `: ${note}` : ""}`);
  } catch (error) {
    console.log(`FAILED  ${name}\n${error.stack}`);
    process.exitCode = 1;
  }
}
await page.close();
