// Prints a line when it is ready. Each line on stdin is a job and its seconds of CPU time, and is
// answered, when that is done, with the microseconds that each of its steps took.
const { execSync } = require("node:child_process");
const readline = require("node:readline");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");

const LOOP = "for (let i = 0; i < rounds; i++) state = (Math.imul(state, 69069) + i) | 0;";
let sink = 0;
let spent = [];

function heavy(state, rounds) {
  for (let i = 0; i < 3 * rounds; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function light(state, rounds) {
  for (let i = 0; i < rounds; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function cpuTime() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

// The compiler inlines nothing at a call that has had several callees.
function serve(seconds, ...steps) {
  spent = steps.map(() => 0);
  for (let now = cpuTime(), end = now + seconds * 1e6; now < end; ) {
    // Turns of one length could stay in step with the sampling timer.
    const rounds = (Math.random() * 800000) | 0;
    for (let i = 0; i < steps.length; i++) {
      sink = steps[i](sink, rounds);
      spent[i] -= now - (now = cpuTime());
    }
  }
}

function make(name, filename, prelude = "", body = "") {
  const source = `${prelude}(function ${name}(state, rounds) { ${body} ${LOOP} return state; })`;
  return vm.runInThisContext(source, { filename });
}

// The compiler inlines all of these, once they are hot. They take nine, three and one parts of the time.
function most(state) {
  for (let i = 0; i < 900; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function some(state) {
  for (let i = 0; i < 300; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function middle(state) {
  for (let i = 0; i < 100; i++) state = (Math.imul(state, 69069) + i) | 0;
  return some(state);
}

function outer(state, rounds) {
  for (let i = 0; i < rounds; i += 5000) state = middle(most(state));
  return state;
}

const variables = Array.from({ length: 90 }, (_, i) => `v${i}`);

const jobs = {
  serve: (seconds) => serve(seconds, heavy, light),
  inline: (seconds) => serve(seconds, outer, Math.min),
  // Each function is made, run and collected in turn, and its garbage moves the others.
  churn(seconds) {
    for (let i = 10; i < 30; i++) {
      const body = "const kept = []; for (let i = 0; i < 50000; i++) kept.push({ i });";
      serve(seconds / 20, make(`made${i}`, `/plugins/made${i}.js`, "", body), Math.min);
    }
  },
  names(seconds) {
    const closure = `let ${variables}; globalThis.kept = () => [${variables}];`;
    const steps = [
      make("", "/app/far.js", "// é 猫\n".repeat(5000)),
      make("größe猫", "/app/wide é.js"),
      make("crowded", "/app/crowded.js", "", closure),
      vm.runInThisContext(`var cart = {}; cart.total = function (state, rounds) { ${LOOP} }`, "/app/cart.js"),
    ];
    serve(seconds, ...steps);
  },
  block() {
    new Worker("function parked() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); } parked()", {
      eval: true,
    }).on("online", () => {
      console.log("blocking");
      execSync("sleep 1000");
    });
    return true;
  },
  exec: (seconds) => void execSync(`sleep ${seconds}`),
  chatter: (seconds) => void execSync(`timeout ${seconds} sh -c 'while sleep 0.002; do echo; done' || true`),
  late(seconds) {
    serve(seconds, make("late", "/app/late.js"), Math.min);
    process.exit(0);
  },
};

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const [job, seconds] = line.split(" ");
  if (!jobs[job](Number(seconds))) console.log(spent.join(" "));
});
console.log("ready");
