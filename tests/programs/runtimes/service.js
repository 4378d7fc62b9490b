// Prints a line once it is compiled. For each line on stdin, runs that many seconds of CPU time;
// "late" runs a function that is made only then, and exits at once.
const readline = require("node:readline");

const LOOP = "for (let i = 0; i < rounds; i++) state = (Math.imul(state, 69069) + i) | 0;";
let sink = 0;

function heavy(state, rounds) {
  for (let i = 0; i < 3 * rounds; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function light(state, rounds) {
  for (let i = 0; i < rounds; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function serve(seconds, ...steps) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < seconds * 1e6) {
    // Turns of one length could stay in step with the sampling timer.
    const rounds = (Math.random() * 400000) | 0;
    for (const step of steps) sink = step(sink, rounds);
  }
  console.log("done");
}

serve(0.3, heavy, light);
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  if (line !== "late") return serve(Number(line), heavy, light);
  serve(0.3, eval(`(function late(state, rounds) { ${LOOP} return state; })`));
  process.exit(0);
});
