// An event loop with a timer every 5 ms. It prints a line when it is ready. Each line on stdin
// blocks it for that many milliseconds, and it prints when that began and how long it took, in ms.
const readline = require("node:readline");

let sink = 0;

function compute(rounds) {
  for (let i = 0; i < rounds; i++) sink = (Math.imul(sink, 69069) + i) | 0;
}

setInterval(compute, 5, 1000);
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const start = Date.now();
  while (Date.now() < start + Number(line)) compute(10000);
  console.log(`${start} ${Date.now() - start}`);
});
console.log("ready");
