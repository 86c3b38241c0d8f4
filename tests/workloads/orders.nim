## The awaits of orders.cpp, in Nim's asyncdispatch. A comment names each.
import std/[asyncdispatch, monotimes, os, times]

let measured = open(getEnv("MEASURED", "/dev/null"), fmAppend)

proc readReply(milliseconds: int): Future[int] {.async.} =
  let began = getMonoTime()
  await sleepAsync(milliseconds) # reply
  measured.writeLine("reply ", (getMonoTime() - began).inNanoseconds)
  return milliseconds

proc queryStock() {.async.} =
  discard await readReply(20) # first
  try:
    discard await readReply(30) # second
  except ValueError:
    quit(1)

proc audit() {.async.} =
  await sleepAsync(5) # audit

proc handleOrder() {.async.} =
  await queryStock() # stock
  discard await readReply(5) # receipt
  asyncCheck audit() # spawns
  await sleepAsync(10) # rest

proc hang() {.async.} =
  let never = newFuture[void]()
  await never # hang

proc stuck() {.async.} =
  await hang() # stuck

proc serve() {.async.} =
  for i in 0 ..< 2:
    await handleOrder() # order

let kept = stuck()
waitFor serve()
quit(int(kept.finished))
