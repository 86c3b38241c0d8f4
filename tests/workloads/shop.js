// shop.js SECONDS: a known split of time between functions that V8 compiles.
const crypto = require("crypto");

function burn(rounds) {
  let total = 0;
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) | 0;
  return total;
}

function sixty(unit) {
  return burn(6 * unit);
}

function thirty(unit) {
  return [3 * unit].map(burn)[0];
}

function ten(unit) {
  return burn(unit);
}

function digest() {
  return crypto.createHash("sha512").update(Buffer.alloc(100000)).digest();
}

const end = Date.now() + process.argv[2] * 1000;
(function serve() {
  // Rounds of a fixed length could fall in step with the sampling period.
  const unit = crypto.randomInt(50000, 150000);
  for (const work of [sixty, thirty, ten, digest]) work(unit);
  if (Date.now() < end) setImmediate(serve);
})();
console.log("ready");
