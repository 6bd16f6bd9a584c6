// Drives headless Chromium through its DevTools protocol, over a pipe. It needs no package, and no network.
import {spawn} from "node:child_process";
import {mkdtempSync, rmSync, writeFileSync} from "node:fs";
import {tmpdir} from "node:os";
import {join} from "node:path";
import {setTimeout as sleep} from "node:timers/promises";

const KEY_CODES = {Tab: 9, Enter: 13, " ": 32, ArrowLeft: 37, ArrowUp: 38, ArrowRight: 39, ArrowDown: 40, Delete: 46};

export async function launch() {
  const profile = mkdtempSync(join(tmpdir(), "fluxnn-browser-"));
  const flags = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", `--user-data-dir=${profile}`,
    "--no-first-run", "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND", "about:blank"];
  const child = spawn(process.env.CHROMIUM ?? "chromium", flags, {stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"]});
  const waiting = new Map();
  const errors = [];
  const requests = [];
  let count = 0;
  let unread = "";
  let sessionId;
  let gone;

  const ended = new Promise((resolve) => child.on("exit", resolve).on("error", resolve)).then((cause) => {
    gone = new Error(`Chromium ended: ${cause}`);
    for (const {reject} of waiting.values()) reject(gone);
  });
  for (const pipe of child.stdio.slice(3)) pipe.on("error", () => {}); // `ended` reports it
  child.stdio[4].setEncoding("utf8").on("data", (text) => {
    const messages = (unread + text).split("\0");
    unread = messages.pop();
    for (const {id, result, error, method, params} of messages.map((message) => JSON.parse(message))) {
      if (method === "Runtime.exceptionThrown") errors.push(params.exceptionDetails);
      if (method === "Network.requestWillBeSent") requests.push(params.request.url.slice(0, 200));
      if (error) waiting.get(id)?.reject(new Error(error.message));
      else waiting.get(id)?.resolve(result);
      waiting.delete(id);
    }
  });

  const send = (method, params = {}) => new Promise((resolve, reject) => {
    if (gone) throw gone;
    waiting.set(++count, {resolve, reject});
    child.stdio[3].write(`${JSON.stringify({id: count, method, params, sessionId})}\0`);
  });
  const {targetId} = await send("Target.createTarget", {url: "about:blank"});
  ({sessionId} = await send("Target.attachToTarget", {targetId, flatten: true}));
  for (const domain of ["Page", "Runtime", "Network"]) await send(`${domain}.enable`);
  await send("Emulation.setFocusEmulationEnabled", {enabled: true});

  const page = {
    send, errors, requests,

    async evaluate(expression) {
      const {result, exceptionDetails} = await send("Runtime.evaluate", {expression, returnByValue: true, awaitPromise: true});
      if (exceptionDetails) throw new Error(`${expression}: ${result.description}`);
      return result.value;
    },

    async until(expression, seconds = 60) {
      for (const end = Date.now() + 1000 * seconds; !(await page.evaluate(expression)); await sleep(50)) {
        if (Date.now() > end) throw new Error(`After ${seconds} s, this is still false: ${expression}`);
      }
    },

    // An element's rectangle, after scrolling to it.
    box: (selector) => page.evaluate(`{
      const element = document.querySelector(${JSON.stringify(selector)});
      element.scrollIntoView({block: "center"});
      element.getBoundingClientRect().toJSON();
    }`),

    // Drags the mouse or a finger through points, which are fractions of an element's width and height.
    async drag(selector, points, {touch = false} = {}) {
      const box = await page.box(selector);
      const act = (phase, [u, v]) => {
        const at = {x: box.x + u * box.width, y: box.y + v * box.height};
        return touch
          ? send("Input.dispatchTouchEvent", {type: ["touchStart", "touchMove", "touchEnd"][phase], touchPoints: phase < 2 ? [at] : []})
          : send("Input.dispatchMouseEvent", {type: ["mousePressed", "mouseMoved", "mouseReleased"][phase], button: "left", clickCount: 1, ...at});
      };
      for (const [i, point] of points.entries()) await act(i === 0 ? 0 : 1, point);
      await act(2, points.at(-1));
    },

    click: (selector) => page.drag(selector, [[0.5, 0.5]]),

    async press(key, times = 1) {
      const event = {key, windowsVirtualKeyCode: KEY_CODES[key], text: {Enter: "\r", " ": " "}[key]};
      for (let i = 0; i < times; i++) {
        for (const type of ["keyDown", "keyUp"]) await send("Input.dispatchKeyEvent", {type, ...event});
      }
    },

    async screenshot(path) {
      writeFileSync(path, (await send("Page.captureScreenshot", {captureBeyondViewport: true})).data, "base64");
    },

    async close() {
      sessionId = undefined;
      await send("Browser.close").catch(() => {});
      await ended;
      rmSync(profile, {recursive: true, force: true, maxRetries: 10});
    },
  };
  return page;
}
