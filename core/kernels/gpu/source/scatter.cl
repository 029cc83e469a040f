// Folds the LENGTH sources of each of LINES lines into the targets that their indices name. Each target belongs to one
// work-item, which takes its sources in their order, so there are no atomics and the bits are the CPU's. An index that
// is out of range is passed over.

#define TARGET_OF(line, j) (INDEX(line, j) < 0 ? INDEX(line, j) + SIZE : INDEX(line, j))

// Integers wrap, and a line that is long enough to be sorted could drift in float32.
#if defined(IS_ARITHMETIC) && !T_IS_FLOAT
typedef U Total;
#elif defined(IS_ARITHMETIC) && defined(ORDER)
typedef widest_float Total;
#else
typedef T Total;
#endif

KERNEL KERNEL_NAME(PARAMETERS) {
  const idx line = GLOBAL_ID % LINES;
#ifdef ORDER
  // ORDER lists a line's sources by target. There is an item for each source, and the first of a target takes them all.
  idx place = GLOBAL_ID / LINES;
  if (place >= LENGTH) return;
  const i64 target = TARGET_OF(line, ORDER(line, place));
  if (target < 0 || target >= SIZE || (place > 0 && TARGET_OF(line, ORDER(line, place - 1)) == target)) return;
  Total total = TARGET(line, (idx)target);
  for (; place < LENGTH && TARGET_OF(line, ORDER(line, place)) == target; ++place) {
    total = FOLD(total, (Total)SOURCE(line, ORDER(line, place)));
  }
  WRITE(line, (idx)target, (T)total);
#else
  // An item for each line.
  if (GLOBAL_ID >= LINES) return;
  for (idx j = 0; j < LENGTH; ++j) {
    const i64 target = TARGET_OF(line, j);
    if (target < 0 || target >= SIZE) continue;
    const T total = (T)FOLD((Total)TARGET(line, (idx)target), (Total)SOURCE(line, j));
    WRITE(line, (idx)target, total);
  }
#endif
}
