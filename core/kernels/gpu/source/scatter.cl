// Adds the LENGTH sources of each of LINES lines to the targets that their indices name. Each target is summed by one
// work-item, in the order of its sources, so there are no atomics and the bits are the CPU's. An index that is out of
// range is passed over.

#define TARGET_OF(line, j) (INDEX(line, j) < 0 ? INDEX(line, j) + SIZE : INDEX(line, j))

// A line that is long enough to be sorted could drift in float32.
#if T_IS_FLOAT
typedef widest_float Total;
#else
typedef U Total;
#endif

KERNEL run(PARAMETERS) {
  const idx line = GLOBAL_ID % LINES;
#ifdef ORDER
  // ORDER lists a line's sources by target. There is an item for each source, and the first of a target takes them all.
  idx place = GLOBAL_ID / LINES;
  if (place >= LENGTH) return;
  const i64 target = TARGET_OF(line, ORDER(line, place));
  if (target < 0 || target >= SIZE || (place > 0 && TARGET_OF(line, ORDER(line, place - 1)) == target)) return;
  Total total = TOTAL(line, (idx)target);
  for (; place < LENGTH && TARGET_OF(line, ORDER(line, place)) == target; ++place) {
    total += (Total)SOURCE(line, ORDER(line, place));
  }
  TOTAL(line, (idx)target) = (T)total;
#else
  // An item for each line.
  if (GLOBAL_ID >= LINES) return;
  for (idx j = 0; j < LENGTH; ++j) {
    const i64 target = TARGET_OF(line, j);
    if (target >= 0 && target < SIZE) TOTAL(line, (idx)target) = ADD(TOTAL(line, (idx)target), SOURCE(line, j));
  }
#endif
}
