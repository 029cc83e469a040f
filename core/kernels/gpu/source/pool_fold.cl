// A work-item folds one window: to its maxima, to its marks, or to its weighted sum. Where the window hangs over the
// edge, the last element inside is read again, so that no load waits for a branch.

KERNEL KERNEL_NAME(PARAMETERS) {
  FIND_PLACE;
  const idx window = GLOBAL_ID;
  const idx top = grid_row * ROW_STRIDE - ROW_PADDING;
  const idx left = grid_col * COL_STRIDE - COL_PADDING;
  const idx first_row = top < 0 ? 0 : top;
  const idx first_col = left < 0 ? 0 : left;
  const idx last_row = clamped(top + ROW_TAPS, 0, ROW_SIZE) - 1;
  const idx last_col = clamped(left + COL_TAPS, 0, COL_SIZE) - 1;

#if defined(FIND_MAXIMA)
  T best[WIDTH];
  const Pack corner = PACK_AT(PLANES, ELEMENT(first_row, first_col));
  EACH(k, WIDTH) best[k] = WIDEN(corner.of[k]);
#elif defined(FIND_MARKS)
  idx found[WIDTH] = {0};
  const Pack maxima = PACK_AT(MAXIMA, window);
#else
  // The sum of the shrunken terms serves where a mean's plain sum overflows.
  TOTAL total[WIDTH] = {0};
  TOTAL shrunken[WIDTH] = {0};
#ifdef MARKS
  const Marks marks = MARKS_AT(window);
#endif
#endif

  OVER_WINDOW for (idx down = 0; down < ROW_SPAN; ++down) {
    OVER_WINDOW for (idx across = 0; across < COL_SPAN; ++across) {
      // The maximum that is met last stays as the mark.
#if defined(FIND_MARKS) && defined(FIRST_MAXIMUM)
      const idx i = ROW_SPAN - 1 - down, j = COL_SPAN - 1 - across;
#else
      const idx i = down, j = across;
#endif
      const idx row = first_row + i < last_row ? first_row + i : last_row;
      const idx col = first_col + j < last_col ? first_col + j : last_col;
      const bool is_new = first_row + i <= last_row && first_col + j <= last_col;
      const idx element = ELEMENT(row, col);
      const idx tap = (row - top) * COL_TAPS + col - left;
#ifdef FIND_SUMS
      const Pack loaded = PACK_AT(IN, element);
#else
      const Pack loaded = PACK_AT(PLANES, element);
#endif
      EACH(k, WIDTH) {
        const T x = WIDEN(loaded.of[k]);
#if defined(FIND_MAXIMA)
        best[k] = greater(best[k], x);
#elif defined(FIND_MARKS) && defined(SPLIT_MAXIMA)
        found[k] += is_new && IS_HIT(x, WIDEN(maxima.of[k]));
#elif defined(FIND_MARKS)
        found[k] = IS_HIT(x, WIDEN(maxima.of[k])) ? tap : found[k];
#else
        const TOTAL term = is_new && IS_CHOSEN(k, element, window, tap) ? x : 0;
        total[k] += term;
        shrunken[k] = fma(term, (TOTAL)SHRINK, shrunken[k]);
#endif
      }
    }
  }

#ifdef FIND_MARKS
  Marks marks;
  EACH(k, WIDTH) marks.of[k] = (MARK)found[k];
  MARKS_AT(window) = marks;
#else
  Pack result;
  EACH(k, WIDTH) {
#if defined(FIND_MAXIMA)
    const T value = best[k];
#elif defined(MEAN)
    const bool fits = fabs(total[k]) < INF;
    const T value = (T)((fits ? total[k] : shrunken[k]) / (fits ? (TOTAL)AREA : (TOTAL)AREA * SHRINK));
#else
    const T value = (T)WEIGHED(total[k], k);
#endif
    result.of[k] = NARROW(value);
  }
  PACK_AT(OUT, window) = result;
#endif
}
