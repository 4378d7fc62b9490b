// A service for the drills, whose input and output are as drill.c describes them.
const { execSync } = require("node:child_process");
const readline = require("node:readline");

const LATE_MS = 30;

function now() {
  return performance.timeOrigin + performance.now();
}

function log(event, start) {
  const times = [start, now() - start].map((ms) => BigInt(Math.round(ms * 1000)) * 1000n);
  console.log(`${event} ${process.pid} ${process.pid} thumbnails node ${times.join(" ")} 0`);
}

function serve(due) {
  if (now() - due >= LATE_MS) log("stall", due);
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
