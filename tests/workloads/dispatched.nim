## The scenes of coroutines.h, in Nim's asyncdispatch.
import std/[asyncdispatch, monotimes, os, times]

let measured = open(getEnv("MEASURED", "/dev/null"), fmAppend)

proc noteMeasured(scene: string, began: MonoTime) =
  measured.writeLine(scene, " ", (getMonoTime() - began).inNanoseconds)

proc work(scene: string, milliseconds: int) {.noinline.} =
  let began = getMonoTime()
  while (getMonoTime() - began).inMilliseconds < milliseconds:
    discard
  noteMeasured(scene, began)

proc leaf(): Future[int] {.async.} =
  work("leaf", 10)
  await sleepAsync(50)
  work("leaf", 10)
  return 1

proc parent() {.async.} =
  work("parent", 10)
  discard await leaf()
  work("parent", 10)

proc orphan() {.async.} =
  await sleepAsync(1)
  work("orphan", 10)

proc spawner() {.async.} =
  work("spawner", 10)
  asyncCheck orphan()
  asyncCheck orphan()

proc blocker() {.async.} =
  let began = getMonoTime()
  sleep(80)
  noteMeasured("blocker", began)

proc hog() {.async.} =
  work("hog", 60)

proc failing() {.async.} =
  await sleepAsync(1)
  raise newException(ValueError, "as planned")

proc forever() {.async.} =
  await sleepAsync(600_000)

proc scenes() {.async.} =
  asyncCheck forever()
  await parent()
  await parent()
  await spawner()
  await sleepAsync(50)
  await blocker()
  await hog()
  try:
    await failing()
  except ValueError:
    discard

waitFor scenes()
