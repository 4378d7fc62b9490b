// An event loop with a timer every 5 ms. It prints a line when it is ready. Each line on stdin
// names one of the jobs below and its milliseconds, and it prints when that began and how long it
// took, in ms.
const readline = require("node:readline");
const { setTimeout: pause } = require("node:timers/promises");

let sink = 0;

function compute(rounds) {
  for (let i = 0; i < rounds; i++) sink = (Math.imul(sink, 69069) + i) | 0;
}

const jobs = {
  computing(end) {
    while (Date.now() < end) compute(10000);
  },
  // It keeps enough for the collector to use its helper threads, for which the loop then waits.
  // Those also take its CPU, and samples would miss its start, so it computes first.
  allocating(end) {
    jobs.computing(Date.now() + 50);
    const kept = [];
    for (let i = 0; Date.now() < end; i++) kept[i % 50000] = JSON.parse('{"a":[1,2,3],"b":"c"}');
  },
  async yielding(end) {
    while (Date.now() < end) {
      jobs.computing(Date.now() + 20);
      await pause(4);
    }
  },
};

setInterval(compute, 5, 1000);
readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const [job, length] = line.split(" ");
  const start = Date.now();
  await jobs[job](start + Number(length));
  console.log(`${start} ${Date.now() - start}`);
});
console.log("ready");
