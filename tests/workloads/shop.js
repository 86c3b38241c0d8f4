// shop.js SECONDS: a known split of time between functions that V8 compiles.
const crypto = require("crypto");

function burn(rounds) {
  let total = 0;
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) | 0;
  return total;
}

function sixty() {
  return burn(600000);
}

function thirty() {
  return [300000].map(burn)[0];
}

function ten() {
  return burn(100000);
}

function digest() {
  return crypto.createHash("sha512").update(Buffer.alloc(100000)).digest();
}

const end = Date.now() + process.argv[2] * 1000;
(function serve() {
  for (const work of [sixty, thirty, ten, digest]) work();
  if (Date.now() < end) setImmediate(serve);
})();
console.log("ready");
