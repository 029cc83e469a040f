// The running fold along each of LINES lines of LENGTH elements. Where groups share a line, reduce.cl has left the
// total of each chunk in PARTIALS. A group goes through its chunk in tiles of ITEMS elements for each work-item.

// Brent and Kung's scan across the items of a line, in 2 * lanes steps of work. Gives the fold of what the earlier
// items brought, and sets `all` to that of every item.
INLINE Total scan_lanes(LOCAL Total* totals, Total own, Place place, int lanes, Total* all) {
  const int rank = place.lane + 1;
  totals[LOCAL_ID] = own;
  for (int gap = 1; gap < lanes; gap *= 2) {
    BARRIER();
    if ((rank & (2 * gap - 1)) == 0) totals[LOCAL_ID] = combine(totals[LOCAL_ID - gap * place.step], totals[LOCAL_ID]);
  }
  for (int gap = lanes / 4; gap > 0; gap /= 2) {
    BARRIER();
    if ((rank & (2 * gap - 1)) == gap && rank > gap) {
      totals[LOCAL_ID] = combine(totals[LOCAL_ID - gap * place.step], totals[LOCAL_ID]);
    }
  }
  BARRIER();
  const Total before = place.lane == 0 ? total_of(NEUTRAL) : totals[LOCAL_ID - place.step];
  *all = totals[LOCAL_ID + (lanes - rank) * place.step];
  BARRIER();
  return before;
}

KERNEL run(PARAMETERS) {
  SHARED Total totals[GROUP_SIZE];
  SHARED T tile[GROUP_SIZE * ITEMS];
  const Place place = place_of(LANES, ALONG_ROWS, SPLITS);
  const idx line = place.line;
  const bool active = line < LINES;
  const idx begin = place.split * CHUNK;
  const idx end = begin + CHUNK < LENGTH ? begin + CHUNK : LENGTH;
  // Element k of this item's line is at tile[first + k * place.step].
  const int first = ALONG_ROWS ? place.slot * LANES * ITEMS : place.slot;

  // An exclusive sum starts from the sum of no elements, which is +0.
  Total own = total_of(EXCLUSIVE ? NEUTRAL + 0 : NEUTRAL);
  for (idx k = place.lane; active && k < place.split; k += LANES) own = combine(own, PARTIALS[line * SPLITS + k]);
  Total carry;
  scan_lanes(totals, own, place, LANES, &carry);

  for (idx start = begin; start < end; start += LANES * ITEMS) {
    // Memory is read and written across the items, and the tile turns that into a run for each.
    for (int k = place.lane; k < LANES * ITEMS; k += LANES) {
      T value = NEUTRAL;
      if (active && start + k < end) {
        READ(line, start + k);
        value = x;
      }
      tile[first + k * place.step] = value;
    }
    BARRIER();

    LOCAL T* const run_of_item = tile + first + place.lane * ITEMS * place.step;
    own = total_of(NEUTRAL);
    for (int k = 0; k < ITEMS; ++k) own = combine(own, total_of(run_of_item[k * place.step]));
    Total all;
    const Total before = scan_lanes(totals, own, place, LANES, &all);
    Total running = combine(carry, before);
    carry = combine(carry, all);
    for (int k = 0; k < ITEMS; ++k) {
      const Total next = combine(running, total_of(run_of_item[k * place.step]));
      run_of_item[k * place.step] = value_of(EXCLUSIVE ? running : next, 1);
      running = next;
    }
    BARRIER();

    for (int k = place.lane; k < LANES * ITEMS && active && start + k < end; k += LANES) {
      const T value = tile[first + k * place.step];
      WRITE(line, start + k, value);
    }
    BARRIER();
  }
}
