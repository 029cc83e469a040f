// Folds EXPRESSION over each of LINES lines of LENGTH elements. Where groups share a line, each leaves its total in
// PARTIALS, and a second pass folds those, which it gets as EARLIER.

KERNEL run(PARAMETERS) {
  SHARED Total totals[GROUP_SIZE];
  const Place place = place_of(LANES, ALONG_ROWS, SPLITS);
  const idx line = place.line;
  const idx begin = place.split * CHUNK;
  const idx end = line >= LINES ? begin : begin + CHUNK < LENGTH ? begin + CHUNK : LENGTH;

  Total total = total_of(NEUTRAL);
  for (idx j = begin + place.lane; j < end; j += LANES) {
    if (IS_SECOND_PASS) {
      total = combine(total, EARLIER[line * LENGTH + j]);
    } else {
      READ(line, j);
      total = combine(total, total_of(EXPRESSION));
    }
  }

  totals[LOCAL_ID] = total;
  for (int gap = LANES / 2; gap > 0; gap /= 2) {
    BARRIER();
    if (place.lane < gap) totals[LOCAL_ID] = combine(totals[LOCAL_ID], totals[LOCAL_ID + gap * place.step]);
  }
  if (place.lane != 0 || line >= LINES) return;

  if (SPLITS > 1) {
    PARTIALS[line * SPLITS + place.split] = totals[LOCAL_ID];
    return;
  }
  const T value = value_of(totals[LOCAL_ID], DIVISOR);
#ifdef CHECK
  // `value` is the place of the first element that is out of range. The earliest complaint stays.
  if (value != I64_MAX && FAULT[0] == 0) {
    READ(line, (idx)value);
    FAULT[0] = CHECK;
    FAULT[1] = BITS_OF_X;
  }
#else
  WRITE(line, value);
#endif
}
