// Trains a network in a worker, so that the page stays responsive, and draws its progress.
"use strict";

// The worker's side. It runs there as text, so of the page's names it has only those that `startWorker` sends along.
async function trainInWorker({training, heldOut}) {
  try {
    const module = await trainerModule();
    const place = (data) => {
      const labels = fromBase64(data.labels);
      return [copyInto(module, fromBase64(data.pixels)), copyInto(module, labels), labels.length];
    };
    const onStep = module.addFunction((step, steps, loss) => postMessage({step, steps, loss}), "viid");
    const onAccuracy = module.addFunction((accuracy) => postMessage({accuracy}), "vd");
    const seed = Math.floor(Math.random() * 2 ** 31);
    const error = module._train_network(...place(training), ...place(heldOut), seed, onStep, onAccuracy);
    postMessage(error ? {error: module.UTF8ToString(error)} : {done: true});
  } catch (error) {
    postMessage({error: error.message ?? String(error)});
  }
}

// A page in a folder may not start a worker from a file, but it may from a Blob.
function startWorker() {
  const code = [trainerModule, fromBase64, copyInto, trainInWorker, "onmessage = (event) => trainInWorker(event.data)"];
  const url = URL.createObjectURL(new Blob([code.join(";\n")], {type: "text/javascript"}));
  const worker = new Worker(url);
  worker.addEventListener("message", () => URL.revokeObjectURL(url), {once: true});
  worker.postMessage(images);
  return worker;
}

function setUpTraining() {
  const BATCH = 32; // as in trainer.cpp
  const WINDOW = 25; // the steps in a mean
  const TOP = 2.5; // the loss at the top of the chart
  let run = null; // the one in progress

  function draw({losses, means, steps, started}) {
    if (losses.length === 0) return;
    const points = (values) => values.map((value, i) => `${i / (steps - 1)},${TOP - value}`).join(" ");
    const latest = means.at(-1).toFixed(3);
    $("each-loss").setAttribute("points", points(losses));
    $("mean-loss").setAttribute("points", points(means));
    $("chart").setAttribute("aria-label", `The training loss went from ${losses[0].toFixed(3)} to ${latest}.`);
    $("step").textContent = `${losses.length} / ${steps}`;
    $("loss").textContent = latest;
    $("speed").textContent = Math.round((losses.length * BATCH) / ((performance.now() - started) / 1000));
  }

  function end(message) {
    run.worker?.terminate();
    clearInterval(run.timer);
    draw(run);
    run = null;
    $("train").textContent = "Train";
    $("progress").textContent = message;
  }

  function receive({step, steps, loss, accuracy, done, error}) {
    if (step) {
      run.steps = steps;
      run.losses.push(loss);
      const latest = run.losses.slice(-WINDOW);
      run.means.push(latest.reduce((a, b) => a + b) / latest.length);
      // Seldom, since a screen reader says each one.
      if (step % 250 === 0) $("progress").textContent = `Training, ${Math.round((100 * step) / steps)}% done…`;
    } else if (accuracy !== undefined) {
      run.started ??= performance.now();
      $("accuracy").textContent = percent(accuracy);
    } else if (done) {
      const seconds = ((performance.now() - run.started) / 1000).toFixed(1);
      end(`Finished in ${seconds} s, with ${$("accuracy").textContent} of the held-out pictures right.`);
    } else {
      end(`Training failed: ${error}`);
    }
  }

  async function start() {
    const mine = (run = {losses: [], means: []});
    const report = (message) => run === mine && receive(message); // a stopped run may still have messages on the way
    for (const id of ["step", "loss", "accuracy", "speed"]) $(id).textContent = "–";
    for (const id of ["each-loss", "mean-loss"]) $(id).removeAttribute("points");
    $("train").textContent = "Stop";
    $("progress").textContent = "Loading the library and the pictures…";
    try {
      await Promise.all([loadScript("trainer.js"), loadScript("images.js")]);
      if (run !== mine) return;
      run.worker = startWorker();
      run.worker.onmessage = (event) => report(event.data);
      run.worker.onerror = (event) => report({error: event.message ?? "the worker did not start"});
      run.timer = setInterval(draw, 100, run);
      $("progress").textContent = "Training…";
    } catch (error) {
      report({error: error.message});
    }
  }

  $("train").onclick = () => (run ? end(`Stopped after ${run.losses.length} steps.`) : start());
}
