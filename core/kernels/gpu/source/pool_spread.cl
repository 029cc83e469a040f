// The adjoint of a weighted pool. A work-item takes a cell of ROW_CELL by COL_CELL elements of the padded plane, and
// adds up what they get from each window that reaches the cell. In place of a window or an element that is outside, the
// nearest one is read and not used, so that no load waits for a branch.

KERNEL KERNEL_NAME(PARAMETERS) {
  FIND_PLACE;
  const idx cell_row = grid_row + ROW_PADDING / ROW_CELL;
  const idx cell_col = grid_col + COL_PADDING / COL_CELL;
  const idx top = cell_row * ROW_CELL - ROW_PADDING;
  const idx left = cell_col * COL_CELL - COL_PADDING;
  // The last window to start at or before the cell. The cells of a small window are one stride wide.
  const idx last_row = IS_SMALL ? cell_row : clamped(cell_row / ROW_STRIDE, 0, ROW_POSITIONS - 1);
  const idx last_col = IS_SMALL ? cell_col : clamped(cell_col / COL_STRIDE, 0, COL_POSITIONS - 1);

  TOTAL total[ROW_CELL][COL_CELL][WIDTH] = {0};
  OVER_WINDOW for (idx up = 0; up < ROW_OVERLAP; ++up) {
    OVER_WINDOW for (idx back = 0; back < COL_OVERLAP; ++back) {
      const idx row = clamped(last_row - up, 0, ROW_POSITIONS - 1);
      const idx col = clamped(last_col - back, 0, COL_POSITIONS - 1);
      const bool exists = row == last_row - up && col == last_col - back;
      const idx first_row_tap = up * ROW_STRIDE + (IS_SMALL ? 0 : cell_row - last_row * ROW_STRIDE);
      const idx first_col_tap = back * COL_STRIDE + (IS_SMALL ? 0 : cell_col - last_col * COL_STRIDE);
      const idx window = WINDOW(row, col);
      const Pack loaded = PACK_AT(IN, window);
#ifdef MARKS
      const Marks marks = MARKS_AT(window);
#endif
      T share[WIDTH];
      EACH(k, WIDTH) share[k] = exists ? WEIGHED(WIDEN(loaded.of[k]), k) : 0;
      EACH(i, ROW_CELL) EACH(j, COL_CELL) {
        if (first_row_tap + i >= ROW_TAPS || first_col_tap + j >= COL_TAPS) continue;
        const idx element = ELEMENT(clamped(top + i, 0, ROW_SIZE - 1), clamped(left + j, 0, COL_SIZE - 1));
        const idx tap = (first_row_tap + i) * COL_TAPS + first_col_tap + j;
        EACH(k, WIDTH) {
          if (IS_CHOSEN(k, element, window, tap)) total[i][j][k] += share[k];
        }
      }
    }
  }

  EACH(i, ROW_CELL) EACH(j, COL_CELL) {
    if (top + i < 0 || top + i >= ROW_SIZE || left + j < 0 || left + j >= COL_SIZE) continue;
    Pack result;
    EACH(k, WIDTH) result.of[k] = NARROW((T)total[i][j][k]);
    PACK_AT(OUT, ELEMENT(top + i, left + j)) = result;
  }
}
