// Prints a line once it is compiled. For each line on stdin, runs that many seconds of CPU time;
// "late" runs a function that is made only then, and exits at once.
const readline = require("node:readline");

const LOOP = "for (let i = 0; i < rounds; i++) state = (Math.imul(state, 69069) + i) | 0;";
let sink = 0;

function heavy(state) {
  for (let i = 0; i < 600000; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function light(state) {
  for (let i = 0; i < 200000; i++) state = (Math.imul(state, 69069) + i) | 0;
  return state;
}

function serve(seconds, ...steps) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < seconds * 1e6) for (const step of steps) sink = step(sink);
  console.log("done");
}

serve(0.3, heavy, light);
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  if (line !== "late") return serve(Number(line), heavy, light);
  serve(0.3, eval(`(function late(state, rounds = 100000) { ${LOOP} return state; })`));
  process.exit(0);
});
