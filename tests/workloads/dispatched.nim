## The scenes of coroutines.h, in Nim's asyncdispatch.
import std/[asyncdispatch, monotimes, os, times]

proc work(milliseconds: int) {.noinline.} =
  let began = getMonoTime()
  while (getMonoTime() - began).inMilliseconds < milliseconds:
    discard

proc leaf(): Future[int] {.async.} =
  work(10)
  await sleepAsync(50)
  work(10)
  return 1

proc parent() {.async.} =
  work(10)
  discard await leaf()
  work(10)

proc orphan() {.async.} =
  await sleepAsync(1)
  work(10)

proc spawner() {.async.} =
  work(10)
  asyncCheck orphan()
  asyncCheck orphan()

proc blocker() {.async.} =
  sleep(80)

proc hog() {.async.} =
  work(60)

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
