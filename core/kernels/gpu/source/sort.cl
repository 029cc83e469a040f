// One pass of a stable merge sort of LINES lines of LENGTH keys. Each work-item moves one entry: its new place is its
// place in its own run of WIDTH entries, plus the number that go before it in the neighbouring run.

typedef struct {
  T key;
  idx index;
} Entry;

// A NaN is above all numbers.
INLINE bool goes_before(T a, T b, bool descending) {
  const T low = descending ? b : a;
  const T high = descending ? a : b;
  return low < high || (IS_NAN(high) && !IS_NAN(low));
}

#define KEY(line, j) (WIDTH == 1 ? INPUT_KEY(line, j) : FROM[(line)*LENGTH + (j)].key)

KERNEL KERNEL_NAME(PARAMETERS) {
  const idx line = GLOBAL_ID / LENGTH;
  const idx j = GLOBAL_ID % LENGTH;
  if (line >= LINES) return;
  const Entry entry = {KEY(line, j), WIDTH == 1 ? j : FROM[GLOBAL_ID].index};

  const idx pair = j - j % (2 * WIDTH);
  const bool is_left = j < pair + WIDTH;
  const idx other = is_left ? pair + WIDTH : pair;
  idx low = other;
  for (idx high = other + WIDTH < LENGTH ? other + WIDTH : LENGTH; low < high;) {
    const idx middle = low + (high - low) / 2;
    const T key = KEY(line, middle);
    // Of equal keys, those of the left run go first.
    if (is_left ? goes_before(key, entry.key, DESCENDING) : !goes_before(entry.key, key, DESCENDING)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }

  const idx place = pair + j % WIDTH + (low - other);
  if (2 * WIDTH < LENGTH) {
    TO[line * LENGTH + place] = entry;
  } else if (place < KEPT) {
    OUT[line * KEPT + place] = entry.index;
  }
}
