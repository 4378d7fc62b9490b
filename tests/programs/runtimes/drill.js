// A service for the drills, whose input and output are as drill.c describes them.
const { execSync } = require("node:child_process");
const readline = require("node:readline");

const LATE_MS = 4;
const APART_MS = 30;

function now() {
  return performance.timeOrigin + performance.now();
}

function log(event, start, end = now()) {
  const times = [start, end - start].map((ms) => BigInt(Math.round(ms * 1000)) * 1000n);
  console.log(`${event} ${process.pid} ${process.pid} thumbnails node ${times.join(" ")} 0`);
}

// Late requests that are close together are one stall, as in drill.c.
let stall = null;

function serve(due) {
  if (now() - due >= LATE_MS) {
    stall = { start: stall?.start ?? due, end: now() };
  } else if (stall && now() - stall.end > APART_MS) {
    if (stall.end - stall.start >= APART_MS) log("stall", stall.start, stall.end);
    stall = null;
  }
  const pause = 4 + Math.random() * 8;
  setTimeout(serve, pause, now() + pause);
}

// The judge knows the fault by this function's name.
function resize(ms) {
  execSync(`sleep ${ms / 2000}; echo half; sleep ${ms / 2000}`);
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const start = now();
  resize(Number(line.split(" ").pop()));
  log("fault", start);
});
log("ready", now());
serve(now());
